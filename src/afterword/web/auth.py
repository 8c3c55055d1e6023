"""Lets in only the browser that followed the printed link."""

import secrets
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
COOKIE = "afterword"

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a browser would send its own requests with the origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Pass:
    """The secrets of one run.

    A browser sends a host's cookies to all of its ports. This one is kept to a path that no other
    local server can guess.
    """

    def __init__(self, port: int) -> None:
        self.host = f"{HOST}:{port}"
        self.origin = f"http://{self.host}"
        self.root = f"/{secrets.token_hex(12)}/"
        self.cookie = secrets.token_urlsafe(32)
        self._token: str | None = secrets.token_urlsafe(32)
        self.link = f"{self.origin}{self.root}?token={self._token}"

    def redeem(self, token: str) -> bool:
        if self._token is None or not _is_same(token, self._token):
            return False
        self._token = None
        return True


class Gate:
    def __init__(
        self, app: ASGIApp, entry: Pass, turned_away: Callable[[Request], Response]
    ) -> None:
        self._app = app
        self._pass = entry
        self._turned_away = turned_away

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        answer = self._stop(Request(scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _stop(self, request: Request) -> Response | None:
        """The answer to a request that is not to reach the library."""
        entry, path = self._pass, request.scope["path"]
        if request.headers.get("host") != entry.host:
            return PlainTextResponse("This page answers only at the printed address.", 403)
        # A browser leaves the origin out of a GET, and those change nothing.
        origin = request.headers.get("origin", entry.origin if request.method == "GET" else None)
        if origin != entry.origin:
            return PlainTextResponse("This page takes no request from another one.", 403)
        if not _is_same(path[: len(entry.root)], entry.root):
            return PlainTextResponse("Open the link that `afterword ui` printed.", 403)
        if path.startswith(f"{entry.root}static/") or _is_same(
            request.cookies.get(COOKIE, ""), entry.cookie
        ):
            return None
        if not entry.redeem(request.query_params.get("token", "")):
            return self._turned_away(request)
        welcome = RedirectResponse(entry.root, 303)
        welcome.set_cookie(COOKIE, entry.cookie, path=entry.root, httponly=True, samesite="lax")
        return welcome


def _is_same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)
