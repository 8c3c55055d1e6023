"""Finds the tracked files with a given name, usually without starting Git."""

import mmap
import os
from collections.abc import Iterator
from pathlib import Path

from afterword.git.head import git_dir

# In these versions an entry's whole path follows its length. Version 4 compresses paths.
_PLAIN_HEADERS = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")
_MAX_PATH_BYTES = 1024
_BYTES_PER_SECOND = 1_000_000_000
_LENGTH_BITS = 0xFFF


def tracked_files_named(root: Path, name: str, seconds: float) -> list[str]:
    """Return the paths from `root` of the files called `name`, as far as `seconds` allow.

    Git itself parses every entry of the index, which is too slow for a session's start.
    """
    try:
        folder = git_dir(root)
        with (
            (folder / "index").open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as index,
        ):
            is_split = any(x.startswith("sharedindex.") for x in os.listdir(folder))  # noqa: PTH208
            if index[:8] in _PLAIN_HEADERS and not is_split:
                found = _search(index, name.encode(), int(seconds * _BYTES_PER_SECOND))
                return list(dict.fromkeys(found))
    except (OSError, ValueError):
        return []
    from afterword.git import repository  # Slow to import, and rarely needed.

    return repository.tracked_files(root, f":(glob)**/{name}", seconds)


def _search(index: mmap.mmap, name: bytes, limit: int) -> Iterator[str]:
    end = 0
    while (found := index.find(name + b"\0", end, limit)) >= 0:
        end = found + len(name)
        for start in range(found, max(found - _MAX_PATH_BYTES, 2), -1):
            if int.from_bytes(index[start - 2 : start]) & _LENGTH_BITS == end - start:
                path = index[start:end]
                if b"\0" not in path and path.rpartition(b"/")[2] == name:
                    yield os.fsdecode(path)
                break
