"""Reads parts of a large file. A memory map would in time count all of it as resident."""

import threading
import weakref
from pathlib import Path


class FileReader:
    """An open file that any thread may read at any offset."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)
