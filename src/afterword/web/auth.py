"""Authentication: only the browser that followed the one-time link is admitted."""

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


class PageCredentials:
    """The secrets of one server run: a path prefix, a one-time token and a session cookie.

    A browser sends a host's cookies to all of its ports, so the cookie is scoped to a path that no
    other local server can guess.
    """

    def __init__(self, port: int) -> None:
        self.host = f"{HOST}:{port}"
        self.origin = f"http://{self.host}"
        self.root = f"/{secrets.token_hex(12)}/"
        self.cookie = secrets.token_urlsafe(32)
        self._token: str | None = secrets.token_urlsafe(32)
        self.link = f"{self.origin}{self.root}?token={self._token}"

    def redeem(self, token: str) -> bool:
        """Consume the one-time token. Returns whether `token` matched and was still unused."""
        if self._token is None or not _matches_secret(token, self._token):
            return False
        self._token = None
        return True


class AuthMiddleware:
    """ASGI middleware that checks Host, Origin, path and cookie, and adds security headers."""

    def __init__(
        self,
        app: ASGIApp,
        credentials: PageCredentials,
        forbidden_page: Callable[[Request], Response],
    ) -> None:
        self._app = app
        self._credentials = credentials
        self._forbidden_page = forbidden_page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        handler = self._intercept(Request(scope)) or self._app
        await handler(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """Return a rejection or the login redirect, or None to let the request through."""
        credentials, path = self._credentials, request.scope["path"]
        if request.headers.get("host") != credentials.host:
            return PlainTextResponse("This page answers only at the printed address.", 403)
        # Browsers omit Origin from a GET, and GET requests change nothing.
        origin = request.headers.get(
            "origin", credentials.origin if request.method == "GET" else None
        )
        if origin != credentials.origin:
            return PlainTextResponse("This page takes no request from another one.", 403)
        if not _matches_secret(path[: len(credentials.root)], credentials.root):
            return PlainTextResponse("Open the link that `afterword ui` printed.", 403)
        if path.startswith(f"{credentials.root}static/") or _matches_secret(
            request.cookies.get(COOKIE, ""), credentials.cookie
        ):
            return None
        if not credentials.redeem(request.query_params.get("token", "")):
            return self._forbidden_page(request)
        redirect = RedirectResponse(credentials.root, 303)
        redirect.set_cookie(
            COOKIE, credentials.cookie, path=credentials.root, httponly=True, samesite="lax"
        )
        return redirect


def _matches_secret(value: str, secret: str) -> bool:
    return value.isascii() and secrets.compare_digest(value, secret)
