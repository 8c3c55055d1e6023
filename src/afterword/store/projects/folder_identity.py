"""A folder's birth time and inode. Together they identify it, although inodes are reused."""

import os
import struct
import sys
from pathlib import Path

_AT_FDCWD, _STATX_BTIME = -100, 0x800
_STATX_BYTES, _BTIME_OFFSET = 256, 80


def birth_time(path: Path) -> str:
    """Return the path's birth time, or an empty string if the system does not report it."""
    if sys.platform != "linux":
        return str(getattr(path.stat(), "st_birthtime", ""))
    import ctypes  # Python has no `statx` of its own.

    status = ctypes.create_string_buffer(_STATX_BYTES)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, status):
        return ""
    (mask,) = struct.unpack_from("I", status)
    seconds, nanoseconds = struct.unpack_from("qI", status, _BTIME_OFFSET)
    return f"{seconds}.{nanoseconds:09}" if mask & _STATX_BTIME else ""


def inode_of(path: Path) -> int:
    """Return the inode, reduced to SQLite's integer range, which some file systems exceed."""
    return path.stat().st_ino % 2**63
