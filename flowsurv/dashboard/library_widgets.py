"""The controls that download, rename and delete a model or a cohort."""

from collections.abc import Callable, Collection
from pathlib import Path

import streamlit as st

from flowsurv.dashboard import library, library_edits
from flowsurv.dashboard.session import workspace
from flowsurv.dashboard.widgets import download, plain, refusals


def manage(kind: str, folder: Path, taken: Collection[str], changed: Callable[[str | None], None]) -> None:
    """For a row of buttons. `taken` are the names in its list; `changed` is told the new name, or None if deleted."""
    space = workspace()
    packed = space.folder / f"packed-{kind}.zip"

    def pack() -> Path:
        space.make_folder(space.folder)
        return library_edits.pack(folder, packed)

    if kind == "model" or library.is_kept_here(folder, space.name):
        download("Download", f"{folder.name}.zip", pack, type="secondary")
    if not library.is_kept_here(folder, space.name):
        return
    shared = "" if library.is_private(folder, space.name) else " Everyone who uses this server shares it."
    with st.popover("Rename", icon=":material/edit:", key=f"rename-{folder.name}"), refusals():
        with st.form(f"new-name-{folder.name}", border=False):
            name = st.text_input("New name", folder.name, help=shared or None)
            submitted = st.form_submit_button("Save the name", type="primary")
        if submitted:
            changed(library_edits.rename(folder, name, space.name, taken).name)
            st.rerun()
    with st.popover("Delete", icon=":material/delete:", key=f"delete-{folder.name}"), refusals():
        st.markdown(f"Delete the {kind} **{plain(folder.name)}**? This cannot be undone.{shared}")
        if st.button("Delete for good", type="primary"):
            library_edits.delete(folder, space.name)
            packed.unlink(missing_ok=True)
            changed(None)
            st.rerun()
