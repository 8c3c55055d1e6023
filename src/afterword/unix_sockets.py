"""The address of a Unix socket in a private folder. It imports little, for a hook's sake."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# macOS allows 104 bytes and Linux 108, with the closing NUL.
_MAX_PATH_BYTES = 103
_PROC_FDS = "/proc/self/fd"


def is_addressable(path: str) -> bool:
    return _is_short_enough(path) or os.access(_PROC_FDS, os.X_OK)


@contextmanager
def address_of(path: str) -> Iterator[str]:
    """Yield the address to bind or connect to. Raises OSError unless the folder is private."""
    parent, name = os.path.split(path)
    folder = os.open(parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(folder)
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise PermissionError(f"{parent} is open to other users")
        yield path if _is_short_enough(path) else f"{_PROC_FDS}/{folder}/{name}"
    finally:
        os.close(folder)


def _is_short_enough(path: str) -> bool:
    return len(os.fsencode(path)) <= _MAX_PATH_BYTES
