"""Asking for the `hipt` encoder's weights: agreement before they are downloaded, and the files if that fails."""

from collections.abc import Callable

import streamlit as st

from flowsurv.dashboard.session import workspace
from flowsurv.dashboard.widgets import plain, refusals, upload_box
from flowsurv.slides.encoders.weights import HIPT_FILES, accept_hipt_files, download_notice


def agreed_to_weights(encoder: str) -> bool:
    """Until the user agrees, this shows the size and the terms of what the encoder would download."""
    choices = workspace().choices
    if choices.get("agreed to weights") or not (notice := download_notice(encoder)):
        return True
    st.warning(plain(notice), icon=":material/download:")
    st.button("Accept and download", type="primary", on_click=lambda: choices.update({"agreed to weights": True}))
    return False


def ask_for_weights(retry: Callable[[], None]) -> None:
    """For a refusal of the kind `hipt-weights`. `retry` is called once both files have been handed over."""
    space = workspace()
    links = " and ".join(f"[{plain(file.name)}]({file.link})" for file in HIPT_FILES)
    st.warning(f"The slide encoder's weights could not be fetched. Download {links}, and give them below.")
    if files := space.files("weights"):
        with refusals(), st.spinner("Checking the files"):
            try:
                missing = accept_hipt_files(files)
            finally:
                space.empty("weights")
            if not missing:
                retry()
                st.rerun()
            st.info(plain(f"Received. {missing[0].name} is still needed."))
    upload_box("weights", "Encoder weights", "The two .pth files", several=True)
