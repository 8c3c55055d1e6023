"""Starts an installed command as its host would, and exchanges JSON lines under a deadline."""

import json
import queue
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from afterword.hosts.reports import CheckFailed

TIMEOUT_SECONDS = 20.0
EXIT_SECONDS = 2.0
MAX_LINE_BYTES = 1 << 20
MAX_LINES = 100

SEE_STATUS = "Run `afterword status` to see the cause."


class JsonLinesClient:
    """A JSON-lines client of a subprocess. Its methods raise `CheckFailed`."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        # In each queue, b"" marks the end.
        self._input: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._output: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # Threads, because a pipe cannot be given a deadline on Windows.
        self._pumps = [
            threading.Thread(target=self._feed, args=(process.stdin,), daemon=True),
            threading.Thread(target=self._drain, args=(process.stdout,), daemon=True),
        ]
        for pump in self._pumps:
            pump.start()

    def send(self, message: Mapping[str, object]) -> None:
        self._input.put(f"{json.dumps(message)}\n".encode())

    def result(self, request_id: int) -> dict[str, Any]:
        """The result of the request with this id."""
        while True:
            try:
                line = self._output.get(timeout=max(self._deadline - time.monotonic(), 0))
            except queue.Empty:
                detail = f"The engine did not answer within {TIMEOUT_SECONDS:g} seconds."
                raise CheckFailed("timeout", detail, SEE_STATUS) from None
            if not line:
                raise CheckFailed("corrupt", "The installed command gave no readable answer.")
            try:
                reply = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if not isinstance(reply, dict) or reply.get("id") != request_id:
                continue
            if error := reply.get("error"):
                cause = error.get("message") if isinstance(error, dict) else error
                raise CheckFailed("corrupt", str(cause), SEE_STATUS)
            result = reply.get("result")
            if not isinstance(result, dict):
                raise CheckFailed("incompatible", "The installed engine sent a malformed reply.")
            return result

    def end_input(self) -> None:
        self._input.put(b"")

    def stop(self, grace: float) -> None:
        self.end_input()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_SECONDS)
        for pump in self._pumps:
            pump.join(EXIT_SECONDS)

    def _feed(self, pipe: IO[bytes]) -> None:
        # A child that has exited is reported from the end of its output.
        with suppress(OSError, queue.Empty), pipe:
            while line := self._input.get(timeout=TIMEOUT_SECONDS + EXIT_SECONDS):
                pipe.write(line)
                pipe.flush()

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            for _ in range(MAX_LINES):
                if not (line := pipe.readline(MAX_LINE_BYTES)):
                    break
                self._output.put(line)
        self._output.put(b"")


@contextmanager
def spawn(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[JsonLinesClient]:
    """Start the command, and stop it on exit. Raises `CheckFailed`."""
    try:
        process = subprocess.Popen(
            command,
            cwd=Path.home() if Path.home().is_dir() else Path.cwd().anchor,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except (OSError, ValueError) as error:
        raise CheckFailed("corrupt", f"Cannot start {command[0]}: {error}.") from error
    child, grace = JsonLinesClient(process), 0.0
    try:
        yield child
        grace = EXIT_SECONDS
    finally:
        child.stop(grace)
