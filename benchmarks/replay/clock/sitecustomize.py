"""Shifts the clock of every Python process that has this folder on its PYTHONPATH.

A session from last year has to be replayed at its own time, or whatever lapses would be gone.
The offset is in a file, so that a running server follows it too.
"""

import datetime
import gc
import os
import time

_real_time = time.time
_offset_file = os.open(os.environ["REPLAY_CLOCK"], os.O_RDONLY)


def _time() -> float:
    return _real_time() + float(os.pread(_offset_file, 32, 0))


time.time = _time
time.time_ns = lambda: int(_time() * 1e9)
# In the built-in class itself, because a subclass would fail the callers' type checks.
gc.get_referents(vars(datetime.datetime))[0]["now"] = classmethod(
    lambda cls, tz=None: cls.fromtimestamp(_time(), tz)
)
