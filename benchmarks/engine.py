"""Drives a real engine process as the Harness plugin does, and watches its processes."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

import psutil

from afterword.hosts.dsh.manifest import PROTOCOL
from benchmarks.libraries import PROJECT
from benchmarks.sandbox import BenchmarkError, Record

TURNS_PER_SESSION = 10
_REPLY_SECONDS = 60
_EXIT_SECONDS = 10
_POLL_SECONDS = 0.05


class Engine:
    """A client of one engine process, which times its replies."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._ids = count(1)
        self._turns = count()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.found = 0
        """How many turns had something injected."""
        threading.Thread(target=self._listen, daemon=True).start()

    def hello(self) -> None:
        self._call("hello", protocol=PROTOCOL, interactive=True)

    def turn(self, prompt: str) -> float:
        """Run a turn, and return the seconds that automatic recall took."""
        number = next(self._turns)
        session = {"id": f"{self._process.pid}-{number // TURNS_PER_SESSION}", "cwd": str(PROJECT)}
        message = {"kind": "user", "id": f"message-{number}", "text": prompt}
        started = time.perf_counter()
        reply = self._call("step", session=session, turn=number + 1, messages=[message])
        waited = time.perf_counter() - started
        if not reply["result"]["notices"]:
            raise BenchmarkError("The engine answered a prompt without recalling.")
        self.found += any(each["summary"].endswith(" found") for each in reply["result"]["notices"])
        self._call("delivered", request=reply["id"])
        self._call("turn_end", session=session, turn=number + 1)
        return waited

    def save(self, text: str) -> float:
        """Store a memory as an agent, and return the seconds that it took."""
        session = {"id": f"{self._process.pid}-saves", "cwd": str(PROJECT)}
        started = time.perf_counter()
        reply = self._call(
            "tool", session=session, name="memory_remember", arguments={"text": text}
        )
        waited = time.perf_counter() - started
        if reply["result"]["failed"]:
            raise BenchmarkError(f"The engine refused a memory: {reply['result']['text']}")
        self._call("turn_end", session=session)
        return waited

    def megabytes(self) -> float:
        """The resident memory of the engine and its children, added up."""
        return self._total(lambda process: process.memory_info().rss) / 2**20

    def has_child(self, module: str) -> bool:
        return bool(self._total(lambda process: any(module in word for word in process.cmdline())))

    def wait_for_end_of(self, module: str, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self.has_child(module) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return not self.has_child(module)

    def _total(self, measure: Callable[[psutil.Process], float]) -> float:
        engine, total = psutil.Process(self._process.pid), 0.0
        for process in (engine, *engine.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total

    def _call(self, method: str, **params: object) -> Record:
        request = {"id": next(self._ids), "method": method, "params": params}
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        try:
            reply = json.loads(self._replies.get(timeout=_REPLY_SECONDS))
        except queue.Empty:
            reply = {"error": f"no answer within {_REPLY_SECONDS} s"}
        if "error" in reply:
            raise BenchmarkError(f"The engine failed at {method}: {reply['error']}")
        return reply

    def _listen(self) -> None:
        with self._process.stdout as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b'{"error": "it exited"}')


@contextmanager
def running(**variables: str) -> Iterator[Engine]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "afterword.hosts.dsh"],
        cwd=PROJECT,
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    try:
        yield Engine(process)
    finally:
        with suppress(BrokenPipeError, subprocess.TimeoutExpired):
            process.stdin.close()
            process.wait(_EXIT_SECONDS)
        process.kill()
        process.wait(_EXIT_SECONDS)
