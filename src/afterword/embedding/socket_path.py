"""The path of the Unix socket on which an engine serves the embedding model."""

import hashlib
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from afterword.embedding.model_folder import InstalledModel
from afterword.unix_sockets import PrivateAddress, is_addressable

# Raise this when the protocol changes, so that engines of two releases use different sockets.
_PROTOCOL = 2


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
        return address if is_addressable(str(address.socket)) else None

    @property
    def lock(self) -> Path:
        """The lock file. The process that holds it is the server."""
        return self.socket.with_suffix(".lock")

    def open_path(self) -> AbstractContextManager[str]:
        """Yield the path to bind or connect to. Raises OSError unless the folder is private."""
        return PrivateAddress(str(self.socket))
