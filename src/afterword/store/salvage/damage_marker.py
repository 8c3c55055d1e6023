"""The note, beside the library, that it was found damaged. While it stands, nothing is written."""

from contextlib import suppress
from pathlib import Path

from afterword.errors import SALVAGE_REMEDY, LibraryDamaged
from afterword.files import write_private


class DamageNote:
    def __init__(self, library: Path) -> None:
        self._library = library
        self._path = library.with_name("damaged")

    def exists(self) -> bool:
        return self._path.exists()

    def is_current(self) -> bool:
        """False once the file has changed, since a sound one may have been copied over it."""
        try:
            return self._path.read_bytes() == self._version()
        except OSError:
            return False

    def write(self) -> None:
        # Where no note can be written, the library cannot be either.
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
