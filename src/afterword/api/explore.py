"""What a person explores on the page: sessions, the graph, and prompts that they try."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from afterword.api.access import Facade
from afterword.api.pagination import ResultPage, paginate
from afterword.api.trial import Trial, try_prompt
from afterword.api.writer import Writer
from afterword.history.retention import find_session
from afterword.history.session_titles import session_title
from afterword.memory.read_transaction import ReadTransaction
from afterword.projects import manage
from afterword.recall.excerpts.verdict_filter import is_valid
from afterword.recall.graph import Entity, EntityGraph
from afterword.recall.graph import Neighbourhood as Neighbourhood
from afterword.recall.hits import build_hits
from afterword.recall.query import Query
from afterword.recall.rank_history import HistorySearch
from afterword.records import Excerpt, Gap, Hit, Message, PastSession, Record, now
from afterword.text.date_ranges import parse_date_range
from afterword.text.passages import best_passage
from afterword.text.secrets import redact

PAGE_SIZE = 30

_SNIPPET_TOKENS = 60
_SEARCHED_CHARACTERS = 20_000
_EPOCH = datetime.fromtimestamp(0, UTC)
_MAX_GRAPH_ENTITIES = 24
_MAX_SIMILAR_ENTITIES = 12
_MENTIONS_PER_PAGE = 20


@dataclass(frozen=True)
class SessionSummary:
    """A session on the timeline, with its title and its number of gaps."""

    session: PastSession
    title: str
    gaps: int


@dataclass(frozen=True)
class Pause:
    """A period in which capture was off. `ended` is None if it is still off."""

    started: datetime
    ended: datetime | None


@dataclass(frozen=True)
class TranscriptPage:
    """One page of a session's messages."""

    session: str
    title: str
    messages: ResultPage[Message]
    """With secrets redacted."""
    gaps: Sequence[Gap]


@dataclass(frozen=True)
class MessageMatch:
    """A message that a search found, cut to the passage that matches, with its session's title."""

    message: Message
    title: str


@dataclass(frozen=True)
class GraphPage:
    """A part of the graph, with a page of the records that name its centre."""

    centre: str | None
    drawn: Neighbourhood
    records: ResultPage[Hit]
    similar: Sequence[Entity]
    """The other entities whose names contain what was asked for."""


