"""Who may talk to the server: pages of its own origin, each browser under its own secret cookie."""

import secrets
from urllib.parse import urlsplit

import streamlit as st
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from flowsurv.dashboard.access import TokenGate

COOKIE = "flowsurv_owner"
_YEAR = 365 * 24 * 3600
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"


def _from_another_site(headers: Headers) -> bool:
    if "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host"):
        return True
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin")


class Guard:
    """Another site may link to a page, and nothing else. The browser is told to load nothing from other hosts."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        link = connection.headers.get("sec-fetch-dest") == "document" and not scope["path"].startswith("/api/")
        if _from_another_site(connection.headers) and not link:
            refusal = PlainTextResponse("FlowSurv answers only its own pages.", 403)
            return await (refusal if scope["type"] == "http" else WebSocketClose())(scope, receive, send)

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if headers.get("content-type", "").startswith("text/html"):
                    headers["content-security-policy"] = _POLICY
                    # Lax, as a Strict cookie is not sent when a link is followed, and would be replaced here.
                    owner = connection.cookies.get(COOKIE, "")
                    owner = owner if owner.isalnum() and owner.isascii() else secrets.token_hex(24)
                    headers.append("set-cookie", f"{COOKIE}={owner}; Path=/; Max-Age={_YEAR}; HttpOnly; SameSite=Lax")
            await send(message)

        return await self.app(scope, receive, send_marked)


def _known_hosts(app: ASGIApp) -> ASGIApp:
    """Refuses a site that points its own name at this machine."""
    return TrustedHostMiddleware(app, st.get_option("server.allowedHosts") or None)


MIDDLEWARE = [Middleware(_known_hosts), Middleware(TokenGate), Middleware(Guard)]
