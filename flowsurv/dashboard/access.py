"""The token that keeps a machine's other users out of the folders that the dashboard was started with."""

import html
import os
import secrets

from starlette.datastructures import URL
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from flowsurv.runtime.paths import COHORTS_VARIABLE, SLIDES_VARIABLE

TOKEN_VARIABLE = "FLOWSURV_TOKEN"
NO_TOKEN = "off"
_RANDOM = secrets.token_hex(24)
_ASK = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>FlowSurv</title>
<body style="font: 16px/1.5 system-ui; max-width: 30rem; margin: 15vh auto; padding: 1rem"><h1>FlowSurv</h1>
<p>This dashboard needs a token. Open the link that FlowSurv printed when it started, or paste its token here.</p>
<form><label>Token <input name="token" type="password" autofocus></label> <button>Open</button></form></html>"""


def token() -> str | None:
    """The one that `FLOWSURV_TOKEN` sets. Otherwise a random one if folders were named, and none if not."""
    if chosen := os.environ.get(TOKEN_VARIABLE):
        return None if chosen == NO_TOKEN else chosen
    return _RANDOM if os.environ.get(SLIDES_VARIABLE) or os.environ.get(COHORTS_VARIABLE) else None


def with_token(address: str) -> str:
    return str(URL(address).include_query_params(token=wanted)) if (wanted := token()) else address


def forwarding_page(link: str) -> str:
    """For the browser to open from a private file: a link on its command line would be seen by every user."""
    return f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}"><title>FlowSurv</title>'


class TokenGate:
    """Every request and websocket needs the token. A link's token moves into a cookie, and leaves the address bar."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or (wanted := token()) is None:
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        cookie = f"flowsurv_token_{scope['server'][1]}"  # A host's ports share their cookies.
        answer: ASGIApp = HTMLResponse(_ASK, 403) if scope["type"] == "http" else WebSocketClose()
        if scope["type"] == "http" and _same(connection.query_params.get("token", ""), wanted):
            rest = connection.url.remove_query_params("token")
            answer = RedirectResponse(f"/{rest.path.lstrip('/')}?{rest.query}".rstrip("?"), 303)
            answer.set_cookie(cookie, wanted, httponly=True)
        elif _same(connection.cookies.get(cookie, ""), wanted):
            answer = self.app
        return await answer(scope, receive, send)


def _same(given: str, wanted: str) -> bool:
    return secrets.compare_digest(given.encode(), wanted.encode())
