"""Entry point of a hook. It always exits in time, with status 0 and at most one response."""

import gc
import json
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NoReturn

from afterword.errors import AfterwordError, InvalidInput

if TYPE_CHECKING:
    from afterword.host_specs.hook_adapter import HookAdapter

DOCTOR_EVENT = "AfterwordDoctor"
"""A health-check event. `doctor` needs a response, since a broken hook exits with 0 too."""
INPUT_SECONDS = 5.0
STOP_SECONDS = 10.0
_GRACE_SECONDS = 1.0
_MAX_CAUSE_CHARACTERS = 500


def main(arguments: Sequence[str]) -> NoReturn:
    """Run a hook as its own process, which is too short-lived to need GC or teardown."""
    gc.disable()
    run(arguments)
    os._exit(0)


def run(arguments: Sequence[str]) -> None:
    """Run one hook. Flags other than --home are ignored, so another release's entry still works."""
    # Starting its threads is most of the time that numpy takes to import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    words = list(arguments)
    if "--home" in words[:-1]:
        # A hook's entry cannot set variables, as an MCP server's can.
        os.environ["AFTERWORD_HOME"] = words.pop(words.index("--home") + 1)
    hook = _Hook([word for word in words if not word.startswith("-")])
    try:
        hook.answer()
    except AfterwordError as error:
        hook.fail(str(error))
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001 - top level
        # Only the type, because the message could quote the prompt.
        hook.fail(f"Internal error ({type(error).__name__}). Run `afterword doctor`.")
    finally:
        hook.disarm()


def find_adapter(arguments: Sequence[str]) -> "HookAdapter":
    """Return the adapter of the host that the hook's command names."""
    from afterword.host_specs.registry import HOOK_ADAPTERS, either

    for host, adapter in HOOK_ADAPTERS.items():
        if host in map(str.lower, arguments):
            return adapter
    raise InvalidInput(f"`afterword hook` takes the host's name: {either([*HOOK_ADAPTERS])}.")


class _Hook:
    """One hook invocation, with a watchdog timer that enforces its deadline."""

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        self._adapter: HookAdapter | None = None
        self._event = ""
        self._response_lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def answer(self) -> None:
        self._arm(INPUT_SECONDS)
        from afterword.agent.backend import Backend
        from afterword.hosts.hooks import failures
        from afterword.hosts.hooks.events import HANDLERS, Event

        adapter = self._adapter = find_adapter(self._arguments)
        fields = _read_input()
        name = fields.get("hook_event_name")
        if not isinstance(name, str):
            raise InvalidInput("The event has no hook_event_name.")
        if name == DOCTOR_EVENT:
            self._send({"id": 1, "result": {"events": list(HANDLERS)}})
        if name not in HANDLERS or fields.get("agent_id"):
            return
        self._event = name
        with closing(Backend.open("hook")) as backend, backend.request():
            seconds = backend.settings().recall_timeout
            self._arm(seconds if name == "UserPromptSubmit" else max(seconds, STOP_SECONDS))
            HANDLERS[name](backend, adapter, Event.of(name, fields, adapter), self._send)
            failures.clear(backend.locations, adapter.host, name)

    def fail(self, cause: str) -> None:
        with suppress(Exception):
            from afterword.hosts.hooks import failures
            from afterword.locations import Locations
            from afterword.text.titles import truncate

            cause = " ".join(cause.split())
            if self._adapter and self._event:
                notice = f"Memory: unavailable. {truncate(cause, _MAX_CAUSE_CHARACTERS)}"
                self._send(self._adapter.failure_output(self._event, notice))
            host = self._adapter.host if self._adapter else ""
            failures.record(Locations.find(), host, self._event, cause)
        with suppress(Exception):
            os.write(2, f"afterword: {cause}\n".encode(errors="replace"))

    def disarm(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _arm(self, seconds: float) -> None:
        self.disarm()
        self._timer = _start_timer(seconds, lambda: self._on_timeout(seconds))

    def _on_timeout(self, seconds: float) -> None:
        # A transaction that is cut short is rolled back, and the next stop captures its turns.
        _start_timer(_GRACE_SECONDS, lambda: os._exit(0))
        self.fail(f"It took longer than {seconds:g} s. If this goes on, run `afterword doctor`.")
        os._exit(0)

    def _send(self, output: Mapping[str, object]) -> bool:
        """Write the one response, as ASCII to suit every code page. Return whether it was sent."""
        if not self._response_lock.acquire(blocking=False) or sys.stdout is None:
            return False
        try:
            sys.stdout.write(json.dumps(output) + "\n")
            sys.stdout.flush()
        except OSError:
            # Python would flush again on its way out, and then exit with 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return False
        return True


def _start_timer(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer


def _read_input() -> Mapping[str, object]:
    from afterword.text.jsonl import MAX_LINE_BYTES, parse_object

    data = sys.stdin.buffer.read(MAX_LINE_BYTES + 1) if sys.stdin else b""
    try:
        return parse_object(data if len(data) <= MAX_LINE_BYTES else None)
    except InvalidInput as error:
        raise InvalidInput(f"The event on standard input cannot be read: {error}.") from None
