"""The path of the Unix socket on which an engine serves the embedding model."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from afterword.embedding.model_folder import InstalledModel

# Raise this when the protocol changes, so that engines of two releases use different sockets.
_PROTOCOL = 2
# macOS allows 104 bytes and Linux 108, with the closing NUL.
_MAX_PATH_BYTES = 103
_PROC_FDS = Path("/proc/self/fd")


@dataclass(frozen=True)
class SocketAddress:
    """The socket and lock file for one model on one machine."""

    socket: Path

    @classmethod
    def of(cls, model: InstalledModel, folder: Path) -> "SocketAddress | None":
        """Return the model's address in `folder`, or None where the model cannot be shared."""
        if os.name != "posix":
            return None
        # A home folder can be mounted on several machines, which cannot reach each other's sockets.
        identity = f"{_PROTOCOL} {model.id} {os.uname().nodename}"
        address = cls(folder / hashlib.sha256(os.fsencode(identity)).hexdigest()[:12])
        return address if address._is_short_enough or _PROC_FDS.is_dir() else None

    @property
    def lock(self) -> Path:
        """The lock file. The process that holds it is the server."""
        return self.socket.with_suffix(".lock")

    @contextmanager
    def open_path(self) -> Iterator[str]:
        """Yield the path to bind or connect to. Raises OSError unless the folder is private."""
        folder = os.open(self.socket.parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            status = os.fstat(folder)
            if status.st_uid != os.geteuid() or stat.S_IMODE(status.st_mode) & 0o077:
                raise PermissionError(f"{self.socket.parent} is open to other users")
            yield str(
                self.socket if self._is_short_enough else _PROC_FDS / str(folder) / self.socket.name
            )
        finally:
            os.close(folder)

    @property
    def _is_short_enough(self) -> bool:
        return len(os.fsencode(self.socket)) <= _MAX_PATH_BYTES
