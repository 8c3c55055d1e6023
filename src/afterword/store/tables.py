"""Access to all of the library's tables within one transaction."""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import apsw

from afterword.errors import SALVAGE_REMEDY, LibraryDamaged
from afterword.store.cache import QueryCache
from afterword.store.clock import VerifiedClock
from afterword.store.concurrent_edits import Forks
from afterword.store.flags import Flags
from afterword.store.graph import Graph
from afterword.store.history.distilled import DistillProgress
from afterword.store.history.evidence import EvidenceStore
from afterword.store.history.excerpts import Excerpts
from afterword.store.history.ledger import Ledger
from afterword.store.history.messages import Messages
from afterword.store.history.reversal_links import ReversalLinks
from afterword.store.history.sessions import HistorySessions
from afterword.store.ids import IdentityHasher
from afterword.store.memory_queries import Memories
from afterword.store.memory_writer import MemoryWriter
from afterword.store.projects.aliases import Aliases
from afterword.store.projects.checkouts import Checkouts
from afterword.store.projects.record_origins import Origins
from afterword.store.projects.resolver import ProjectResolver
from afterword.store.projects.settings import ProjectSettings
from afterword.store.projects.table import Projects
from afterword.store.published import Published
from afterword.store.publishing_ids import PublishingIds
from afterword.store.purge.tombstones import Tombstones
from afterword.store.rejections import Rejections
from afterword.store.revision_log import RevisionLog
from afterword.store.search_index import Corpus
from afterword.store.sent_text import SentText
from afterword.store.session_state import SessionStateTable
from afterword.store.tencentdb_bindings import TencentDBBindings
from afterword.store.usage import UsageLog
from afterword.store.vault import VaultEntries
from afterword.store.wiki import Passages

if TYPE_CHECKING:
    from afterword.store.comparisons import Comparisons
    from afterword.store.distill_queue import DistillQueue
    from afterword.store.distill_requests import DistillRequests
    from afterword.store.history.files_read import FilesRead
    from afterword.store.listings import Listings
    from afterword.store.outbox import Outbox
    from afterword.store.projects.capture_timeline import CaptureTimelines
    from afterword.store.purge.blocklist import Blocklist
    from afterword.store.purge.cutoffs import PurgeCutoffs
    from afterword.store.revision_queries import RevisionHistory

SHORT_ID_LENGTH = 8


class QueryTimeout(Exception):
    """Raised when a block passes the deadline that `Tables.timeout` set."""


