"""The address of a Unix socket in a private folder. It imports little, for a hook's sake."""

import os

# macOS allows 104 bytes and Linux 108, with the closing NUL.
_MAX_PATH_BYTES = 103
_PROC_FDS = "/proc/self/fd"


def is_addressable(path: str) -> bool:
    return _is_short_enough(path) or os.access(_PROC_FDS, os.X_OK)


class PrivateAddress:
    """The address to bind or connect to, in a block. Raises OSError if the folder is shared."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> str:
        parent, name = os.path.split(self._path)
        self._folder = os.open(parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        status = os.fstat(self._folder)
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            os.close(self._folder)
            raise PermissionError(f"{parent} is open to other users")
        return self._path if _is_short_enough(self._path) else f"{_PROC_FDS}/{self._folder}/{name}"

    def __exit__(self, *_: object) -> None:
        os.close(self._folder)


def _is_short_enough(path: str) -> bool:
    return len(os.fsencode(path)) <= _MAX_PATH_BYTES
