"""Pages of the library for a person to look through."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from afterword.api.pagination import Page, paged
from afterword.history.retention import find_session
from afterword.memory import merge, review
from afterword.memory.read_transaction import Access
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
class Listed:
    hit: Hit
    children: int


@dataclass(frozen=True)
class Case:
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
class Sitting:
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

    def memories(self, selection: Selection, page: int = 1) -> Page[Listed]:
        with self._workspace.reading() as access:
            found = _selected(access, selection, page, PAGE_SIZE)
            ids = [memory.id for memory in found.items]
            children = access.tables.listings.count_children(access.whole_project, ids)
            listed = [Listed(_hit(access, x), children.get(x.id, 0)) for x in found.items]
        return found.holding(listed)

    def topics(self) -> dict[Topic, int]:
        """Those in use, and how many memories lie directly under each."""
        with self._workspace.reading() as access:
            counts = access.tables.listings.count_children(access.whole_project, [*TOPICS])
        return {topic: counts[name] for name, topic in TOPICS.items() if name in counts}

    def count_waiting(self) -> int:
        with self._workspace.reading() as access:
            return access.tables.memories.count_awaiting_review(access.whole_project)

    def queue(self, page: int = 1) -> Page[Case]:
        """Proposals, and then the best candidates."""
        with self._workspace.reading() as access:
            waiting = access.tables.memories.awaiting_review(access.whole_project)
            return _cases(access, paged(waiting, page, CASES_PER_PAGE))

    def notes(self, page: int = 1) -> Page[Case]:
        """What agents stored by themselves, and nobody has reviewed."""
        with self._workspace.reading() as access:
            unreviewed = Selection(trust=Trust.AGENT)
            return _cases(access, _selected(access, unreviewed, page, CASES_PER_PAGE))

    def case(self, id: str) -> Case:
        with self._workspace.reading() as access:
            return _case(access, review.reviewable(access, id))

    def merger(self, ids: Sequence[str]) -> tuple[list[Hit], str]:
        """Proposals or notes that can be approved as one, and the text to start from."""
        with self._workspace.reading() as access:
            originals = review.mergeable(access, ids)
            return [_hit(access, x) for x in originals], redact(merge.joined(originals))

    def timeline(self, page: int = 1) -> Page[Sitting | Pause | Gap]:
        """Sessions, the times when capture was off, and gaps outside any session. Latest first."""
        with self._workspace.reading() as access:
            tables, project = access.tables, access.view.project
            sessions = tables.memo.get(
                ("sessions", project),
                tables.version("message"),
                lambda: tables.sessions.listing(project),
            )
            gaps, names = _gaps(access), {each.id for each in sessions}
            events: list[PastSession | Pause | Gap] = [
                *sessions,
                *_pauses(access),
                *(x for x in gaps if x.session not in names),
            ]
            events.sort(key=lambda x: x.time if isinstance(x, Gap) else x.started, reverse=True)
            found = paged(events, page, PAGE_SIZE)
            items = [
                _sitting(access, x, gaps) if isinstance(x, PastSession) else x for x in found.items
            ]
        return found.holding(items)

    def transcript(self, session: str, page: int | None = None) -> Transcript:
        """`session` can also be a message's id, and the page is by default the one with that."""
        with self._workspace.reading() as access:
            tables, name = access.tables, find_session(access, session)
            docs = tables.listings.said_in(access.view.project, name)
            if page is None and (doc := tables.messages.doc_of(session)) in docs:
                page = docs.index(doc) // PAGE_SIZE + 1
            found = paged(docs, page or 1, PAGE_SIZE)
            by_doc = tables.messages.by_docs(found.items)
            gaps = [gap for gap in _gaps(access) if gap.session == name]
        said = [replace(by_doc[doc], text=redact(by_doc[doc].text)) for doc in found.items]
        return Transcript(name, found.holding(said), gaps)

    def graph(self, entity: str | None = None) -> tuple[Neighbourhood, list[Hit]]:
        """As much of the graph as can be drawn, and the latest records that name `entity`."""
        with self._workspace.reading() as access:
            tables, view = access.tables, access.whole_project
            walker = Walker(tables, view)
            naming = walker.records_naming(entity, _NAMING_RECORDS) if entity else []
            return walker.picture(entity, _DRAWN_ENTITIES), hits_of(tables, naming, view)


def _selected(access: Access, selection: Selection, page: int, size: int) -> Page[Memory]:
    tables, view = access.tables, access.whole_project
    # Only the latest list is kept, which is what turning its pages needs.
    version = (view, selection, tables.memories.version())
    rows = tables.memo.get("listing", version, lambda: tables.listings.memories(view, selection))
    found = paged(rows, page, size)
    ids = map(tables.listings.id_at, found.items)
    return found.holding([*filter(None, map(tables.memories.get, ids))])


def _hit(access: Access, record: Record) -> Hit:
    """One at a time, so that each has its files checked."""
    return hits_of(access.tables, [record], access.view)[0]


def _cases(access: Access, found: Page[Memory]) -> Page[Case]:
    return found.holding([_case(access, x) for x in found.items])


def _case(access: Access, waiting: Memory) -> Case:
    tables, proposal = access.tables, waiting.proposal
    target = tables.memories.get(proposal.target) if proposal else None
    proposed = {"scope" if x == "project" else x for x in proposal.fields} if proposal else ()
    named = (target and target.id, *waiting.replaces)
    evidence = access.evidence(waiting)[-_EVIDENCE_SHOWN:]
    around = tables.messages.around(evidence[0], 1) if evidence else []
    related = hits_of(tables, [x for x in review.rivals(access, waiting) if x.id not in named])
    rivals = [each for each in related if review.conflicts_with(waiting, each.text)]
    concerned = review.revisions_concerned(access, waiting)
    return Case(
        waiting,
        _hit(access, waiting),
        hits_of(tables, evidence),
        _hit(access, around[0]) if around and around[0].id != evidence[0].id else None,
        rivals,
        [each for each in related if each not in rivals],
        hits_of(tables, filter(None, map(tables.memories.get, waiting.replaces))),
        _hit(access, target) if target else None,
        [x for x in differences(target, waiting) if x.field in proposed] if target else [],
        review.consequences_of(access, waiting),
        " ".join(f"{id}:{revision}" for id, revision in concerned.items() if id != waiting.id),
    )


def _gaps(access: Access) -> list[Gap]:
    """Of a log that could not be read at all, nobody knows the project."""
    return [x for x in access.tables.exhibits.gaps() if x.project in (None, access.view.project)]


def _pauses(access: Access) -> list[Pause]:
    timeline, pauses = access.tables.switches.timeline(access.view.project), list[Pause]()
    for time, before, after in zip(
        timeline.changes, timeline.modes, timeline.modes[1:], strict=False
    ):
        moment = min(datetime.fromtimestamp(time, UTC), now())
        if after == "off" != before:
            pauses.append(Pause(moment, None))
        elif before == "off" != after:
            pauses[-1] = replace(pauses[-1], ended=moment)
    return pauses


def _sitting(access: Access, session: PastSession, gaps: Sequence[Gap]) -> Sitting:
    doc = access.tables.listings.opening_of(access.view.project, session.id)
    text = access.tables.messages.by_docs([doc])[doc].text if doc else ""
    # Cut first, and far enough out that no secret in the part that is shown is cut in two.
    opening = shortened(redact(text[: _OPENING_CHARACTERS * 50]), _OPENING_CHARACTERS)
    return Sitting(session, opening, sum(gap.session == session.id for gap in gaps))
