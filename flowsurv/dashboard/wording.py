"""How the pages word notes and refusals: an option goes by the label of the control that sets it."""

import os
import re

from flowsurv.dashboard.workspace import uploads_folder
from flowsurv.errors import Option


class Controls(dict[str, str]):
    """The labels of the controls that a page shows, by option: `time_unit`, or `columns.time` for one entry.

    It is a `Wording`, so a remedy is left out where the page has no control for it.
    """

    def __call__(self, option: Option) -> str | None:
        label = self.get(f"{option.name}.{option.key}") or self.get(option.name)
        return f"“{label}”" if label else None


NO_CONTROLS = Controls()


def without_upload_folder(text: str) -> str:
    """A user knows an upload by its name, and not by where the server keeps it."""
    return re.sub(re.escape(f"{uploads_folder()}{os.sep}") + r"\w+.\w+-\d+.\w+.", "", text)
