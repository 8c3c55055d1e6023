"""The API for keeping memories accurate: revisions, conflicts, staleness and contradictions."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from afterword.api.access import Facade, open_to_agents, person_only
from afterword.api.pagination import KEY_LENGTH, PagePosition, ResultPage, resume
from afterword.errors import LibraryError
from afterword.git.staleness import DriftCheck
from afterword.memory import conflicts, contradictions, review, revisions, stale_review, writes
from afterword.memory.conflicts import Conflict as Conflict
from afterword.memory.contradictions import Contradiction as Contradiction
from afterword.memory.edit import apply_fields
from afterword.memory.revisions import Difference as Difference
from afterword.memory.revisions import LogEntry as LogEntry
from afterword.memory.stale_review import StaleMemory as StaleMemory
from afterword.memory.supersede import describe_side_effects
from afterword.memory.validation import validate_fields
from afterword.records import Drift, Memory, Outcome
from afterword.store.review_queries import ReviewQueries
from afterword.store.revision_log import REVERT
from afterword.store.tables import Tables

_SAVE_WAIT_SECONDS = 0.1
_COMPARED_AT_ONCE = 20
_SCANNED_AT_ONCE = 2000
_LONG_STEP = 100
_WORTH_STORING = 500

Issue = Conflict | Contradiction | StaleMemory
"""An issue with stored memories that the person has to resolve."""


@dataclass(frozen=True)
class Doubts:
    """A page of the issues that have been found so far."""

    page: ResultPage[Issue]
    keys: Sequence[str]
    """Those of its items, for the next page's `PagePosition`."""
    unchecked: int
    """About how many memories the search has yet to check. Each call checks more."""


def memories_of(issue: Issue) -> list[Memory]:
    return [issue.older, issue.newer] if isinstance(issue, Contradiction) else [issue.memory]


def _key(issue: Issue) -> str:
    return type(issue).__name__[:4] + "".join(x.id[:KEY_LENGTH] for x in memories_of(issue))


