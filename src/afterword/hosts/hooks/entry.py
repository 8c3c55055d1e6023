"""Entry point of a hook. It always exits in time, with status 0 and at most one response."""

import gc
import json
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NoReturn

from afterword.errors import InvalidInput, cause_of
from afterword.hosts.hooks.client import EVENT_OPTION

if TYPE_CHECKING:
    from afterword.host_specs.hook_adapter import HookAdapter, Output

DOCTOR_EVENT = "AfterwordDoctor"
"""A health-check event. `doctor` needs a response, since a broken hook exits with 0 too."""
STANDBY_FLAG = "--standby"
"""Marks a command whose events the host also sends to the MCP server."""
PLUGIN_FLAG = "--plugin"
"""Marks a plugin's command, which does nothing where `afterword install` has added its own."""
INPUT_SECONDS = 5.0
_GRACE_SECONDS = 1.0


def main(arguments: Sequence[str], already_read: bytes = b"") -> NoReturn:
    """Run a hook as its own process, which is too short-lived to need GC or teardown."""
    gc.disable()
    run(arguments, already_read)
    os._exit(0)


def run(arguments: Sequence[str], already_read: bytes = b"") -> None:
    """Run one hook. Unknown flags are ignored, so another release's entry still works.

    `already_read` is the start of standard input.
    """
    # Starting its threads is most of the time that numpy takes to import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    words = list(arguments)
    if "--home" in words[:-1]:
        # A hook's entry cannot set variables, as an MCP server's can.
        os.environ["AFTERWORD_HOME"] = words.pop(words.index("--home") + 1)
    event = words.pop(words.index(EVENT_OPTION) + 1) if EVENT_OPTION in words[:-1] else None
    hook = _Hook(words, event)
    try:
        hook.answer(already_read)
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001 - top level
        hook.fail(error)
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

    def __init__(self, arguments: list[str], given_event: str | None) -> None:
        self._arguments = arguments
        self._given_event = given_event
        self._fields: Mapping[str, object] = {}
        self._adapter: HookAdapter | None = None
        self._event = ""
        self._response_lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def answer(self, already_read: bytes) -> None:
        self._arm(INPUT_SECONDS)
        from afterword.locations import Locations

        adapter = self._adapter = find_adapter(self._arguments)
        fields = self._fields = _read_input(already_read)
        name = fields.get("hook_event_name", self._given_event)
        if not isinstance(name, str):
            raise InvalidInput("The event has no hook_event_name.")
        is_check = name == DOCTOR_EVENT
        if PLUGIN_FLAG in self._arguments:
            from afterword.host_specs.registry import HOST_SPECS
            from afterword.hosts.installers.probe import has_own_entries

            if has_own_entries(HOST_SPECS[adapter.host]):
                return
        if STANDBY_FLAG in self._arguments and not is_check:
            from afterword.hosts.hooks.claims import claim

            if not claim(Locations.find(), adapter, fields, "command"):
                return
        from afterword.agent.backend import Backend
        from afterword.hosts.hooks.events import HANDLERS, Event, Hooks, translate
        from afterword.hosts.hooks.timing import seconds_for

        if is_check:
            self._print(json.dumps({"id": 1, "result": {"events": list(HANDLERS)}}))
            return
        name, fields = translate(adapter, name, fields, Locations.find())
        if not name:
            return
        self._event = name
        with closing(Backend.open("hook")) as backend, backend.request():
            self._arm(seconds_for(name, backend.settings().recall_timeout))
            hooks = Hooks(backend)
            hooks.handle(Event.of(name, fields, adapter), self._send)
            for turns in hooks.policies:
                backend.finish_event(turns)

    def fail(self, reason: BaseException | float) -> None:
        """Report an error, or the seconds after which the hook gave up."""
        with suppress(Exception):
            from afterword.hosts.hooks import failures
            from afterword.locations import Locations

            if isinstance(reason, BaseException):
                cause = cause_of(reason)
            else:
                cause = failures.timeout_cause(reason)
            if self._adapter:
                self._send(failures.output(self._adapter, self._event, cause, self._fields))
            host = self._adapter.host if self._adapter else ""
            failures.record(Locations.find(), host, self._event, cause)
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
        self.fail(seconds)
        os._exit(0)

    def _send(self, output: "Output") -> bool:
        assert self._adapter
        return self._print(self._adapter.printed(output, self._fields))

    def _print(self, response: str) -> bool:
        """Write the one response, and return whether it was sent."""
        if not response:
            return True
        if not self._response_lock.acquire(blocking=False) or sys.stdout is None:
            return False
        try:
            sys.stdout.write(response + "\n")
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


def _read_input(already_read: bytes) -> Mapping[str, object]:
    from afterword.text.jsonl import MAX_LINE_BYTES, parse_object

    data = already_read + (sys.stdin.buffer.read(MAX_LINE_BYTES + 1) if sys.stdin else b"")
    try:
        return parse_object(data if len(data) <= MAX_LINE_BYTES else None)
    except InvalidInput as error:
        raise InvalidInput(f"The event on standard input cannot be read: {error}.") from None
