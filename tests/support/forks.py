"""Runs a function in a copy of the test's process, which starts in milliseconds.

No library may be open at that moment: SQLite's locks do not survive a fork.
"""

import json
import os
import select
import signal
import sys
import time
import traceback
import warnings
from contextlib import suppress

from support.programs import missing

STRESS = os.environ.get("STRESS") == "1"
SEED = int(os.environ.get("SEED", "0"))
_WAIT_SECONDS = 1500 if STRESS else 240


class Fork:
    """A forked process that runs `work(tell)`.

    Each value passed to `tell` arrives in `told`, even if the process is killed right after.
    """

    def __init__(self, work):
        if sys.platform != "linux":
            missing("this test needs Linux")
        self.told, self._rest, self._failure, self._status = [], b"", None, None
        self._pipe, theirs = os.pipe()
        with warnings.catch_warnings():
            # The only other thread is xdist's, whose locks the copy never takes.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._pid = os.fork()
        if not self._pid:
            # Coverage would only slow it down, since a fork reports none.
            sys.settrace(None)
            _run(work, theirs)
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._end(kill=True)
        os.close(self._pipe)

    def wait_for(self, word):
        while word not in self.told:
            assert self._read(), self._failure or f"It ended before it said {word!r}."

    def finish(self):
        """Wait for the process and return `told`. Fails if the function did."""
        while self._read():
            pass
        self._end(kill=False)
        assert self._failure is None, self._failure
        assert self._status == 0, f"It ended with {self._status}."
        return self.told

    def kill(self):
        """Send SIGKILL, and return the values that were reported before it."""
        self._end(kill=True)
        while self._read():
            pass
        assert self._failure is None, self._failure
        assert self._status in (0, -signal.SIGKILL), f"It ended with {self._status}."
        return self.told

    def _end(self, *, kill):
        if self._status is None:
            if kill:
                os.kill(self._pid, signal.SIGKILL)
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])

    def _read(self):
        assert select.select([self._pipe], [], [], _WAIT_SECONDS)[0], "It fell silent."
        piece = os.read(self._pipe, 65536)
        *lines, self._rest = (self._rest + piece).split(b"\n")
        for kind, value in map(json.loads, lines):
            if kind == "told":
                self.told.append(value)
            else:
                self._failure = value
        return bool(piece)


def apart(work):
    """Return `work()`, via JSON, from a forked process that it may restrict or break."""
    with Fork(lambda tell: tell(work())) as fork:
        return fork.finish()[0]


def seconds_of(work):
    start = time.monotonic()
    work()
    return time.monotonic() - start


def _run(work, pipe):
    def send(kind, value):
        line = json.dumps([kind, value]).encode() + b"\n"
        while line:
            line = line[os.write(pipe, line) :]

    try:
        work(lambda value: send("told", value))
    except BaseException:  # noqa: BLE001 - the test's process reports it
        with suppress(OSError):
            send("failed", traceback.format_exc()[-6000:])
    finally:
        os._exit(0)
