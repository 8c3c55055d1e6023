"""Work that a host's engine does beside its turns."""

import json
import logging
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from afterword.errors import AfterwordError
from afterword.history import logs
from afterword.history.capture import Capture
from afterword.locations import Locations
from afterword.recall.meaning import Meaning
from afterword.records import Message
from afterword.runtime import Runtime
from afterword.store.database import Database

_STOP_WAIT_SECONDS = 2.0
_MOST_WAITING_EVENTS = 50_000


class Embedder:
    """Gives new records their vectors, on a thread and a connection of its own."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._meaning: Meaning | None = None
        self._has_work = threading.Event()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="embedder", daemon=True)
        self._thread.start()

    def wake(self, meaning: Meaning | None = None) -> None:
        self._meaning = meaning or self._meaning
        self._has_work.set()

    def stop(self) -> None:
        self._is_stopping = True
        self._has_work.set()
        self._thread.join(_STOP_WAIT_SECONDS)

    def _run(self) -> None:
        with closing(Database(self._locations)) as database:
            while self._has_work.wait():
                # In this order, or a `stop` between the two would be missed.
                self._has_work.clear()
                if self._is_stopping:
                    return
                try:
                    for _ in self._meaning.embed_backlog(database) if self._meaning else ():
                        # Starting over puts a new memory ahead of a long backlog of history.
                        if self._has_work.is_set():
                            break
                except AfterwordError as error:
                    logging.getLogger(__name__).warning("embedding: %s", type(error).__name__)


class Scribe:
    """Captures events in order, on a thread and a connection of its own."""

    def __init__(self, runtime: Runtime, on_stored: Callable[[], None]) -> None:
        self._engine_runtime = runtime
        self._on_stored = on_stored
        self._jobs: queue.Queue[Callable[[Capture], object] | None] = queue.Queue()
        self._latest: tuple[str, list[Message]] = ("", [])
        self._thread = threading.Thread(target=self._run, name="scribe", daemon=True)
        self._thread.start()

    def observe(self, header: logs.Header, cwd: Path, event: Mapping[str, Any]) -> None:
        def job(capture: Capture) -> None:
            if messages := capture.observe(header, cwd, event):
                self._latest = (header.session, messages)
                self._on_stored()

        if self._jobs.qsize() < _MOST_WAITING_EVENTS:
            self._jobs.put(job)

    def take_latest_turn(self, session: str) -> list[Message]:
        """The messages of the session's turn that has just ended. Each turn is given once."""
        self.catch_up()
        (latest_session, messages), self._latest = self._latest, ("", [])
        return messages if latest_session == session else []

    def catch_up(self) -> None:
        """Wait, for a bounded time, until the events so far have been dealt with."""
        done = threading.Event()
        self._jobs.put(lambda _: done.set())
        done.wait(_STOP_WAIT_SECONDS)

    def stop(self) -> None:
        self._jobs.put(Capture.close)
        self._jobs.put(None)
        self._thread.join(_STOP_WAIT_SECONDS)

    def _run(self) -> None:
        with closing(Runtime(self._engine_runtime.locations)) as runtime:
            capture = Capture(runtime)
            for job in iter(self._jobs.get, None):
                runtime.host_settings = self._engine_runtime.host_settings
                try:
                    job(capture)
                except Exception as error:  # noqa: BLE001 - the thread's top level
                    # Only the type, since the message could quote the conversation.
                    logging.getLogger(__name__).warning("capture: %s", type(error).__name__)


class Harvester:
    """Catches up from the hosts' logs once, in a process that ends with this one."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, host_settings: Mapping[str, object]) -> None:
        if self._process is not None:
            return
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "afterword.history"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
            assert self._process.stdin
            self._process.stdin.write(json.dumps(host_settings).encode() + b"\n")
            threading.Thread(target=self._process.wait, daemon=True).start()

    def stop(self) -> None:
        if self._process is not None and self._process.stdin is not None:
            self._process.stdin.close()
            self._process.kill()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_WAIT_SECONDS)
