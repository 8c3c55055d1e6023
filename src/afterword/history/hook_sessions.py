"""Records the sessions in which hooks ran, since a session log does not show if they were off.

The record is a file of its own, since a hook also runs while the library is locked. It contains no
conversation text.
"""

import hashlib
import math
import os
import time
from contextlib import suppress
from pathlib import Path

from afterword.files import make_private_folder
from afterword.history.logs import SessionHeader
from afterword.locations import Locations


def record_hook_session(locations: Locations, host: str, session: str) -> None:
    """Record that a hook ran in this session."""
    # If this fails, the session is still captured live, and by `afterword harvest`.
    with suppress(OSError):
        if not (path := _path(locations)).exists():
            make_private_folder(locations.data_dir)
            make_private_folder(path.parent)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
            file.write(f"\n{host} {time.time()} {_digest(session)}".encode())


class HookedSessions:
    """The sessions in which hooks ran, and when each host's hooks first did."""

    def __init__(self, locations: Locations) -> None:
        self._since: dict[str, float] = {}
        self._sessions: set[str] = set()
        with suppress(FileNotFoundError):
            for line in _path(locations).read_text(encoding="ascii", errors="replace").splitlines():
                with suppress(ValueError):
                    host, moment, digest = line.split()
                    self._since.setdefault(host, float(moment))
                    self._sessions.add(digest)

    def ran_without_hooks(self, header: SessionHeader, modified: float) -> bool:
        """Whether the log changed after its host's hooks first ran, yet its session had none."""
        if modified <= self._since.get(header.host, math.inf):
            return False
        owner = header.parent if header.is_subagent else header.session
        return _digest(owner or "") not in self._sessions


def _path(locations: Locations) -> Path:
    return locations.library.with_name("hooked-sessions")


def _digest(session: str) -> str:
    return hashlib.sha256(session.encode(errors="replace")).hexdigest()[:20]
