"""The routes beside Streamlit's: uploads streamed to disk, and pictures and results that only their owner gets."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from flowsurv.dashboard import uploads
from flowsurv.dashboard.guard import COOKIE
from flowsurv.dashboard.open_case import CASE_SLOTS
from flowsurv.dashboard.wording import NO_CONTROLS, without_upload_folder
from flowsurv.dashboard.workspace import SLOTS, Workspace
from flowsurv.dashboard.workspaces import WORKSPACES
from flowsurv.errors import FlowSurvError

STATIC = Path(__file__).parent / "static"
_PRIVATE = {"cache-control": "no-store", "cross-origin-resource-policy": "same-origin"}


def _workspace(request: Request) -> Workspace:
    if not request.cookies.get(COOKIE):
        raise HTTPException(403, "This browser is not known. Allow cookies for this address and reload the page.")
    return WORKSPACES.of(request.cookies[COOKIE])


def _batch(request: Request) -> tuple[Workspace, str, Path]:
    workspace, slot = _workspace(request), request.path_params["slot"]
    if not (slot in SLOTS or CASE_SLOTS.fullmatch(slot)):
        raise HTTPException(404)
    return workspace, slot, workspace.batch_folder(slot, request.path_params["batch"])


def offer_batch(request: Request) -> Response:
    """The page states a batch's size first, since a browser does not show a refusal that comes during an upload."""
    workspace, slot, folder = _batch(request)
    uploads.check_room(workspace, slot, folder, _number(request.query_params.get("bytes", "")))
    return Response(status_code=204, headers=_PRIVATE)


async def put_file(request: Request) -> Response:
    workspace, slot, folder = await run_in_threadpool(_batch, request)
    name, size = request.query_params.get("name", ""), _number(request.headers.get("content-length", "0"))
    try:
        await uploads.store(workspace, slot, folder, name, size, request.stream())
    except ClientDisconnect as error:
        raise HTTPException(400, "The upload was broken off. Choose the files again.") from error
    return Response(status_code=204)


def _number(text: str) -> int:
    if not text.isdecimal() or len(text) > 20:
        raise HTTPException(400)
    return int(text)


def end_batch(request: Request) -> Response:
    """POST accepts the batch, and DELETE throws it away."""
    workspace, slot, folder = _batch(request)
    if not folder.is_dir():
        raise HTTPException(404, "The files did not arrive. Choose them again.")
    if request.method == "POST":
        workspace.holder(slot).accept(slot, folder)
    elif workspace.holder(slot).uploads.get(slot) != folder:
        workspace.discard(folder)
    return Response(status_code=204)


def slide_tile(request: Request) -> Response:
    place = dict(request.path_params)
    slide = _workspace(request).case.slides.get(place.pop("token"))
    if slide is None or (tile := slide.tile(**place)) is None:
        raise HTTPException(404)
    return Response(tile, media_type="image/jpeg", headers=_PRIVATE)


def resource(request: Request) -> Response:
    """POST makes it, and GET also hands it over."""
    if (found := _workspace(request).resources.get(request.path_params["token"])) is None:
        raise HTTPException(404, "This was changed in another tab, or has expired. Reload the page.")
    content = found.make()
    if request.method == "POST":
        return Response(status_code=204)
    headers = _PRIVATE | (
        {"content-disposition": f"attachment; filename*=utf-8''{quote(found.name)}"} if found.name else {}
    )
    if isinstance(content, Path):
        return FileResponse(content, media_type=found.media_type, headers=headers)
    return Response(content, media_type=found.media_type, headers=headers)


def _unreadable(request: Request, error: FlowSurvError) -> Response:
    text = without_upload_folder(error.note.worded(NO_CONTROLS))
    return Response(text, 422, media_type="text/plain", headers=_PRIVATE)


class _Scripts(StaticFiles):
    """Checked on each visit, so that an upgrade shows; not compressed, which on loopback only costs time."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update({"cache-control": "no-cache", "content-encoding": "identity"})
        return response


HANDLERS = {FlowSurvError: _unreadable}
ROUTES = [
    Route("/api/uploads/{slot}/{batch:int}", offer_batch),
    Route("/api/uploads/{slot}/{batch:int}", put_file, methods=["PUT"]),
    Route("/api/uploads/{slot}/{batch:int}", end_batch, methods=["POST", "DELETE"]),
    Route("/api/slides/{token}/{level:int}/{column:int}_{row:int}.jpg", slide_tile),
    Route("/api/resources/{token}", resource, methods=["GET", "POST"]),
    Mount("/api/static", _Scripts(directory=STATIC)),
    Mount("/api/plotly", _Scripts(packages=[("plotly", "package_data")])),
]
