"""A marker file which records that the library is damaged. Writes are refused while it exists."""

from contextlib import suppress
from pathlib import Path

from afterword.errors import SALVAGE_REMEDY, LibraryDamaged
from afterword.files import write_private


class DamageMarker:
    """The marker file, which contains the damaged file's inode, size and mtime."""

    def __init__(self, library: Path) -> None:
        self._library = library
        self._path = library.with_name("damaged")

    def exists(self) -> bool:
        return self._path.exists()

    def is_current(self) -> bool:
        """Whether the library is unchanged since. If not, an intact copy may have replaced it."""
        try:
            return self._path.read_bytes() == self._version()
        except OSError:
            return False

    def write(self) -> None:
        # Where the marker cannot be written, the library cannot be either.
        with suppress(OSError):
            write_private(self._path, self._version())

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def error(self) -> LibraryDamaged:
        return LibraryDamaged(f"{self._library} is damaged, and takes no writes. {SALVAGE_REMEDY}")

    def _version(self) -> bytes:
        status = self._library.stat()
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}".encode()
