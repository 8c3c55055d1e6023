"""Serves the engine over standard input and output, one JSON object a line."""

import json
import logging
import os
import sys
from contextlib import ExitStack, closing, suppress
from typing import IO, TYPE_CHECKING, Any

from afterword.agent.backend import Backend
from afterword.errors import AfterwordError, InvalidInput, cause_of
from afterword.hosts.dsh.engine import Engine
from afterword.text.jsonl import parse_object, read_lines

if TYPE_CHECKING:
    from afterword.hosts.dsh.settings_panel import SettingsPanel


def main() -> None:
    # The protocol gets a private copy of stdout, which a stray print cannot corrupt.
    with suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)
        serve(sys.stdin.buffer, replies)


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Answer until the host closes the pipe."""
    with ExitStack() as cleanup:
        engine: Engine | SettingsPanel | None = None
        for line in read_lines(requests):
            try:
                request = parse_object(line)
            except InvalidInput:
                logging.getLogger(__name__).warning("request: unreadable")
                continue
            engine = engine or _start(request, cleanup)
            reply = _reply(engine, request)
            if "id" in request:
                replies.write(json.dumps({"id": request["id"], **reply}).encode() + b"\n")
                replies.flush()
            _after_reply(engine, str(request.get("method")))


def _start(first_request: dict[str, Any], cleanup: ExitStack) -> "Engine | SettingsPanel":
    """Create the handler for the first request. A process serves turns or Settings, never both."""
    if first_request.get("method") != "section":
        backend = cleanup.enter_context(closing(Backend.open("engine")))
        return cleanup.enter_context(closing(Engine(backend)))
    from afterword.hosts.dsh.settings_panel import (
        SettingsPanel,  # The Harness's start need not wait for it.
    )

    return cleanup.enter_context(closing(SettingsPanel()))


def _after_reply(engine: "Engine | SettingsPanel", method: str) -> None:
    try:
        engine.after_reply(method)
    except Exception as error:  # noqa: BLE001 - as in _reply
        logging.getLogger(__name__).error("after a request: %s", type(error).__name__)


def _reply(engine: "Engine | SettingsPanel", request: dict[str, Any]) -> dict[str, Any]:
    try:
        result = engine.handle(request.get("id"), request["method"], request.get("params") or {})
    except Exception as error:  # noqa: BLE001 - one bad request must not end every session's memory
        if not isinstance(error, AfterwordError):
            # Only the type is logged, because the message or a traceback could quote a prompt.
            logging.getLogger(__name__).error("request: %s", type(error).__name__)
        return {"error": cause_of(error)}
    return {"result": result}
