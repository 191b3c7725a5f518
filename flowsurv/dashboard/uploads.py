"""Uploads, streamed to a workspace's folder within the limits on their size and on the disk that all of them take."""

import re
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

from flowsurv.dashboard.workspace import Workspace
from flowsurv.dashboard.workspaces import WORKSPACES
from flowsurv.errors import FlowSurvError
from flowsurv.runtime.paths import names_a_device

MAX_BATCH_BYTES = {"slide": 50 * 10**9, "cohort": 50 * 10**9}
MAX_OTHER_BYTES = 10 * 10**9
MAX_SERVER_BYTES = 200 * 10**9
SPARE_BYTES = 500_000_000
_REMEDIES = {
    "slide": "Start the dashboard with --slides, and pick the slide from that folder.",
    "cohort": "Give them a few at a time, or start the dashboard with --cohorts.",
}


def check_room(workspace: Workspace, slot: str, batch: Path, more: int) -> None:
    """Refuse unless the batch may grow by so many bytes."""
    if workspace.sizes.get(batch, 0) + more > (most := MAX_BATCH_BYTES.get(slot, MAX_OTHER_BYTES)):
        remedy = _REMEDIES.get(slot, "Split them.")
        raise FlowSurvError(f"These files are past the limit of {most / 1e9:g} GB for one upload. {remedy}")
    if WORKSPACES.uploaded_bytes() + more > MAX_SERVER_BYTES:
        raise FlowSurvError(
            f"The uploads on this server would pass its limit of {MAX_SERVER_BYTES / 1e9:g} GB. "
            "Clear a case, or try again later."
        )
    if more + SPARE_BYTES > shutil.disk_usage(next(filter(Path.exists, batch.parents))).free:
        raise FlowSurvError("The server's disk is too full for these files. Make room, and try again.")


async def store(
    workspace: Workspace, slot: str, batch: Path, name: str, stated_size: int, chunks: AsyncIterator[bytes]
) -> None:
    """One file of a batch. If it fails or is broken off, the whole batch is deleted."""
    if workspace.holder(slot).uploads.get(slot) == batch:
        raise FlowSurvError("That upload is finished. Choose all the files again.")
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "file"
    name = "_" * names_a_device(name) + name
    target = batch / name
    try:
        check_room(workspace, slot, batch, stated_size)
        workspace.make_folder(target.parent)
        async with await anyio.open_file(target, "xb") as file:
            async for chunk in chunks:
                # A body need not state its size, and others may be filling the disk too.
                check_room(workspace, slot, batch, len(chunk))
                workspace.sizes[batch] = workspace.sizes.get(batch, 0) + len(chunk)
                await file.write(chunk)
    except BaseException as error:
        workspace.discard(batch)
        if isinstance(error, OSError):
            raise FlowSurvError(
                f"{name} could not be stored ({error.strerror}). Put that right and try again."
            ) from error
        raise
