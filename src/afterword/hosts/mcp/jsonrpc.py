"""JSON-RPC 2.0 over standard input and output, one message a line, as MCP uses it."""

import asyncio
import json
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import IO, Any

from afterword.errors import AfterwordError, InvalidInput
from afterword.text.jsonl import is_blank, parse_object, read_lines

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
_CANCELLED = "notifications/cancelled"

Json = dict[str, Any]
Handler = Callable[[str, Json], Awaitable[Json]]


class RpcError(AfterwordError):
    """Makes a handler's response an error."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.body = {"code": code, "message": message} | ({} if data is None else {"data": data})


class Peer:
    """Answers the client's requests concurrently, and sends requests to it."""

    def __init__(self, handle: Handler) -> None:
        self._handle = handle
        self._incoming, self._outgoing = _private_pipes()
        self._ids = count(1)
        self._handlers: dict[asyncio.Task[None], int | str] = {}
        self._responses: dict[int, asyncio.Future[object]] = {}

    async def run(self) -> None:
        """Serve until the client closes the pipe."""
        loop, closed = asyncio.get_running_loop(), asyncio.Event()

        def read() -> None:
            try:
                with self._incoming as pipe, suppress(OSError):
                    for line in read_lines(pipe):
                        loop.call_soon_threadsafe(self._receive, line)
            finally:
                loop.call_soon_threadsafe(closed.set)

        # A thread, since Windows cannot poll this pipe.
        threading.Thread(target=read, name="requests", daemon=True).start()
        await closed.wait()

    async def request(self, message: Json, seconds: float) -> object:
        """Send a method with its params. Returns the result, or None for an error or a timeout."""
        request_id = next(self._ids)
        response = self._responses[request_id] = asyncio.get_running_loop().create_future()
        self._send(id=request_id, **message)
        try:
            return await asyncio.wait_for(response, seconds)
        except TimeoutError:
            return None
        finally:
            del self._responses[request_id]
            if response.cancelled():
                self._send(method=_CANCELLED, params={"requestId": request_id})

    def _receive(self, line: bytes | None) -> None:
        if is_blank(line):
            return
        try:
            message = parse_object(line)
        except InvalidInput as error:
            self._send(id=None, error=RpcError(PARSE_ERROR, f"Parse error: {error}").body)
            return
        params = message.get("params") or {}
        match message:
            case {"id": int(id) | str(id), "method": str(method)} if isinstance(params, dict):
                task = asyncio.create_task(self._answer(id, method, params))
                self._handlers[task] = id
                task.add_done_callback(self._handlers.pop)
            case {"id": id, "method": _}:
                id = id if isinstance(id, int | str) else None
                self._send(id=id, error=RpcError(INVALID_REQUEST, "Invalid request").body)
            case {"id": int(id)} if id in self._responses and not self._responses[id].done():
                self._responses[id].set_result(message.get("result"))
            case {"method": method, "params": {"requestId": id}} if method == _CANCELLED:
                for task, request_id in self._handlers.items():
                    if request_id == id:
                        task.cancel()

    async def _answer(self, request_id: int | str, method: str, params: Json) -> None:
        try:
            self._send(id=request_id, result=await self._handle(method, params))
        except RpcError as error:
            self._send(id=request_id, error=error.body)
        except Exception as error:  # noqa: BLE001 - the client must not wait for an answer in vain
            self._send(id=request_id, error=RpcError(INTERNAL_ERROR, report_internal(error)).body)

    def _send(self, **message: object) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
        # A broken pipe means that the client is gone, which the reader notices too.
        with suppress(OSError):
            # Some clients cannot parse an unpaired surrogate, even as an escape.
            self._outgoing.write(line.encode(errors="replace") + b"\n")
            self._outgoing.flush()


def report_internal(error: Exception) -> str:
    """Log an unexpected error, and return the message for the client."""
    # Only the type, because the message or a traceback could quote a memory.
    name = type(error).__name__
    logging.getLogger(__name__).error("call: %s", name)
    return f"Internal error ({name}). Run `afterword doctor`."


def _private_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the protocol off the standard streams, which a print or a child process could use."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", closefd=False)
    with open(os.devnull, "rb") as devnull:  # noqa: PTH123 - a device's name, not a path
        os.dup2(devnull.fileno(), 0)
    os.dup2(2, 1)
    return pipes
