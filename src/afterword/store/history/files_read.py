"""Which session logs a harvest has read to their end, so that it can skip unchanged ones."""

from collections.abc import Mapping

import apsw

from afterword.records import now
from afterword.store.ids import IdentityHasher

_CLOCK_SKEW_SECONDS = 60


class FilesRead:
    """The `files_read` table."""

    def __init__(self, connection: apsw.Connection, identity: IdentityHasher) -> None:
        self._connection = connection
        self._identity = identity

    def fingerprints(self) -> Mapping[str, str]:
        """Return the fingerprint of each file that was read to its end, by `key_of`.

        Omits files that were read while the clock was ahead, when their turns may have seemed too
        old.
        """
        query = "SELECT file, stamp FROM files_read WHERE time <= ?"
        return dict(self._connection.execute(query, (now().timestamp() + _CLOCK_SKEW_SECONDS,)))

    def key_of(self, path: str) -> str:
        """Return the keyed hash under which a file's path is stored."""
        return self._identity.digest("file", path)

    def record(self, path: str, fingerprint: str) -> None:
        """Record that a file with this fingerprint was read to its end."""
        # Concurrent harvests record the same files. A commit that changes nothing does not wait
        # for the disk, so it releases the lock at once.
        self._connection.execute(
            """INSERT INTO files_read (file, stamp, time) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET stamp = ?2, time = ?3 WHERE stamp != ?2 OR time > ?3""",
            (self.key_of(path), fingerprint, now().timestamp()),
        )
