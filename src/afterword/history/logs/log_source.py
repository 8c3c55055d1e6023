"""Access to a session log's rows, whether it is a JSONL file or is stored in some other way."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from afterword.history.logs.events import LogGap
from afterword.history.logs.fields import Row
from afterword.history.logs.log_file import read_rows

Rows = Iterator[tuple[int, Row | LogGap]]
"""Each row with its number, or a gap in its place."""

_BLOCK_BYTES = 256 * 1024


class LogStatus(NamedTuple):
    """What is known of a log without reading it."""

    size: int
    modified: float
    version: str
    """Changes whenever the log does."""


class LogSource:
    """A log in a JSONL file. Subclasses read other kinds of storage. Methods raise OSError."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def file(self) -> Path:
        """The file that holds the log, and perhaps others."""
        return self.path

    def sessions(self) -> dict[Path, LogStatus] | None:
        """Return the logs in a file that holds many. None for any other, or an unreadable one."""
        return None

    def status(self) -> LogStatus:
        found = self.path.stat()
        version = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        return LogStatus(found.st_size, found.st_mtime, version)

    def rows(self, progress: Callable[[int], None] | None = None) -> Rows:
        """Yield the rows in order. `progress` is told how much of `LogStatus.size` is done."""
        with self._open() as file:
            yield from read_rows(file, progress)

    def reverse_lines(self, max_bytes: int) -> Iterator[bytes | None]:
        """Yield the rows as JSON in reverse, and then None if the log's start was reached."""
        with self._open() as file:
            position = file.seek(0, os.SEEK_END)
            limit, rest = position - max_bytes, b""
            while position > max(limit, 0):
                # Doubling within a long line keeps the copying linear.
                size = min(position, max(_BLOCK_BYTES, len(rest)))
                position = file.seek(position - size)
                rest, *lines = (file.read(size) + rest).split(b"\n")
                yield from reversed(lines)
        if position == 0:
            yield from (rest, None)

    def raw_copy(self, status: LogStatus) -> tuple[IO[bytes], int]:
        """Open the log as raw evidence. Also returns how many bytes it had at `status`."""
        return self._open(), status.size

    def _open(self) -> IO[bytes]:
        # Opening a named pipe would wait for a writer.
        if not stat.S_ISREG(self.path.stat().st_mode):
            raise OSError(errno.EINVAL, "not a regular file, or a folder that cannot be listed")
        return self.path.open("rb")