class Truth(Facade):
    """Revisions, stale memories and contradictions."""

    @open_to_agents
    def log(self, id: str) -> list[LogEntry]:
        """Return a memory's revisions, oldest first, each with what it changed."""
        with self._workspace.read() as txn:
            return revisions.log(txn, id)

    @open_to_agents
    def revert(self, id: str, revision: int | str | None = None) -> Outcome:
        """Add a revision with an earlier one's content: by default, the last that differs."""
        with self._workspace.write(adds=True) as txn:
            memory, old = txn.find_active(id), revisions.find_revision(txn, id, revision)
            values = {name: getattr(old, name) for name in revisions.REVERTED_FIELDS}
            anchors, expires = values.pop("anchors"), values.pop("expires")
            # Validate again, since today's rules may detect a secret that older ones did not.
            reverted = apply_fields(txn, memory, validate_fields(values))
            # Restoring an expiry date that has passed would retire the memory.
            expires = memory.expires if old.is_expired else expires
            reverted = replace(reverted, anchors=anchors if memory.project else (), expires=expires)
            return writes.revise(txn, memory, reverted, REVERT)

    @person_only("see the review queue")
    def conflicts(self) -> list[Conflict]:
        """Return the sync conflicts: concurrent edits, parent cycles and orphans."""
        with self._workspace.read() as txn:
            return conflicts.list_conflicts(txn)

    @person_only("settle a conflict")
    def settle(self, id: str, *, keep: str | None = None) -> Memory:
        """Resolve a conflict with the revision `keep`, or by default with the current one."""
        with self._workspace.write() as txn:
            return conflicts.resolve(txn, id, keep)

    @person_only("see the review queue")
    def stale(self) -> list[StaleMemory]:
        """Return the memories whose files are deleted or substantially changed, newest first."""
        return self._stale(None)[0]

    @open_to_agents
    def drifts(self, memory: Memory) -> list[Drift]:
        """Return the memory's anchored files that are deleted or substantially changed."""
        with self._workspace.read() as txn:
            return list(DriftCheck(txn.view.worktree).of(memory.anchors))

    @person_only("accept a file's new state")
    def accept(self, id: str) -> Memory:
        """Confirm that a memory is still true of its files as they are now."""
        with self._workspace.write() as txn:
            return stale_review.accept(txn, id)

    @person_only("see the review queue")
    def contradictions(self) -> list[Contradiction]:
        """Return the unresolved pairs of live memories that seem contradictory, newest first."""
        return self._contradictions(None)[0]

    @person_only("see the review queue")
    def doubts(self, cursor: PagePosition, size: int, *, long_step: bool = False) -> Doubts:
        """Return a page of all three kinds of issue, after one more step of the search.

        A step takes a moment. A `long_step` is more efficient, and takes about a second.
        """
        scale = _LONG_STEP if long_step else 1
        contradicting, uncompared = self._contradictions(_COMPARED_AT_ONCE * scale)
        stale, unscanned = self._stale(_SCANNED_AT_ONCE * scale)
        issues: list[Issue] = [*self.conflicts(), *contradicting, *stale]
        page = resume(issues, cursor, size, _key)
        return Doubts(page, [*map(_key, page.items)], max(uncompared, unscanned))

    @person_only("settle a contradiction")
    def keep(self, id: str, *, over: str) -> Memory:
        """Confirm one memory, which supersedes the other."""
        with self._workspace.write() as txn:
            return contradictions.keep(txn, id, over)

    @person_only("settle a contradiction")
    def keep_both(self, id: str, other: str) -> tuple[Memory, Memory]:
        """Confirm that both are true. They are not listed again until either text changes."""
        with self._workspace.write() as txn:
            return contradictions.keep_both(txn, id, other)

    @person_only("see the review queue")
    def reload(self, issue: Issue) -> Issue | None:
        """Return an issue as it is now.

        Returns None if another verdict has resolved it, or retired or edited one of its memories.
        """
        originals = memories_of(issue)
        with self._workspace.read_unchecked() as txn:
            found = [txn.tables.memories.get(memory.id) for memory in originals]
            if isinstance(issue, Conflict):
                return conflicts.conflict_of(txn, found[0]) if found[0] else None
        unchanged = [
            x
            for x, original in zip(found, originals, strict=True)
            if x and x.is_active and x.text == original.text
        ]
        if len(unchanged) < len(originals):
            return None
        if isinstance(issue, StaleMemory):
            return replace(issue, memory=unchanged[0])
        older, newer = unchanged
        is_resolved = contradictions.is_resolved(older, newer)
        return None if is_resolved else replace(issue, older=older, newer=newer)

    def contradicts(self, proposal: Memory, text: str) -> bool:
        """Whether a proposal seems to contradict `text`."""
        return review.conflicts_with(proposal, text)

    def differences(self, before: Memory, after: Memory) -> list[Difference]:
        """Return the fields in which two revisions differ, formatted and redacted."""
        return list(revisions.differences(before, after))

    def side_effects(self, successor: Memory, replaced: Iterable[Memory]) -> list[str]:
        """Describe what else happens if `successor` replaces those, such as an inherited pin."""
        return describe_side_effects(successor, replaced)

    def _contradictions(self, limit: int | None) -> tuple[list[Contradiction], int]:
        """Compare at most `limit` more memories. Also returns how many are left."""
        with self._workspace.read() as txn:
            before = txn.tables.comparisons.get(project := txn.view.project)
            compared, left = contradictions.compare(txn, before, limit)
            found = contradictions.unresolved(txn, compared)
        is_stored = compared.docs <= before.docs or self._store_progress(
            lambda tables: tables.comparisons.put(project, compared)
        )
        return (found, left) if is_stored or not left else self._contradictions(None)

    def _stale(self, limit: int | None) -> tuple[list[StaleMemory], int]:
        """Scan at most `limit` more revisions for anchors. Also returns how many are left."""
        with self._workspace.read() as txn:
            queries = ReviewQueries(txn.tables.connection)
            unscanned = queries.unscanned(scan := queries.stored_scan())
            rows = min(unscanned, limit or unscanned)
            found = stale_review.find_stale(txn, scan := queries.continue_scan(scan, rows))
        is_stored = rows < _WORTH_STORING or self._store_progress(
            lambda tables: ReviewQueries(tables.connection).store_scan(scan)
        )
        return (found, unscanned - rows) if is_stored or rows == unscanned else self._stale(None)

    def _store_progress(self, store: Callable[[Tables], None]) -> bool:
        """Return whether it was stored. A busy or read-only library must not fail a search."""
        database = self._workspace.runtime.database
        with suppress(LibraryError):
            with database.busy_timeout(_SAVE_WAIT_SECONDS), database.write(durable=False) as tables:
                store(tables)
            return True
        return False
