"""What recall knows of a project without any curation, by category."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from heapq import merge
from itertools import chain, islice

from afterword.errors import InvalidInput
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.validation import parse_choice
from afterword.recall import sections
from afterword.recall.distilled_notes import is_standing, standing_notes
from afterword.recall.excerpts.verdict_filter import contradicts
from afterword.recall.hits import build_hits
from afterword.recall.sections import RecallRequest
from afterword.recall.sources.portable_selection import is_published_duplicate, team_rules
from afterword.recall.token_budget import Budget
from afterword.records import Excerpt, ExcerptKind, Hit, Kind, Memory, Record, Role, record_time
from afterword.runtime.workspace import Workspace
from afterword.settings import Settings
from afterword.text.discourse import Marker, has_marker
from afterword.text.sentences import is_question
from afterword.text.similarity import is_near_duplicate

MAX_LIMIT = 200
MAY_BE_OUTDATED = "may be outdated"
"""The mark of an instruction that recall gives together with a later round that may amend it."""

_MAX_EVIDENCE = 2
# Each excerpt costs a search for its reversal, so only this many are tried for each one wanted.
_CANDIDATES_PER_ITEM = 4
_SCANNED_ROUNDS = 400
_ROUNDS = (ExcerptKind.DISCUSSION, ExcerptKind.EXCHANGE)


class Category(StrEnum):
    """A category of knowledge. The members are in the order in which to show them."""

    INSTRUCTIONS = "instructions"
    DECISIONS = "decisions"
    FIXES = "fixes"
    PROGRESS = "progress"
    """Where work stopped."""
    FACTS = "facts"


@dataclass(frozen=True)
class KnownItem:
    """A memory, a memory of the team's or an excerpt, with the messages that it came from."""

    hit: Hit
    evidence: Sequence[Hit]


@dataclass(frozen=True)
class KnownGroup:
    """The first items of one category."""

    category: Category
    items: Sequence[KnownItem]
    has_more: bool


@dataclass(frozen=True)
class Knowledge:
    """The categories that have any item, in the order of `Category`."""

    groups: Sequence[KnownGroup]
    is_recalled: bool
    """False if automatic recall is off here, so that only a search finds these."""
    is_strict: bool = False
    """Whether only what the person has kept is recalled here."""


def summarize(workspace: Workspace, limit: int, category: str | None = None) -> Knowledge:
    """Collect up to `limit` items of each category, or of the one that is named."""
    only = parse_choice(Category, "category", category) if category else None
    if not 1 <= limit <= MAX_LIMIT:
        raise InvalidInput(f"limit must be from 1 to {MAX_LIMIT}, not {limit}.")
    with workspace.read() as txn:
        request = RecallRequest(
            txn.tables, txn.view, txn.settings, {}, Budget(), workspace.runtime.embedder
        )
        collector = _Collector(txn, request, limit + 1)
        groups = [collector.group(x, limit) for x in Category if only in (None, x)]
        return Knowledge([x for x in groups if x.items], txn.settings.recalls, txn.view.strict)


