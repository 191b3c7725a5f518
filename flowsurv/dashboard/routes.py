"""The routes beside Streamlit's: uploads streamed to disk, and pictures and results that only their owner gets."""

import re
import shutil
from pathlib import Path
from typing import Any

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from flowsurv.dashboard.guard import COOKIE
from flowsurv.dashboard.workspace import SLOTS, WORKSPACES, Workspace
from flowsurv.errors import FlowSurvError

STATIC = Path(__file__).parent / "static"
_SPARE_BYTES = 500_000_000
_PRIVATE = {"cache-control": "no-store", "cross-origin-resource-policy": "same-origin"}


def _workspace(request: Request) -> Workspace:
    if not request.cookies.get(COOKIE):
        raise HTTPException(403, "This browser is not known. Allow cookies for this address and reload the page.")
    return WORKSPACES.of(request.cookies[COOKIE])


def _batch(request: Request) -> tuple[Workspace, str, Path]:
    workspace, slot = _workspace(request), request.path_params["slot"]
    if slot not in SLOTS:
        raise HTTPException(404)
    return workspace, slot, workspace.batch_folder(slot, request.path_params["batch"])


async def put_file(request: Request) -> Response:
    """One file of a batch. If it fails or is broken off, the whole batch is deleted."""
    _, slot, folder = _batch(request)
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", request.query_params.get("name", "")).strip(". ") or "file"
    target = folder / "bags" / name if slot == "cohort" and name.lower().endswith((".h5", ".pt")) else folder / name
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if int(request.headers.get("content-length", 0)) + _SPARE_BYTES > shutil.disk_usage(folder).free:
            raise OSError(0, "the disk is too full")
        async with await anyio.open_file(target, "xb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
    except (OSError, ClientDisconnect) as error:
        shutil.rmtree(folder.parent, ignore_errors=True)
        cause = error.strerror if isinstance(error, OSError) else "the upload was broken off"
        raise HTTPException(400, f"{name} could not be stored ({cause}). Put that right and try again.") from error
    return Response(status_code=204)


def end_batch(request: Request) -> Response:
    """POST accepts the batch, and DELETE throws it away."""
    workspace, slot, folder = _batch(request)
    if not folder.is_dir():
        raise HTTPException(404, "The files did not arrive. Choose them again.")
    if request.method == "POST":
        workspace.accept(slot, folder)
    elif workspace.uploads.get(slot) != folder:
        shutil.rmtree(folder.parent, ignore_errors=True)
    return Response(status_code=204)


def slide_tile(request: Request) -> Response:
    place = dict(request.path_params)
    slide = _workspace(request).slides.get(place.pop("token"))
    if slide is None or (tile := slide.tile(**place)) is None:
        raise HTTPException(404)
    return Response(tile, media_type="image/jpeg", headers=_PRIVATE)


def resource(request: Request) -> Response:
    if (found := _workspace(request).resources.get(request.path_params["token"])) is None:
        raise HTTPException(404, "This case was changed in another tab, or has expired. Reload the page.")
    return Response(found.make(), media_type=found.media_type, headers=_PRIVATE)


def _unreadable(request: Request, error: Exception) -> Response:
    return Response(str(error), 422, media_type="text/plain")


class _Scripts(StaticFiles):
    """Checked on each visit, so that an upgrade shows; not compressed, which on loopback only costs time."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update({"cache-control": "no-cache", "content-encoding": "identity"})
        return response


HANDLERS = {FlowSurvError: _unreadable}
ROUTES = [
    Route("/api/uploads/{slot}/{batch:int}", put_file, methods=["PUT"]),
    Route("/api/uploads/{slot}/{batch:int}", end_batch, methods=["POST", "DELETE"]),
    Route("/api/slides/{token}/{level:int}/{column:int}_{row:int}.jpg", slide_tile),
    Route("/api/resources/{token}", resource),
    Mount("/api/static", _Scripts(directory=STATIC)),
    Mount("/api/plotly", _Scripts(packages=[("plotly", "package_data")])),
]
