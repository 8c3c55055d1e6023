"""Redacts values in the snapshots, as in the library."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import apsw

from afterword import files
from afterword.errors import LibraryError
from afterword.records import Author
from afterword.store import cipher, schema, snapshots
from afterword.store.cache import QueryCache
from afterword.store.database import Database
from afterword.store.ids import new_id
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.purge import redaction
from afterword.store.purge.vacuum import rebuild_and_vacuum
from afterword.store.revision_log import ChangeStamp
from afterword.store.snapshots import BACKUP, SIDE_FILES, Snapshots
from afterword.store.tables import Tables
from afterword.text.value_matcher import Fingerprint, ValueMatcher


def redact_snapshots(database: Database, matcher: ValueMatcher) -> set[str]:
    """Redact each snapshot and return the paths handled. One that fails is left as it is."""
    with database.read() as tables:
        blocked = tables.blocklist.blocked()
    key, done = database.working_key(), set()
    for copy in Snapshots(database.locations).all():
        with suppress(LibraryError, apsw.Error, OSError):
            if copy.kind != BACKUP and snapshots.can_open(Path(copy.path), key):
                _redact(Path(copy.path), key, matcher, blocked)
                done.add(copy.path)
    return done


def contains_value(path: Path, key: RecoveryKey, matcher: ValueMatcher) -> bool | None:
    """Whether the copy contains a match. None if it cannot be read."""
    try:
        with closing(cipher.connect(path, key, writes=False)) as connection:
            return any(redaction.columns_containing(connection, matcher))
    except apsw.Error:
        return None


def _redact(
    path: Path, key: RecoveryKey, matcher: ValueMatcher, blocked: Sequence[Fingerprint]
) -> None:
    status = path.stat()
    with snapshots.draft_beside(path) as draft:
        snapshots.write_copy(path, key, draft, key)
        with closing(cipher.connect(draft, key)) as connection:
            was_current = schema.is_current(connection)
            with connection:
                schema.migrate(connection)
                # Under a new device id, since the real one has used the next sequence numbers.
                tables = Tables(connection, new_id()[:16], QueryCache())
                # So that no harvest brings the value back if this copy is all that is left.
                tables.blocklist.block(blocked, ChangeStamp(Author.PERSON))
                found = redaction.redact(tables, matcher)
            if not (found or was_current):
                return  # An earlier release can still open it.
            rebuild_and_vacuum(connection)
        for suffix in SIDE_FILES:
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        # A snapshot is dated by its file.
        os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
        files.durable_rename(draft, path)
