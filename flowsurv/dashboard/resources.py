"""Pictures, results and exports that the server hands to one browser."""

import secrets
from collections.abc import Callable
from functools import cache
from pathlib import Path

Make = Callable[[], str | bytes | Path]
"""Gives the content, or a file that holds it."""


class Resource:
    """Made on first request, and served for as long as something holds this. With a `name`, it is a download."""

    def __init__(self, make: Make, media_type: str, name: str | None = None) -> None:
        self.token, self.media_type, self.name = secrets.token_hex(12), media_type, name
        self.url = f"/api/resources/{self.token}"
        self.renew(make)

    def renew(self, make: Make) -> None:
        """Other content at the same address."""
        self.make = cache(make)
