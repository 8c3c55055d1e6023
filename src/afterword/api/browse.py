"""Paginated, read-only views of the library for the web page and the settings panel."""

from collections.abc import Sequence
from dataclasses import dataclass

from afterword.api.access import Facade
from afterword.api.pagination import KEY_LENGTH, PagePosition, ResultPage, paginate, resume
from afterword.api.status import Status, report
from afterword.memory import merge, published_edits, review
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.revisions import Difference, differences
from afterword.memory.topics import TOPICS, Topic
from afterword.memory.validation import parse_choice
from afterword.recall.hits import build_hits
from afterword.records import (
    Hit,
    Kind,
    Memory,
    Record,
    Scope,
    Trust,
)
from afterword.store.listings import TREE_ROOT as TREE_ROOT
from afterword.store.listings import MemoryCategory
from afterword.store.listings import MemoryFilter as MemoryFilter
from afterword.store.review_queries import ReviewQueries
from afterword.text.secrets import redact

PAGE_SIZE = 30
REVIEW_PAGE_SIZE = 10
NOTES = MemoryFilter(trust=Trust.AGENT)

_MAX_EVIDENCE = 3
_SCAN_SECONDS = 0.05


@dataclass(frozen=True)
class MemoryRow:
    """A memory in a listing, with its number of children."""

    hit: Hit
    children: int


@dataclass(frozen=True)
class ReviewItem:
    """A proposal or note that waits for a verdict, with the context needed to give one."""

    memory: Memory
    hit: Hit
    evidence: Sequence[Hit]
    lead_in: Hit | None
    """The message before the evidence, since "no, use the other one" means little alone."""
    rivals: Sequence[Hit]
    """The live memories that it seems to contradict."""
    similar: Sequence[Hit]
    replaces: Sequence[Hit]
    target: Hit | None
    """The memory that a proposal is about."""
    changes: Sequence[Difference]
    """What approving would alter in `target`."""
    consequences: Sequence[str]
    beside: str
    """The other memories that a verdict depends on, as space-separated `ID:REVISION`."""


def parse_filter(
    *, words: str, retired: bool, kind: str, trust: str, scope: str, only: str
) -> MemoryFilter:
    """Build a filter from a form's values, in which empty means any. Raises InvalidInput."""
    return MemoryFilter(
        words=words,
        retired=retired,
        kind=parse_choice(Kind, "kind", kind) if kind else None,
        trust=parse_choice(Trust, "trust", trust) if trust else None,
        scope=parse_choice(Scope, "scope", scope) if scope else None,
        only=parse_choice(MemoryCategory, "only", only) if only else None,
    )


