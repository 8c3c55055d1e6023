"""Background job that captures a live session's events into history."""

import logging
import queue
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from afterword.agent import usage_recorder
from afterword.history import logs
from afterword.history.capture_from_events import LiveCapture, ends_turn
from afterword.history.excerpts.job import refresh_excerpts
from afterword.records import Message
from afterword.runtime.resources import Runtime
from afterword.text.caches import put_bounded

_STOP_WAIT_SECONDS = 10.0
_DERIVE_SECONDS = 0.05
_MAX_QUEUED_EVENTS = 50_000
_MAX_ENDED_TURNS = 64

_Job = tuple[Callable[[LiveCapture], list[Message]], Future[None]]


class CaptureJob:
    """Captures events in order, on a worker thread with its own connection."""

    def __init__(self, runtime: Runtime, on_stored: Callable[[], None]) -> None:
        self._engine_runtime = runtime
        self._on_stored = on_stored
        # A full queue blocks, since a dropped event could be the one that made a turn private.
        self._jobs: queue.Queue[_Job | None] = queue.Queue(_MAX_QUEUED_EVENTS)
        self._latest_turns: dict[str, Future[None]] = {}
        self._timed_out: set[Future[None]] = set()
        self._thread = threading.Thread(target=self._run, name="capture", daemon=True)
        self._thread.start()

    def observe(self, header: logs.SessionHeader, cwd: Path, event: Mapping[str, Any]) -> None:
        """Queue a session event for capture."""
        stored: Future[None] = Future()
        self._jobs.put((lambda capture: capture.observe(header, cwd, event), stored))
        if ends_turn(event) and not header.is_subagent:
            self._latest_turns.pop(header.session, None)
            put_bounded(self._latest_turns, header.session, stored, _MAX_ENDED_TURNS)

    def write_usage(self, entries: list[usage_recorder.BufferedUsage]) -> None:
        """Queue usage events for writing. If the queue is full, drop them rather than block."""

        def work(capture: LiveCapture) -> list[Message]:
            usage_recorder.write(capture.runtime, entries)
            return []

        if entries:
            with suppress(queue.Full):
                self._jobs.put_nowait((work, Future()))

    def catch_up(self, seconds: float, *, without: str | None = None) -> None:
        """Wait for ended turns to be stored, except those of the session `without`.

        No turn is waited for twice, so a locked library delays one request, not every one.
        """
        turns = {turn for session, turn in self._latest_turns.items() if session != without}
        self._timed_out = {turn for turn in self._timed_out if not turn.done()}
        self._timed_out |= wait(turns - self._timed_out, seconds).not_done

    def stop(self) -> None:
        with suppress(queue.Full):
            self._jobs.put((LiveCapture.close, Future()), timeout=_STOP_WAIT_SECONDS)
            self._jobs.put(None, timeout=_STOP_WAIT_SECONDS)
            self._thread.join(_STOP_WAIT_SECONDS)

    def _run(self) -> None:
        with closing(Runtime(self._engine_runtime.locations)) as runtime:
            capture = LiveCapture(runtime)
            for work, stored in iter(self._jobs.get, None):
                runtime.host_settings = self._engine_runtime.host_settings
                messages = []
                try:
                    with runtime.request():
                        messages = work(capture)
                    if messages:
                        refresh_excerpts(runtime.database, _DERIVE_SECONDS)
                except Exception as error:  # noqa: BLE001 - the thread's top level
                    # Only the type, since the message could quote the conversation.
                    logging.getLogger(__name__).warning("capture: %s", type(error).__name__)
                stored.set_result(None)
                if messages:
                    self._on_stored()
