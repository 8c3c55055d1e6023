"""Where the engine that lends a model listens."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from afterword.embedding.installed import InstalledModel

# Raise this when the exchange changes, so that engines of two releases never meet.
_PROTOCOL = 1
# macOS allows 104 bytes and Linux 108, with the closing NUL.
_MOST_PATH_BYTES = 103
_OPEN_FILES = Path("/proc/self/fd")


@dataclass(frozen=True)
class Address:
    socket: Path

    @classmethod
    def of(cls, model: InstalledModel, folder: Path) -> "Address | None":
        """None where the model cannot be shared."""
        if os.name != "posix":
            return None
        # A home folder can be mounted on several machines, which cannot reach each other's sockets.
        identity = f"{_PROTOCOL} {model.id} {os.uname().nodename}"
        address = cls(folder / hashlib.sha256(os.fsencode(identity)).hexdigest()[:12])
        return address if address._fits or _OPEN_FILES.is_dir() else None

    @property
    def lock(self) -> Path:
        """Whoever holds this is the lender."""
        return self.socket.with_suffix(".lock")

    @contextmanager
    def name(self) -> Iterator[str]:
        """What to bind or connect to. Raises OSError unless the folder is this user's alone."""
        folder = os.open(self.socket.parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            status = os.fstat(folder)
            if status.st_uid != os.geteuid() or stat.S_IMODE(status.st_mode) & 0o077:
                raise PermissionError(f"{self.socket.parent} is open to other users")
            yield str(self.socket if self._fits else _OPEN_FILES / str(folder) / self.socket.name)
        finally:
            os.close(folder)

    @property
    def _fits(self) -> bool:
        return len(os.fsencode(self.socket)) <= _MOST_PATH_BYTES
