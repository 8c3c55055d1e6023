"""Pages of the library for a person to look through."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from afterword.api.pagination import Page, paged
from afterword.history.retention import find_session
from afterword.memory import merge, review
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.revisions import Difference, differences
from afterword.memory.topics import TOPICS, Topic
from afterword.recall.graph import Neighbourhood, Walker
from afterword.recall.hits import hits_of
from afterword.records import Gap, Hit, Memory, Message, PastSession, Record, Trust, now
from afterword.runtime import Workspace, require_person
from afterword.store.listings import Selection
from afterword.text.display import shortened
from afterword.text.secrets import redact

PAGE_SIZE = 30
CASES_PER_PAGE = 10

_EVIDENCE_SHOWN = 3
_OPENING_CHARACTERS = 140
_DRAWN_ENTITIES = 24
_NAMING_RECORDS = 10


@dataclass(frozen=True)
class MemoryRow:
    hit: Hit
    children: int


@dataclass(frozen=True)
class ReviewItem:
    """Something that waits for a verdict, with all that it takes to give one."""

    memory: Memory
    hit: Hit
    evidence: Sequence[Hit]
    lead_in: Hit | None
    """What was said just before that, since "no, use the other one" means little alone."""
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
    """The other memories that a verdict goes by, as `ID:REVISION`, spaced."""


@dataclass(frozen=True)
class SessionSummary:
    session: PastSession
    opening: str
    gaps: int


@dataclass(frozen=True)
class Pause:
    """A time in which nothing was captured. `ended` is None if it still lasts."""

    started: datetime
    ended: datetime | None


@dataclass(frozen=True)
class Transcript:
    session: str
    messages: Page[Message]
    """With secrets redacted."""
    gaps: Sequence[Gap]


class Browse:
    """A page number past the end gives the last page."""

    def __init__(self, workspace: Workspace) -> None:
        require_person(workspace.caller, "browse the library")
        self._workspace = workspace

    def memories(self, selection: Selection, page: int = 1) -> Page[MemoryRow]:
        with self._workspace.read() as txn:
            found = _selected(txn, selection, page, PAGE_SIZE)
            ids = [memory.id for memory in found.items]
            children = txn.tables.listings.count_children(txn.whole_project, ids)
            listed = [MemoryRow(_hit(txn, x), children.get(x.id, 0)) for x in found.items]
        return found.holding(listed)

    def topics(self) -> dict[Topic, int]:
        """Those in use, and how many memories lie directly under each."""
        with self._workspace.read() as txn:
            counts = txn.tables.listings.count_children(txn.whole_project, [*TOPICS])
        return {topic: counts[name] for name, topic in TOPICS.items() if name in counts}

    def count_waiting(self) -> int:
        with self._workspace.read() as txn:
            return txn.tables.memories.count_awaiting_review(txn.whole_project)

    def queue(self, page: int = 1) -> Page[ReviewItem]:
        """Proposals, and then the best candidates."""
        with self._workspace.read() as txn:
            waiting = txn.tables.memories.awaiting_review(txn.whole_project)
            return _cases(txn, paged(waiting, page, CASES_PER_PAGE))

    def notes(self, page: int = 1) -> Page[ReviewItem]:
        """What agents stored by themselves, and nobody has reviewed."""
        with self._workspace.read() as txn:
            unreviewed = Selection(trust=Trust.AGENT)
            return _cases(txn, _selected(txn, unreviewed, page, CASES_PER_PAGE))

    def case(self, id: str) -> ReviewItem:
        with self._workspace.read() as txn:
            return _case(txn, review.reviewable(txn, id))

    def merger(self, ids: Sequence[str]) -> tuple[list[Hit], str]:
        """Proposals or notes that can be approved as one, and the text to start from."""
        with self._workspace.read() as txn:
            originals = review.mergeable(txn, ids)
            return [_hit(txn, x) for x in originals], redact(merge.joined(originals))

    def timeline(self, page: int = 1) -> Page[SessionSummary | Pause | Gap]:
        """Sessions, the times when capture was off, and gaps outside any session. Latest first."""
        with self._workspace.read() as txn:
            tables, project = txn.tables, txn.view.project
            sessions = tables.memo.get(
                ("sessions", project),
                tables.version("message"),
                lambda: tables.sessions.listing(project),
            )
            gaps, names = _gaps(txn), {each.id for each in sessions}
            events: list[PastSession | Pause | Gap] = [
                *sessions,
                *_pauses(txn),
                *(x for x in gaps if x.session not in names),
            ]
            events.sort(key=lambda x: x.time if isinstance(x, Gap) else x.started, reverse=True)
            found = paged(events, page, PAGE_SIZE)
            items = [
                _sitting(txn, x, gaps) if isinstance(x, PastSession) else x for x in found.items
            ]
        return found.holding(items)

    def transcript(self, session: str, page: int | None = None) -> Transcript:
        """`session` can also be a message's id, and the page is by default the one with that."""
        with self._workspace.read() as txn:
            tables, name = txn.tables, find_session(txn, session)
            docs = tables.listings.said_in(txn.view.project, name)
            if page is None and (doc := tables.messages.doc_of(session)) in docs:
                page = docs.index(doc) // PAGE_SIZE + 1
            found = paged(docs, page or 1, PAGE_SIZE)
            by_doc = tables.messages.by_docs(found.items)
            gaps = [gap for gap in _gaps(txn) if gap.session == name]
        said = [replace(by_doc[doc], text=redact(by_doc[doc].text)) for doc in found.items]
        return Transcript(name, found.holding(said), gaps)

    def graph(self, entity: str | None = None) -> tuple[Neighbourhood, list[Hit]]:
        """As much of the graph as can be drawn, and the latest records that name `entity`."""
        with self._workspace.read() as txn:
            tables, view = txn.tables, txn.whole_project
            walker = Walker(tables, view)
            naming = walker.records_naming(entity, _NAMING_RECORDS) if entity else []
            return walker.picture(entity, _DRAWN_ENTITIES), hits_of(tables, naming, view)


