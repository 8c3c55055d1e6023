"""Paginated, read-only views of history: the timeline of sessions, transcripts and the graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from afterword.api.access import Facade
from afterword.api.pagination import ResultPage, paginate
from afterword.history.retention import find_session
from afterword.memory.read_transaction import ReadTransaction
from afterword.recall.graph import EntityGraph
from afterword.recall.graph import Neighbourhood as Neighbourhood
from afterword.recall.hits import build_hits
from afterword.records import Gap, Hit, Message, PastSession, now
from afterword.text.secrets import redact
from afterword.text.titles import truncate

PAGE_SIZE = 30

_OPENING_CHARACTERS = 140
_MAX_GRAPH_ENTITIES = 24
_MAX_MENTIONS = 10


@dataclass(frozen=True)
class SessionSummary:
    """A session on the timeline, with its opening text and its number of gaps."""

    session: PastSession
    opening: str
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
    messages: ResultPage[Message]
    """With secrets redacted."""
    gaps: Sequence[Gap]


class Explore(Facade):
    """Views of history, for a person only. A page number past the end gives the last page."""

    def timeline(self, page: int = 1) -> ResultPage[SessionSummary | Pause | Gap]:
        """Return a page of sessions, capture pauses and gaps outside any session, latest first."""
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
            events.sort(key=lambda x: x.time if isinstance(x, Gap) else x.started, reverse=True)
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
        messages = [replace(by_doc[doc], text=redact(by_doc[doc].text)) for doc in found.items]
        return TranscriptPage(name, found.with_items(messages), gaps)

    def graph(self, entity: str | None = None) -> tuple[Neighbourhood, list[Hit]]:
        """Return as much of the graph as can be drawn, and the latest records naming `entity`."""
        with self._workspace.read() as txn:
            tables, view = txn.tables, txn.whole_project
            walker = EntityGraph(tables, view)
            mentions = walker.records_mentioning(entity, _MAX_MENTIONS) if entity else []
            return walker.top_subgraph(entity, _MAX_GRAPH_ENTITIES), build_hits(
                tables, mentions, view
            )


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
    doc = txn.tables.listings.first_user_message(txn.view.project, session.id)
    text = txn.tables.messages.by_docs([doc])[doc].text if doc else ""
    # Truncate before redacting, but far enough out that no secret in the shown part is split.
    opening = truncate(redact(text[: _OPENING_CHARACTERS * 50]), _OPENING_CHARACTERS)
    return SessionSummary(session, opening, sum(gap.session == session.id for gap in gaps))
