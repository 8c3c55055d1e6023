"""Limits on the size of a request's body and on the time that it takes to arrive."""

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afterword.relay.policy import MAX_BATCH_BYTES, MAX_JSON_BYTES, MAX_KEYRING_BYTES

_MAX_BYTES_BY_PATH = {"/v1/streams/": MAX_BATCH_BYTES, "/v1/keyrings/": MAX_KEYRING_BYTES}


class BodyLimitMiddleware:
    """ASGI middleware that enforces the limits before the whole body has been read."""

    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app = app
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limit = next(
            (
                size
                for prefix, size in _MAX_BYTES_BY_PATH.items()
                if scope["path"].startswith(prefix)
            ),
            MAX_JSON_BYTES,
        )
        too_large = f"The body is too large. Send at most {limit:,} bytes."
        declared = Headers(scope=scope).get("content-length", "")
        if declared.isdecimal() and int(declared) > limit:
            return await JSONResponse({"detail": too_large}, 413)(scope, receive, send)
        deadline, received = anyio.current_time() + self._seconds, 0

        async def bounded() -> Message:
            nonlocal received
            with anyio.CancelScope(deadline=deadline):
                message = await receive()
                received += len(message.get("body", b""))
                if received > limit:
                    raise HTTPException(413, too_large)
                return message
            raise HTTPException(408, "The body came too slowly. Try again.")

        return await self._app(scope, bounded, send)