def _selected(txn: ReadTransaction, selection: Selection, page: int, size: int) -> Page[Memory]:
    tables, view = txn.tables, txn.whole_project
    # Only the latest list is kept, which is what turning its pages needs.
    version = (view, selection, tables.memories.version())
    rows = tables.memo.get("listing", version, lambda: tables.listings.memories(view, selection))
    found = paged(rows, page, size)
    ids = map(tables.listings.id_at, found.items)
    return found.holding([*filter(None, map(tables.memories.get, ids))])


def _hit(txn: ReadTransaction, record: Record) -> Hit:
    """One at a time, so that each has its files checked."""
    return hits_of(txn.tables, [record], txn.view)[0]


def _cases(txn: ReadTransaction, found: Page[Memory]) -> Page[ReviewItem]:
    return found.holding([_case(txn, x) for x in found.items])


def _case(txn: ReadTransaction, waiting: Memory) -> ReviewItem:
    tables, proposal = txn.tables, waiting.proposal
    target = tables.memories.get(proposal.target) if proposal else None
    proposed = {"scope" if x == "project" else x for x in proposal.fields} if proposal else ()
    named = (target and target.id, *waiting.replaces)
    evidence = txn.evidence(waiting)[-_EVIDENCE_SHOWN:]
    around = tables.messages.around(evidence[0], 1) if evidence else []
    related = hits_of(tables, [x for x in review.rivals(txn, waiting) if x.id not in named])
    rivals = [each for each in related if review.conflicts_with(waiting, each.text)]
    concerned = review.revisions_concerned(txn, waiting)
    return ReviewItem(
        waiting,
        _hit(txn, waiting),
        hits_of(tables, evidence),
        _hit(txn, around[0]) if around and around[0].id != evidence[0].id else None,
        rivals,
        [each for each in related if each not in rivals],
        hits_of(tables, filter(None, map(tables.memories.get, waiting.replaces))),
        _hit(txn, target) if target else None,
        [x for x in differences(target, waiting) if x.field in proposed] if target else [],
        review.consequences_of(txn, waiting),
        " ".join(f"{id}:{revision}" for id, revision in concerned.items() if id != waiting.id),
    )


def _gaps(txn: ReadTransaction) -> list[Gap]:
    """Of a log that could not be read at all, nobody knows the project."""
    return [x for x in txn.tables.exhibits.gaps() if x.project in (None, txn.view.project)]


def _pauses(txn: ReadTransaction) -> list[Pause]:
    timeline, pauses = txn.tables.switches.timeline(txn.view.project), list[Pause]()
    for time, before, after in zip(
        timeline.changes, timeline.modes, timeline.modes[1:], strict=False
    ):
        moment = min(datetime.fromtimestamp(time, UTC), now())
        if after == "off" != before:
            pauses.append(Pause(moment, None))
        elif before == "off" != after:
            pauses[-1] = replace(pauses[-1], ended=moment)
    return pauses


def _sitting(txn: ReadTransaction, session: PastSession, gaps: Sequence[Gap]) -> SessionSummary:
    doc = txn.tables.listings.opening_of(txn.view.project, session.id)
    text = txn.tables.messages.by_docs([doc])[doc].text if doc else ""
    # Cut first, and far enough out that no secret in the part that is shown is cut in two.
    opening = shortened(redact(text[: _OPENING_CHARACTERS * 50]), _OPENING_CHARACTERS)
    return SessionSummary(session, opening, sum(gap.session == session.id for gap in gaps))
