"""Harvests in the background."""

import json
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

_STOP_WAIT_SECONDS = 2.0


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
