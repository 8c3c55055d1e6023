"""Bounds the wait for a process, at no cost to the time that is being measured.

A timer would start a thread for each wait, and `Popen.wait(timeout)` sleeps between polls.
"""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_POLL_SECONDS = 1.0


@contextmanager
def killed_after(seconds: float, process: subprocess.Popen) -> Iterator[None]:
    """Kill the process if the block takes longer than this."""
    deadlines = _watched()
    deadlines[process] = time.monotonic() + seconds
    try:
        yield
    finally:
        del deadlines[process]


@cache
def _watched() -> dict[subprocess.Popen, float]:
    deadlines: dict[subprocess.Popen, float] = {}

    def watch() -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            for process, deadline in deadlines.copy().items():
                if time.monotonic() > deadline:
                    process.kill()

    threading.Thread(target=watch, name="watchdog", daemon=True).start()
    return deadlines
