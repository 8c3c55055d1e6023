"""Tells whether a person is at a host that does not say, from the host's process."""

import math
import os
from contextlib import suppress


def arguments_of(pid: int) -> list[str]:
    """Return the command line of a process, or nothing if it cannot be read."""
    import psutil

    with suppress(psutil.Error, OSError, OverflowError):
        return psutil.Process(pid).cmdline()
    return []


def start_time(pid: int) -> float:
    """Return when a process started, or infinity if that cannot be read."""
    import psutil

    with suppress(psutil.Error, OSError, OverflowError):
        return psutil.Process(pid).create_time()
    return math.inf


def reads_keys(pid: int) -> bool:
    """Whether the process has a terminal in raw mode, which a host with piped input does not."""
    import termios

    import psutil

    with suppress(psutil.Error, OSError, termios.error):
        if device := psutil.Process(pid).terminal():
            terminal = os.open(device, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
            try:
                return not termios.tcgetattr(terminal)[3] & termios.ICANON
            finally:
                os.close(terminal)
    return False
