"""Named places for uploaded files, with the choices that were made about them and the results that came of them."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from flowsurv.runtime.jobs import turn

Value = TypeVar("Value")


class Slots:
    """A slot holds one batch: the files that were chosen together. `discard` deletes a batch's folder."""

    def __init__(self, discard: Callable[[Path], None]) -> None:
        self.uploads: dict[str, Path] = {}
        """The folder of each slot's files."""
        self.choices: dict[str, Any] = {}
        """Widget values. One named `slot.name` lasts as long as that slot's files."""
        self.memory: dict[str, tuple[Hashable, Any]] = {}
        self._discard = discard

    def files(self, slot: str) -> list[Path]:
        folder = self.uploads.get(slot)
        return sorted(path for path in folder.rglob("*") if path.is_file()) if folder else []

    def accept(self, slot: str, folder: Path) -> None:
        """A complete batch takes the place of what the slot held."""
        self.empty(slot)
        self.uploads[slot] = folder

    def empty(self, slot: str) -> None:
        """Delete a slot's files, with what was chosen for them."""
        self.forget(f"{slot}.")
        if folder := self.uploads.pop(slot, None):
            self._discard(folder)

    def forget(self, *starts: str) -> None:
        """Drop the choices whose names start so."""
        for name in [name for name in list(self.choices) if name.startswith(starts)]:
            self.choices.pop(name, None)

    def remembered(self, name: str, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The last result under this name, for as long as the key stays the same."""
        memory = self.memory  # If that is replaced meanwhile, this result is out of date and goes with it.
        kept = memory.get(name)
        if kept is None or kept[0] != key:
            with turn(name):
                kept = memory[name] = (key, compute())
        return kept[1]
