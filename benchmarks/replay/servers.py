"""The MCP servers that a host starts for a session."""

import json
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.replay.machine import Machine
from benchmarks.replay.watchdog import killed_after
from benchmarks.sandbox import BenchmarkError, Record

TYPING_SECONDS = 2.0
"""What a server gets for its background work before a prompt."""

_ANSWER_SECONDS = 120
_POLL_SECONDS = 0.02
_IDLE_POLLS = 3
_BUSY = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)


class Server:
    """A running MCP server, and a JSON-RPC client for it."""

    def __init__(
        self, machine: Machine, entry: Record, client: str, variables: Mapping[str, str]
    ) -> None:
        self._process = subprocess.Popen(
            [entry["command"], *entry.get("args", [])],
            cwd=machine.project,
            env={**machine.env, **variables, **entry.get("env", {})},
            encoding="utf-8",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.pid, self._client = self._process.pid, client

    def connect(self) -> None:
        """Wait until it is up."""
        self.ask(
            "initialize",
            protocolVersion="2025-06-18",
            capabilities={},
            clientInfo={"name": self._client, "version": "1"},
        )
        self._send(method="notifications/initialized")

    def ask(self, method: str, **params: object) -> Record:
        with killed_after(_ANSWER_SECONDS, self._process):
            self._send(id=1, method=method, params=params)
            answer = next(
                (x for x in map(json.loads, self._process.stdout) if "method" not in x), {}
            )
        if "result" not in answer:
            raise BenchmarkError(f"The MCP server did not answer {method}: {answer.get('error')}")
        return answer["result"]

    def close(self) -> None:
        with self._process:
            try:
                self._process.communicate(timeout=_ANSWER_SECONDS)
            finally:
                self._process.kill()

    def _send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)


def working_in(folder: Path) -> list[int]:
    """The processes that run in a folder, those that a hook has detached among them."""
    return [x.pid for x in psutil.process_iter(["cwd"]) if x.info["cwd"] == str(folder)]


def wait_until_idle(pids: Sequence[int]) -> None:
    """Wait until these processes are idle, or have used up the typing time.

    That time is used up only once they have had as much CPU, so a busy machine scores the same.
    """
    started, idle_polls = time.monotonic(), 0
    first = previous = _activity(pids)[0]
    while idle_polls < _IDLE_POLLS and (waited := time.monotonic() - started) < _ANSWER_SECONDS:
        if min(waited, sum(previous.values()) - sum(first.values())) >= TYPING_SECONDS:
            return
        time.sleep(_POLL_SECONDS)
        seconds, is_busy = _activity(pids)
        seconds = previous | seconds
        idle_polls = 0 if is_busy or seconds != previous else idle_polls + 1
        previous = seconds


def _activity(pids: Iterable[int]) -> tuple[dict[int, float], bool]:
    """The CPU seconds of these processes and their children, and whether any wants to run."""
    seconds, is_busy = {}, False
    for process in with_children(pids):
        with suppress(psutil.NoSuchProcess):
            seconds[process.pid] = sum(process.cpu_times()[:2])
            # Linux gives a process the status of its first thread.
            ids = [each.id for each in process.threads()] if psutil.LINUX else [process.pid]
            is_busy |= any(psutil.Process(each).status() in _BUSY for each in ids)
    return seconds, is_busy


def with_children(pids: Iterable[int]) -> set[psutil.Process]:
    found = set()
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            if process not in found:
                found |= {process, *process.children(recursive=True)}
    return found
