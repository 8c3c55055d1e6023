"""The sessions in which the hooks ran. The hosts' logs do not show when they were switched off.

It is a file of its own, since a hook also runs while the library is locked. It holds no text.
"""

import hashlib
import math
import os
import time
from contextlib import suppress
from pathlib import Path

from afterword.files import make_private_folder
from afterword.history.logs import Header
from afterword.locations import Locations


def note_session(locations: Locations, host: str, session: str) -> None:
    # Without its line, a session is still captured live, and by `afterword harvest`.
    with suppress(OSError):
        if not (path := _path(locations)).exists():
            make_private_folder(locations.data_dir)
            make_private_folder(path.parent)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
            file.write(f"\n{host} {time.time()} {_digest(session)}".encode())


class HookedSessions:
    def __init__(self, locations: Locations) -> None:
        self._since: dict[str, float] = {}
        self._sessions: set[str] = set()
        with suppress(FileNotFoundError):
            for line in _path(locations).read_text(encoding="ascii", errors="replace").splitlines():
                with suppress(ValueError):
                    host, moment, digest = line.split()
                    self._since.setdefault(host, float(moment))
                    self._sessions.add(digest)

    def ran_without_hooks(self, header: Header, modified: float) -> bool:
        """Whether a log that changed after its host's hooks first ran is of a session without."""
        if modified <= self._since.get(header.host, math.inf):
            return False
        owner = header.parent if header.is_subagent else header.session
        return _digest(owner or "") not in self._sessions


def _path(locations: Locations) -> Path:
    return locations.library.with_name("hooked-sessions")


def _digest(session: str) -> str:
    return hashlib.sha256(session.encode(errors="replace")).hexdigest()[:20]
