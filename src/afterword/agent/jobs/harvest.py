"""Background job that harvests the hosts' session logs."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

_STOP_WAIT_SECONDS = 2.0
_NICENESS = 10


def start_history_process(
    host_settings: Mapping[str, object], *arguments: str
) -> subprocess.Popen[bytes]:
    """Start an `afterword.history` subprocess that exits when its stdin closes. Raises OSError."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "afterword.history", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    )
    # Not by the process itself, whose imports would compete with the model's load and a first turn.
    if sys.platform != "win32":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + _NICENESS)
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(json.dumps(host_settings).encode() + b"\n")
    return process


class HarvestJob:
    """Harvests the session logs once, in a subprocess that ends with this process."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, host_settings: Mapping[str, object], created_before: float) -> None:
        """Start harvesting the sessions created before that time, unless already started.

        Later sessions are captured live, and a harvest would race with that in mid-turn.
        """
        if self._process is not None:
            return
        with suppress(OSError):
            self._process = start_history_process(
                host_settings, "--created-before", str(created_before)
            )
            threading.Thread(target=self._process.wait, daemon=True).start()

    def stop(self) -> None:
        if self._process is not None and self._process.stdin is not None:
            self._process.stdin.close()
            self._process.kill()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_WAIT_SECONDS)