class Browse(Facade):
    """Paginated views, for a person only. A page number past the end gives the last page."""

    def memories(self, selection: MemoryFilter, page: int = 1) -> ResultPage[MemoryRow]:
        with self._workspace.read() as txn:
            found = _load(txn, paginate(_rows(txn, selection), page, PAGE_SIZE))
            ids = [memory.id for memory in found.items]
            children = txn.tables.listings.count_children(txn.whole_project, ids)
            rows = [MemoryRow(_hit(txn, x), children.get(x.id, 0)) for x in found.items]
        return found.with_items(rows)

    def topics(self) -> dict[Topic, int]:
        """Return the topics in use, with the number of memories directly under each."""
        with self._workspace.read() as txn:
            counts = txn.tables.listings.count_children(txn.whole_project, [*TOPICS])
        return {topic: counts[name] for name, topic in TOPICS.items() if name in counts}

    def status(self) -> Status:
        """Like `Library.status`, but quick: it checks few of the file's pages, and no vectors."""
        return report(self._workspace, _SCAN_SECONDS, counts_backlog=False)

    def count(self, selection: MemoryFilter) -> int:
        with self._workspace.read() as txn:
            return len(_rows(txn, selection))

    def count_notes(self) -> int:
        with self._workspace.read() as txn:
            return txn.cached("notes", ReviewQueries(txn.tables.connection).count_notes)

    def count_waiting(self) -> int:
        with self._workspace.read() as txn:
            return review.count_waiting(txn)

    def queue(self, page: int | PagePosition = 1) -> ResultPage[ReviewItem]:
        """Return a page of the review queue: proposals, and then the candidates, best first."""
        with self._workspace.read() as txn:
            pending = txn.tables.memories.awaiting_review(txn.whole_project, None)
            found = (
                resume(pending, page, REVIEW_PAGE_SIZE, lambda x: x.id[:KEY_LENGTH])
                if isinstance(page, PagePosition)
                else paginate(pending, page, REVIEW_PAGE_SIZE)
            )
            return _review_items(txn, found)

    def notes(self, cursor: PagePosition) -> ResultPage[ReviewItem]:
        """Return a page of the agents' unreviewed notes."""
        with self._workspace.read() as txn:
            rows, id_at = _rows(txn, NOTES), txn.tables.listings.id_at
            found = resume(rows, cursor, REVIEW_PAGE_SIZE, lambda x: id_at(x)[:KEY_LENGTH])
            return _review_items(txn, _load(txn, found))

    def review_item(self, id: str) -> ReviewItem:
        with self._workspace.read() as txn:
            return _review_item(txn, review.find_reviewable(txn, id))

    def merge_preview(self, ids: Sequence[str]) -> tuple[list[Hit], str]:
        """Return the proposals or notes to approve as one, and their joined text as a draft."""
        with self._workspace.read() as txn:
            originals = review.find_mergeable(txn, ids)
            return [_hit(txn, x) for x in originals], redact(merge.join_texts(originals))


def _rows(txn: ReadTransaction, selection: MemoryFilter) -> list[int]:
    tables, view = txn.tables, txn.whole_project
    # Only the latest listing is cached, which is enough for paging through it.
    version = (view, selection, tables.memories.version())
    return tables.cache.get("listing", version, lambda: tables.listings.memories(view, selection))


def _load(txn: ReadTransaction, rows: ResultPage[int]) -> ResultPage[Memory]:
    ids = map(txn.tables.listings.id_at, rows.items)
    return rows.with_items([*filter(None, map(txn.tables.memories.get, ids))])


def _hit(txn: ReadTransaction, record: Record) -> Hit:
    """Convert one record to a hit. One at a time, so that each has its anchors checked."""
    return build_hits(txn.tables, [record], txn.view)[0]


def _review_items(txn: ReadTransaction, found: ResultPage[Memory]) -> ResultPage[ReviewItem]:
    return found.with_items([_review_item(txn, x) for x in found.items])


def _review_item(txn: ReadTransaction, pending: Memory) -> ReviewItem:
    tables, proposal = txn.tables, pending.proposal
    target = txn.get(proposal.target) if proposal else None
    before = published_edits.before_proposal(pending, target)
    proposed = {"scope" if x == "project" else x for x in proposal.fields} if proposal else ()
    named = (target and target.id, *pending.replaces)
    evidence = txn.evidence(pending)[-_MAX_EVIDENCE:]
    around = tables.messages.around(evidence[0], 1) if evidence else []
    related = build_hits(
        tables, [x for x in review.related_memories(txn, pending) if x.id not in named]
    )
    contradicted = [each for each in related if review.conflicts_with(pending, each.text)]
    concerned = review.affected_revisions(txn, pending)
    return ReviewItem(
        pending,
        _hit(txn, pending),
        build_hits(tables, evidence),
        _hit(txn, around[0]) if around and around[0].id != evidence[0].id else None,
        contradicted,
        [each for each in related if each not in contradicted],
        build_hits(tables, filter(None, map(tables.memories.get, pending.replaces))),
        _hit(txn, target) if target else None,
        [x for x in differences(before, pending) if x.field in proposed] if before else [],
        review.approval_side_effects(txn, pending),
        " ".join(f"{id}:{revision}" for id, revision in concerned.items() if id != pending.id),
    )