class _Collector:
    """Yields each category's records lazily, since checking an excerpt is slow."""

    def __init__(self, txn: ReadTransaction, request: RecallRequest, wanted: int) -> None:
        self._txn = txn
        self._request = request
        self._pool = wanted * _CANDIDATES_PER_ITEM
        self._quoted: set[str] = set()
        """The messages that the items so far came from."""
        self._doubtful: set[str] = set()

    def group(self, category: Category, limit: int) -> KnownGroup:
        sources: dict[Category, Callable[[], Iterable[Record]]] = {
            Category.INSTRUCTIONS: self._instructions,
            Category.DECISIONS: self._decisions,
            Category.FIXES: self._fixes,
            Category.PROGRESS: self._progress,
            Category.FACTS: lambda: self._memories(Kind.FACT, Kind.PROCEDURE),
        }
        records = list(islice(_distinct(sources[category]()), limit + 1))
        return KnownGroup(category, [*map(self._item, records[:limit])], len(records) > limit)

    def _instructions(self) -> Iterator[Record]:
        tables, view = self._txn.tables, self._txn.view
        yield from sorted(tables.memories.pins_and_rules(view), key=record_time, reverse=True)
        yield from team_rules(tables, view)
        notes = [x for x in standing_notes(tables, view) if not x.pinned]
        said = self._standing(tables.excerpts.instructions(view, self._pool))
        others = self._memories(Kind.PREFERENCE, Kind.RULE)
        yield from _latest_first(sorted(notes, key=record_time, reverse=True), others, said)

    def _decisions(self) -> Iterator[Record]:
        tables, view = self._txn.tables, self._txn.view
        yield from self._memories(Kind.DECISION, Kind.ARCHITECTURE)
        # Most rounds only report on work, so a decision needs the person's words of choosing.
        yield from self._standing(
            {
                doc: excerpt
                for kind in _ROUNDS
                for doc, excerpt in tables.excerpts.latest(view, kind, _SCANNED_ROUNDS).items()
                if any(has_marker(Marker.DECISION, x) for x in excerpt.texts(Role.PERSON))
            }
        )
        yield from self._latest_excerpts(ExcerptKind.COMMIT)

    def _fixes(self) -> Iterator[Record]:
        return chain(self._memories(Kind.FAILURE), self._latest_excerpts(ExcerptKind.FIX))

    def _progress(self) -> Iterator[Record]:
        """Yield what the brief has, but for the failures, which are among the fixes."""
        settings = replace(self._txn.settings, brief_bytes=Settings().brief_bytes * MAX_LIMIT)
        for hit in sections.brief(replace(self._request, settings=settings)):
            record = self._txn.get(hit.id)
            if isinstance(record, Excerpt):
                yield replace(record, parts=hit.parts or record.parts)
            elif record and hit.kind != Kind.FAILURE and "pinned" not in hit.marks:
                yield record

    def _memories(self, *kinds: Kind) -> Iterator[Record]:
        """Return the library's and the team's memories that do not come in every session."""
        tables, view = self._txn.tables, self._txn.view
        own = [x for kind in kinds for x in tables.memories.latest(view, kind, self._pool)]
        own += (
            x
            for kind in kinds
            for x in tables.memories.latest(view, kind, self._pool, distilled=True)
        )
        docs = [doc for kind in kinds for doc in tables.published.docs(view, kind=kind)]
        theirs = tables.passages.by_docs(docs).values() if docs else ()
        found: list[Record] = [
            x for x in own if not (x.pinned or (is_standing(x) and x.is_distilled))
        ]
        found += (x for x in theirs if not is_published_duplicate(tables, view, x))
        return iter(sorted(found, key=record_time, reverse=True))

    def _latest_excerpts(self, kind: ExcerptKind) -> Iterator[Excerpt]:
        yield from self._standing(
            self._txn.tables.excerpts.latest(self._txn.view, kind, self._pool)
        )

    def _standing(self, found: dict[int, Excerpt]) -> Iterator[Excerpt]:
        """Yield those that may be shown and that nothing later reverses, the latest first."""
        if self._txn.view.strict:
            return
        latest = sorted(found.items(), key=lambda x: (x[1].time, x[1].prior), reverse=True)
        for doc, excerpt in latest[: self._pool]:
            # A long reply has an excerpt for each passage, and its prompt may be an instruction.
            if excerpt.kind in _ROUNDS and self._quoted.intersection(excerpt.evidence):
                continue
            found_chain = (x.record for x in self._request.excerpts.best_of([(doc, excerpt)]))
            shown = [x for x in found_chain if isinstance(x, Excerpt)]
            if shown and not any(_is_reversed_by(excerpt, later) for later in shown[:-1]):
                self._quoted.update(excerpt.evidence)
                if shown[:-1]:
                    self._doubtful.add(excerpt.id)
                yield shown[-1]

    def _item(self, record: Record) -> KnownItem:
        txn = self._txn
        messages = txn.evidence(record) if isinstance(record, Memory | Excerpt) else ()
        [hit] = build_hits(txn.tables, [record], txn.view)
        if hit.id in self._doubtful:
            hit = replace(hit, marks=(*hit.marks, MAY_BE_OUTDATED))
        return KnownItem(hit, build_hits(txn.tables, messages[:_MAX_EVIDENCE]))


def _is_reversed_by(excerpt: Excerpt, later: Excerpt) -> bool:
    """Whether to take a suspected reversal for true.

    Many are only guesses, and an instruction that every session gets must not be hidden by one.
    """
    if excerpt.kind is not ExcerptKind.INSTRUCTION or later.kind is ExcerptKind.INSTRUCTION:
        return True
    said = " ".join(later.texts(Role.PERSON, Role.MESSAGE))
    is_change = has_marker(Marker.CHANGE, said) or has_marker(Marker.CORRECTION, said)
    return (is_change and not is_question(said)) or contradicts(later, excerpt.text)


def _latest_first(*sources: Iterable[Record]) -> Iterator[Record]:
    return merge(*sources, key=record_time, reverse=True)


def _distinct(records: Iterable[Record]) -> Iterator[Record]:
    """Leave out a record that came before, and an excerpt that repeats one."""
    seen: list[Record] = []
    for record in records:
        is_excerpt = isinstance(record, Excerpt)
        if not any(
            x.id == record.id or (is_excerpt and is_near_duplicate(record.text, x.text))
            for x in seen
        ):
            seen.append(record)
            yield record