class Explore(Facade):
    """Views of history, for a person only. A page number past the end gives the last page."""

    def timeline(
        self, page: int = 1, until: str | None = None
    ) -> ResultPage[SessionSummary | Pause | Gap]:
        """Return a page of sessions, capture pauses and gaps outside any session, latest first.

        With `until`, it begins at that day.
        """
        end = _end_of(until)
        with self._workspace.read() as txn:
            tables, project = txn.tables, txn.view.project
            sessions = tables.cache.get(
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
            events = [x for x in events if not end or _start_of(x) < end]
            events.sort(key=_start_of, reverse=True)
            found = paginate(events, page, PAGE_SIZE)
            items = [
                _session_summary(txn, x, gaps) if isinstance(x, PastSession) else x
                for x in found.items
            ]
        return found.with_items(items)

    def transcript(self, session: str, page: int | None = None) -> TranscriptPage:
        """Return a page of a session's messages.

        `session` can also be a message's id. The default page is then the one with that message.
        """
        with self._workspace.read() as txn:
            tables, name = txn.tables, find_session(txn, session)
            docs = tables.listings.session_messages(txn.view.project, name)
            if page is None and (doc := tables.messages.doc_of(session)) in docs:
                page = docs.index(doc) // PAGE_SIZE + 1
            found = paginate(docs, page or 1, PAGE_SIZE)
            by_doc = tables.messages.by_docs(found.items)
            gaps = [gap for gap in _gaps(txn) if gap.session == name]
            title = session_title(tables, txn.view.project, name)
        messages = [replace(by_doc[doc], text=redact(by_doc[doc].text)) for doc in found.items]
        return TranscriptPage(name, title, found.with_items(messages), gaps)

    def search(self, words: str, until: str | None = None) -> list[MessageMatch]:
        """Return the messages that best match these words, up to the end of the day `until`."""
        end, query = _end_of(until), Query.of(words, None)
        with self._workspace.read() as txn:
            tables, view = txn.tables, txn.view
            within = tables.messages.docs_between(view, _EPOCH, end) if end else None
            found = HistorySearch(tables, view, query, within=within).ranked(2 * PAGE_SIZE)
            # The ranking also returns the messages around a match.
            records = [x.record for x in found if x.why.get("keyword", 0) > 0]
            messages = [x for x in records if isinstance(x, Message)]
            return [
                MessageMatch(
                    replace(x, text=_snippet(x.text, query)),
                    session_title(tables, view.project, x.session),
                )
                for x in messages[:PAGE_SIZE]
            ]

    def graph(self, entity: str | None = None, page: int = 1) -> GraphPage:
        """Return as much of the graph as can be drawn, around the best match for `entity`."""
        with self._workspace.read() as txn:
            tables, view = txn.tables, txn.whole_project
            walker = EntityGraph(tables, view)
            matches = walker.named_like(entity, _MAX_SIMILAR_ENTITIES) if entity else []
            centre = matches[0].name if matches else entity
            docs = walker.documents_mentioning(centre) if centre else []
            found = paginate(docs, page, _MENTIONS_PER_PAGE)
            records = [tables.corpus(x).by_docs([doc])[doc] for x, doc in found.items]
            return GraphPage(
                centre,
                walker.top_subgraph(centre, _MAX_GRAPH_ENTITIES),
                found.with_items(build_hits(tables, records, view)),
                matches[1:],
            )

    def try_prompt(self, prompt: str) -> Trial:
        """Return what a new session would be given for a prompt, and why the rest is left out."""
        with self._workspace.runtime.request():
            return try_prompt(self._workspace, prompt)

    def make_personal(self, id: str, project: str) -> Record:
        """Make a memory of the project with this full id apply to all projects."""
        theirs = Writer(manage.by_id(self._workspace, project))
        return theirs.update(id, personal=True).record

    def is_undecided(self, excerpt: Excerpt) -> bool:
        """Whether nobody has kept, corrected or removed the excerpt."""
        with self._workspace.read() as txn:
            return is_valid(txn.tables, txn.view, excerpt)


def _end_of(day: str | None) -> datetime | None:
    return parse_date_range(day, now().astimezone()).end if day else None


def _start_of(event: PastSession | Pause | Gap) -> datetime:
    return event.time if isinstance(event, Gap) else event.started


def _snippet(text: str, query: Query) -> str:
    """Return the part of a message that matches best, with secrets redacted."""
    clean = redact(text[:_SEARCHED_CHARACTERS])
    return best_passage(clean, query.terms, _SNIPPET_TOKENS) or clean


def _gaps(txn: ReadTransaction) -> list[Gap]:
    """Return this project's gaps, and those of unreadable session logs, which have no project."""
    return [x for x in txn.tables.evidence.gaps() if x.project in (None, txn.view.project)]


def _pauses(txn: ReadTransaction) -> list[Pause]:
    timeline, pauses = txn.tables.capture_timelines.of(txn.view.project), list[Pause]()
    for time, before, after in zip(
        timeline.changes, timeline.modes, timeline.modes[1:], strict=False
    ):
        moment = min(datetime.fromtimestamp(time, UTC), now())
        if after == "off" != before:
            pauses.append(Pause(moment, None))
        elif before == "off" != after:
            pauses[-1] = replace(pauses[-1], ended=moment)
    return pauses


def _session_summary(
    txn: ReadTransaction, session: PastSession, gaps: Sequence[Gap]
) -> SessionSummary:
    title = session_title(txn.tables, txn.view.project, session.id)
    return SessionSummary(session, title, sum(gap.session == session.id for gap in gaps))