class Tables:
    """One accessor object for each group of tables, sharing a connection and its transaction."""

    def __init__(self, connection: apsw.Connection, device: str, cache: QueryCache) -> None:
        self._connection = connection
        self.device = device
        self.identity = IdentityHasher(connection)
        self.revision_log = RevisionLog(connection, device)
        self.aliases = Aliases(connection, self.identity)
        self.checkouts = Checkouts(connection, self.identity)
        self.origins = Origins(connection)
        self.projects = Projects(connection, self.revision_log, self.aliases, self.origins)
        self.resolver = ProjectResolver(self.projects, self.aliases, self.checkouts)
        self.cache = cache
        self.graph = Graph(connection)
        self.memories = Memories(connection, self.revision_log, self.identity, cache)
        self.tombstones = Tombstones(connection, self.identity)
        self.forks = Forks(connection, self.revision_log)
        self.memory_writer = MemoryWriter(
            connection, self.revision_log, self.graph, self.memories, self.tombstones
        )
        self.passages = Passages(connection, self.identity, self.graph, cache)
        self.published = Published(connection)
        self.publishing_ids = PublishingIds(connection)
        self.tencentdb_bindings = TencentDBBindings(connection)
        self.flags = Flags(connection, self.identity)
        self.rejections = Rejections(connection, self.identity)
        self.project_settings = ProjectSettings(connection)
        self.ledger = Ledger(connection, device)
        self.sessions = HistorySessions(connection)
        self.excerpts = Excerpts(connection, self.identity)
        self.distilled = DistillProgress(connection)
        self.reversal_links = ReversalLinks(connection)
        self.messages = Messages(
            connection, self.revision_log, self.ledger, self.sessions, self.excerpts
        )
        self.evidence = EvidenceStore(connection, self.ledger, self.identity)
        self.vault = VaultEntries(connection, self.revision_log, cache)
        self.clock = VerifiedClock(connection)
        self.session_state = SessionStateTable(connection)
        self.usage = UsageLog(connection, self.identity)
        self.sent = SentText(connection)

    @cached_property
    def blocklist(self) -> "Blocklist":
        from afterword.store.purge.blocklist import Blocklist  # A search stores no text.

        return Blocklist(self._connection, self.revision_log, self.vault, self.cache)

    @property
    def comparisons(self) -> "Comparisons":
        from afterword.store.comparisons import Comparisons  # Only a review needs it.

        return Comparisons(self._connection)

    @property
    def distill_queue(self) -> "DistillQueue":
        from afterword.store.distill_queue import DistillQueue  # A search takes no notes.

        return DistillQueue(self._connection)

    @property
    def distill_requests(self) -> "DistillRequests":
        from afterword.store.distill_requests import DistillRequests  # A search takes no notes.

        return DistillRequests(self._connection)

    @property
    def listings(self) -> "Listings":
        from afterword.store.listings import Listings  # A hook or a search never browses.

        return Listings(self._connection)

    @property
    def outbox(self) -> "Outbox":
        from afterword.store.outbox import Outbox  # A search sends no notification.

        return Outbox(self._connection)

    @property
    def revisions(self) -> "RevisionHistory":
        from afterword.store.revision_queries import (
            RevisionHistory,  # A search reads only the heads.
        )

        return RevisionHistory(self._connection)

    @property
    def files_read(self) -> "FilesRead":
        # Only a harvest needs it.
        from afterword.store.history.files_read import FilesRead

        return FilesRead(self._connection, self.identity)

    @property
    def capture_timelines(self) -> "CaptureTimelines":
        # A search captures nothing.
        from afterword.store.projects.capture_timeline import CaptureTimelines

        return CaptureTimelines(self._connection, self.project_settings)

    @property
    def purge_cutoffs(self) -> "PurgeCutoffs":
        # A search stores no message.
        from afterword.store.purge.cutoffs import PurgeCutoffs

        return PurgeCutoffs(self._connection, self.identity)

    @property
    def connection(self) -> apsw.Connection:
        """The raw connection, for the modules of `store` that work across all tables."""
        return self._connection

    @contextmanager
    def timeout(self, seconds: float | None) -> Iterator[None]:
        """Put a timeout on a block of reads. Raises OutOfTime."""
        deadline = time.monotonic() + (seconds or 0)

        def check_deadline() -> bool:
            if time.monotonic() > deadline:
                raise QueryTimeout
            return False

        self._connection.set_progress_handler(None if seconds is None else check_deadline, 100)
        try:
            yield
        finally:
            self._connection.set_progress_handler(None)

    def corpus(self, name: Corpus) -> Memories | Messages | Passages | Excerpts:
        if name == "excerpt":
            return self.excerpts
        if name == "message":
            return self.messages
        return self.memories if name == "memory" else self.passages

    def version(self, corpus: Corpus) -> Hashable:
        """Return a value that changes when a record of the corpus is added or changed."""
        queries = {
            "memory": "NULL",
            "message": "SELECT sum(size) FROM sessions",
            "passage": "SELECT max(doc) FROM passages",
            "excerpt": "SELECT sum(serial) FROM excerpt_groups",
        }
        return self.revision_log.version(), self._connection.execute(
            f"SELECT ({queries[corpus]})"
        ).get

    def generation(self) -> Hashable:
        """Return a value that changes when the library is replaced, restored or purged."""
        library = self.cache.get("library", None, lambda: self.identity.digest("library"))
        return self.cache.source, library, self._connection.execute("PRAGMA schema_version").get

    def invalidate_caches(self) -> None:
        """Invalidate every process's caches, after records have been changed in place."""
        version = self._connection.pragma("schema_version") + 1
        self._connection.pragma("schema_version", version)
        self.cache.set_schema_version(version)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Run the block in a savepoint, so that an error rolls back only its writes."""
        with self._connection:
            yield

    def ids_with_prefix(self, prefix: str) -> list[str]:
        """Return the ids of all records, of any project, that start with `prefix`."""
        rows = self._connection.execute(
            """SELECT id FROM memories WHERE id >= ?1 AND id < ?1 || '~'
               UNION ALL SELECT id FROM messages WHERE id >= ?1 AND id < ?1 || '~'
               UNION ALL SELECT id FROM excerpts WHERE id >= ?1 AND id < ?1 || '~'
               UNION ALL SELECT id FROM passages WHERE id >= ?1 AND id < ?1 || '~'""",
            (prefix,),
        )
        return [record_id for (record_id,) in rows]

    def short_id(self, record_id: str) -> str:
        """Return the id's shortest unique prefix of at least SHORT_ID_LENGTH characters."""
        length = SHORT_ID_LENGTH
        while set(self.ids_with_prefix(record_id[:length])) - {record_id}:
            length += 1
        return record_id[:length]

    def check_integrity(self) -> None:
        """Run SQLite's integrity check. Raises LibraryDamaged, except for FTS5 contents."""
        results = self._connection.execute("PRAGMA integrity_check(10)").fetchall()
        problems = (x for (x,) in results if x != "ok" and "fts5" not in str(x).lower())
        if problem := next(problems, None):
            raise LibraryDamaged(
                f"{self._connection.filename} is damaged ({problem}). {SALVAGE_REMEDY}"
            )
