"""Bounds the size of every request's body, and the time it may take, before it is read whole."""

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afterword.relay.policy import MAX_BATCH_BYTES, MAX_JSON_BYTES, MAX_KEYRING_BYTES

_LARGER = {"/v1/streams/": MAX_BATCH_BYTES, "/v1/keyrings/": MAX_KEYRING_BYTES}


class BoundedBodies:
    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app = app
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        most = next(
            (size for start, size in _LARGER.items() if scope["path"].startswith(start)),
            MAX_JSON_BYTES,
        )
        too_large = f"The body is too large. Send at most {most:,} bytes."
        declared = Headers(scope=scope).get("content-length", "")
        if declared.isdecimal() and int(declared) > most:
            return await JSONResponse({"detail": too_large}, 413)(scope, receive, send)
        deadline, taken = anyio.current_time() + self._seconds, 0

        async def bounded() -> Message:
            nonlocal taken
            with anyio.CancelScope(deadline=deadline):
                message = await receive()
                taken += len(message.get("body", b""))
                if taken > most:
                    raise HTTPException(413, too_large)
                return message
            raise HTTPException(408, "The body came too slowly. Try again.")

        return await self._app(scope, bounded, send)
