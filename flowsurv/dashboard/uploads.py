"""A user's uploads: kept on disk across page changes, and deleted with their session."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from flowsurv.dashboard.text import plain


@dataclass(frozen=True)
class _Stored:
    folder: tempfile.TemporaryDirectory[str]
    """Removes itself when this is dropped."""
    path: Path


def upload(slot: str, label: str, hint: str) -> Path | None:
    """An upload box, or the name of the file that it took and a button to remove it."""
    stored: dict[str, _Stored] = st.session_state.setdefault("uploads", {})
    if slot in stored:
        name = plain(stored[slot].path.name)
        st.markdown(f"**{label}**  \n{name}")
        if st.button(f"Remove {label.lower()}", icon=":material/close:", type="tertiary"):
            stored.pop(slot).folder.cleanup()
            st.rerun()
        return stored[slot].path
    if (file := st.file_uploader(label, key=f"upload-{slot}", help=hint)) is not None:
        folder = tempfile.TemporaryDirectory(prefix="flowsurv-")
        stored[slot] = _Stored(folder, Path(folder.name) / Path(file.name).name)
        with stored[slot].path.open("wb") as target:
            shutil.copyfileobj(file, target)
        st.rerun()
    return None
