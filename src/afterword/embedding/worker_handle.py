"""The parent's handle on one worker process."""

import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from afterword.embedding.dependencies import NO_TELEMETRY
from afterword.embedding.protocol import GREETING, Frame, FrameKind, read_frame, write_frame

WORKER = ("-P", "-m", "afterword.embedding.worker")
_EXIT_SECONDS = 2.0
_MAX_NOISE_LINES = 1000
# With its header, this fits an empty pipe on every system.
_MAX_DIRECT_BYTES = 4000
# What Python needs to start and to find its packages. Never a key or a proxy.
_INHERITED = (
    "APPDATA",
    "DYLD_LIBRARY_PATH",
    "HOME",
    "LD_LIBRARY_PATH",
    "PATH",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHOME",
    "PYTHONNOUSERSITE",
    "PYTHONPATH",
    "PYTHONPYCACHEPREFIX",
    "PYTHONUSERBASE",
    "SYSTEMROOT",
)
_ONE_CORE = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Otherwise glibc keeps the space of the weights' copies, which the load frees.
_RELEASE_LARGE_BLOCKS = {"MALLOC_MMAP_THRESHOLD_": str(128 * 1024)}


@dataclass
class Reply:
    """The place for a request's response."""

    was_loaded: bool
    body: bytes | None = None


class WorkerHandle:
    """A worker subprocess. Threads do all pipe I/O that could block, so a caller is never stuck.

    Raises `OSError` if the process cannot be started.
    """

    def __init__(self, folder: Path, idle_seconds: float) -> None:
        self.started_at = time.monotonic()
        self.loaded = False
        self.ended_at: float | None = None
        self.failure: str | None = None  # Stays None if it went idle or was told to stop.
        self._unanswered: dict[int, Reply] = {}
        self._serial = 0
        self._changed = threading.Condition()
        self._outbox: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._process = subprocess.Popen(
            [sys.executable, *WORKER, str(folder), str(idle_seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=inherited | NO_TELEMETRY | _ONE_CORE | _RELEASE_LARGE_BLOCKS,
        )
        self._threads = [
            threading.Thread(target=job, args=(pipe,), name="afterword-encoder", daemon=True)
            for job, pipe in (
                (self._write, self._process.stdin),
                (self._read, self._process.stdout),
            )
        ]
        for thread in self._threads:
            thread.start()

    def send(self, request: Frame) -> Reply:
        """Send a request without waiting for it."""
        with self._changed:
            self._serial += 1
            request = request._replace(serial=self._serial)
            is_pipe_empty = self.ended_at is None and not self._unanswered
            reply = self._unanswered[self._serial] = Reply(self.loaded)
            if is_pipe_empty and len(request.body) <= _MAX_DIRECT_BYTES and self._process.stdin:
                # The writer thread would first have to win the GIL from the caller.
                with suppress(OSError, ValueError):
                    write_frame(self._process.stdin, request)
            else:
                self._outbox.put(request)
        return reply

    def receive(self, reply: Reply, timeout: float) -> bytes | None:
        """Return the response, or None on a timeout or if the worker ended."""
        with self._changed:
            self._changed.wait_for(
                lambda: reply.body is not None or self.ended_at is not None, timeout
            )
        return reply.body

    def end(self, failure: str | None = None) -> None:
        """Kill the worker, which has nothing to save. The first cause given is the one kept."""
        with self._changed:
            if self.ended_at is not None:
                return
            self.failure = failure
            self.ended_at = time.monotonic()
            self._changed.notify_all()
        self._process.kill()
        self._outbox.put(None)

    def join(self) -> None:
        """Wait a short time for an ended worker to be reaped and its pipes closed."""
        for thread in self._threads:
            thread.join(_EXIT_SECONDS)

    def _write(self, pipe: IO[bytes]) -> None:
        # A broken pipe means that the worker is gone, and the reader reports why.
        with suppress(OSError), pipe:
            while frame := self._outbox.get():
                write_frame(pipe, frame)

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            try:
                self.end(self._listen(pipe))
            except (OSError, ValueError) as error:
                self.end(f"it sent garbage: {error}")
        self._exit_status()

    def _listen(self, pipe: IO[bytes]) -> str | None:
        """Read frames until the worker is finished, and return its failure, if any."""
        noise = b""
        for _ in range(_MAX_NOISE_LINES):
            line = pipe.readline(1 << 16)
            if line.endswith(GREETING):
                break
            if not line:
                last_output = noise.decode(errors="replace").strip()[:300]
                return f"it exited at start with status {self._exit_status()} {last_output}".strip()
            noise = line
        else:
            raise ValueError("no greeting")

        while frame := read_frame(pipe):
            if frame.kind is FrameKind.IDLE:
                return None
            if frame.kind is FrameKind.FAILED:
                return frame.body.decode(errors="replace")
            with self._changed:
                if frame.kind is FrameKind.READY:
                    self.loaded = True
                elif reply := self._unanswered.pop(frame.serial, None):
                    reply.body = frame.body
                    self._changed.notify_all()
        return f"it exited with status {self._exit_status()}"

    def _exit_status(self) -> int | None:
        try:
            return self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return None
