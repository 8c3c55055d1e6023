"""Records how sessions use memory, for `afterword audit`. Hosts write the events after replying."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from afterword.agent.inputs import Session
from afterword.agent.sent_segments import Sent, is_purged, segments_of
from afterword.errors import AfterwordError
from afterword.memory.private_saves import markers_after_stop
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.register_checkout import register
from afterword.recall.render import TITLE_ONLY
from afterword.records import Author, Caller, Context, ExcerptKind, Hit
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.tables import Tables
from afterword.store.usage import RecordTouch, UsageEvent, UsageKind
from afterword.text.caches import put_bounded
from afterword.text.escaping import replace_invalid_characters
from afterword.text.prompt_directives import is_private
from afterword.text.token_estimate import estimate_tokens

if TYPE_CHECKING:
    from afterword.agent.injection import Injection
    from afterword.agent.tools.base import ToolResult

HitSources = dict[str, tuple[str, ...]]
"""The retrievers or section that produced each record, by record id."""

LOCK_TIMEOUT_SECONDS = 0.05
"""The lock timeout for writing usage events from a process that somebody is waiting for."""

# The score components that are retrievers. The others only rerank what these have found.
_RETRIEVERS = ("keyword", "trigger", "meaning", "time", "graph", "remote", "context")
_MAX_BUFFERED = 1000
_EXCERPT_KINDS = frozenset(ExcerptKind)


class BufferedUsage(NamedTuple):
    """A usage event that has not been written yet."""

    session: Session
    use: UsageEvent
    prompt: str = ""
    identity: tuple[str, ...] = ()
    """The key that will identify the prompt in history, if the host provides one."""
    sent: Sent | None = None


class UsageRecorder:
    """Buffers one host's usage events in memory until they are written.

    A subagent's events go under the person's session. Most triggers find nothing, so they are only
    counted, and the counts are written with the session's next event or at the end of its turn.
    """

    def __init__(self, host: str) -> None:
        self._host = host
        self._buffer: deque[BufferedUsage] = deque(maxlen=_MAX_BUFFERED)
        self._counts: dict[str, tuple[Session, Counter[str]]] = {}
        self._in_private_turn: dict[str, bool] = {}

    def fired(self, injection: "Injection") -> None:
        """Count the triggers that ran for an injection, whether or not it will be delivered."""
        for trigger, _ in injection.fired:
            self._count(injection.session, trigger)

    def turn_ended(self, session: Session) -> None:
        if _name_of(session) in self._counts:
            self._append("counts", session, [])

    def prompted(
        self, session: Session, context: Context, prompt: str = "", identity: tuple[str, ...] = ()
    ) -> None:
        if context.status in ("found", "no match"):
            self._count(session, "prompt")
        put_bounded(self._in_private_turn, _name_of(session), is_private(prompt), _MAX_BUFFERED)
        retrieved = context.retrieved or {}
        touches = [
            RecordTouch(record, "retrieved", _retrievers(score_parts))
            for record, score_parts in retrieved.items()
        ]
        use = self._use("prompt", session, touches)._replace(searched=context.retrieved is not None)
        self._buffer.append(
            BufferedUsage(session, use, "" if is_private(prompt) else prompt, identity)
        )

    def delivered(self, injection: "Injection") -> None:
        touches = [
            RecordTouch(
                hit.id,
                "injected",
                injection.sources[hit.id],
                TITLE_ONLY if hit.is_title_only else "",
                injection.triggers.get(hit.id),
            )
            for hit in injection.hits
        ]
        if text := injection.text:
            sent = Sent(text, injection.triggers, _excerpt_ids(injection.hits))
            self._append("delivery", injection.session, touches, text, sent)

    def failed(self, session: Session, notice: str, prompt: str = "") -> None:
        """Record that the host got `notice` in place of recall. Pass a prompt's event its text."""
        last = self._buffer[-1] if self._buffer else None
        if prompt and not (last and last.session == session and last.use.kind == "prompt"):
            self.prompted(session, Context("skipped"), prompt)
        self._append("failure", session, [], sent=Sent(notice))

    def asked(self, session: Session, prohibition: Hit) -> None:
        """Record that the person was asked about a command that they had forbidden."""
        self._append("question", session, [RecordTouch(prohibition.id, "asked")])

    def answered(self, session: Session, result: "ToolResult") -> None:
        """Record the result of a tool call."""
        if result.found is not None:
            touches = [RecordTouch(x.id, "retrieved", _retrievers(x.why)) for x in result.found]
            sent = Sent(result.text, excerpts=_excerpt_ids(result.found))
            self._append("search", session, touches, result.text, sent)
            return
        touches = [RecordTouch(result.opened, "opened")] if result.opened else []
        touches += [RecordTouch(short_id, "listed") for short_id in result.listed]
        # A result that names no record could not be erased with what it quotes.
        about = Sent(result.text, is_about_records=True) if touches else None
        self._append("show" if result.opened else "tool", session, touches, result.text, about)

    def replied(self, session: Session, reply: str) -> None:
        """Record the memories that the assistant's reply cites."""
        from afterword.text.citations import parse_citations

        if claims := parse_citations(reply):
            self._append(
                "reply", session, [RecordTouch(x, "claimed", (), y) for x, y in claims.items()]
            )

    def take(self) -> list[BufferedUsage]:
        """Remove and return the buffered events."""
        entries = list(self._buffer)
        self._buffer.clear()
        return entries

    def take_all(self) -> list[BufferedUsage]:
        """Like `take`, with the counts of turns that have not ended. For a process that exits."""
        for session, _ in list(self._counts.values()):
            self.turn_ended(session)
        return self.take()

    def flush(self, runtime: Runtime) -> None:
        """Write the buffered events, or drop them on failure. For one-shot processes."""
        if entries := self.take_all():
            with suppress(AfterwordError), runtime.database.busy_timeout(LOCK_TIMEOUT_SECONDS):
                write(runtime, entries)

    def _count(self, session: Session, trigger: str) -> None:
        name = _name_of(session)
        if name not in self._counts:
            put_bounded(self._counts, name, (session, Counter()), _MAX_BUFFERED)
        self._counts[name][1][trigger] += 1

    def _append(
        self,
        kind: UsageKind,
        session: Session,
        touches: list[RecordTouch],
        text: str = "",
        sent: Sent | None = None,
    ) -> None:
        sent = None if self._in_private_turn.get(_name_of(session)) else sent
        use = self._use(kind, session, touches, text)
        self._buffer.append(BufferedUsage(session, use, sent=sent))

    def _use(
        self, kind: UsageKind, session: Session, touches: list[RecordTouch], text: str = ""
    ) -> UsageEvent:
        name, tokens = _name_of(session), estimate_tokens(text)
        _, fired = self._counts.pop(name, (session, None))
        return UsageEvent(kind, name, self._host, time.time(), touches, tokens, fired=fired)


def hit_sources(context: Context) -> HitSources:
    retrieved, sections = context.retrieved or {}, context.sections
    return {
        x.id: _retrievers(retrieved[x.id]) if x.id in retrieved else (sections[x.id],)
        for x in context.hits
    }


def write(runtime: Runtime, entries: Iterable[BufferedUsage]) -> None:
    """Write usage events. It never creates the library. Raises AfterwordError."""
    if not runtime.database.exists():
        return
    by_session: dict[Session, list[BufferedUsage]] = {}
    for entry in entries:
        by_session.setdefault(entry.session, []).append(entry)
    for session, session_entries in by_session.items():
        workspace = _workspace(runtime, session)
        settings, location = workspace.settings(), workspace.locate(runtime.layers())
        if settings.mode != "on":
            continue
        if not settings.captures:
            session_entries = [entry._replace(prompt="") for entry in session_entries]
        if any(entry.sent for entry in session_entries) and _is_private_turn(runtime, session):
            session_entries = [entry._replace(sent=None) for entry in session_entries]
        with runtime.database.write() as tables:
            if any(entry.prompt for entry in session_entries):
                # Only a turn that will be captured may record a new project's name.
                checkout = register(tables, location, Author.AGENT).checkout
                if checkout:
                    tables.checkouts.record_start(session.id, checkout)
            project = tables.resolver.own_project(location)
            if project and tables.projects.name(project):
                _insert(tables, project, session_entries)


def reassign_mcp_calls(
    runtime: Runtime, host: str, session: Session, is_logged: Callable[[str], bool]
) -> None:
    """Reassign to a hooked session the tool calls that the MCP server stored under its own id."""
    with suppress(AfterwordError):
        with _workspace(runtime, session).read_unchecked() as txn:
            rows = _calls_in_log(txn, host, session, is_logged)
        if rows:
            database = runtime.database
            with database.busy_timeout(LOCK_TIMEOUT_SECONDS), database.write() as tables:
                tables.usage.reassign(rows, session.id)


def _name_of(session: Session) -> str:
    return replace_invalid_characters(session.parent or session.id)


def _excerpt_ids(hits: Iterable[Hit]) -> list[str]:
    return [hit.id for hit in hits if hit.kind in _EXCERPT_KINDS]


def _is_private_turn(runtime: Runtime, session: Session) -> bool:
    """Whether the session is in a private turn, whose prompt another process may have had."""
    with _workspace(runtime, replace(session, id=_name_of(session))).read_unchecked() as txn:
        return bool(markers_after_stop(txn))


def _calls_in_log(
    txn: ReadTransaction, host: str, session: Session, is_logged: Callable[[str], bool]
) -> set[int]:
    tables, project = txn.tables, txn.view.project
    if project is None or txn.settings.mode != "on":
        return set()
    strays = tables.usage.unattributed_calls(tables.projects.members(project), host, session.id)
    logged = {x for x in {record for _, record in strays} if is_logged(tables.short_id(x))}
    # All of a result's ids must be in the log, or it was another session's with a hit in common.
    return {n for n, _ in strays} - {n for n, record in strays if record not in logged}


def _insert(tables: Tables, project: str, entries: Sequence[BufferedUsage]) -> None:
    # Events that were still buffered when a purge ran must not outlive it.
    purge_cutoff = tables.purge_cutoffs.latest([project], entries[0].use.session)
    for _, use, prompt, identity, sent in entries:
        if use.time > purge_cutoff:
            expanded = [x._replace(record=_full_id(tables, x.record)) for x in use.touches]
            touches = [x for x in expanded if not is_purged(tables, x.record)]
            message = tables.identity.digest(*identity) if prompt and identity else None
            use = use._replace(touches=touches, message=message)
            row = tables.usage.add(project, use, "" if message else prompt)
            if sent:
                tables.sent.add(row, segments_of(tables, sent, [x.record for x in expanded]))


def _full_id(tables: Tables, prefix: str) -> str:
    """Expand an id prefix, or return it unchanged if it is unknown or ambiguous.

    A remote search result is known only from the event of its retrieval.
    """
    matches = tables.ids_with_prefix(prefix) or tables.usage.ids_with_prefix(prefix)
    return matches[0] if len(matches) == 1 else prefix


def _retrievers(score_parts: Mapping[str, float]) -> tuple[str, ...]:
    return tuple(
        retriever for retriever in _RETRIEVERS if round(score_parts.get(retriever, 0.0), 3) > 0
    )


def _workspace(runtime: Runtime, session: Session) -> Workspace:
    caller = Caller(Author.AGENT, "", session.id)
    return Workspace(runtime, session.cwd, caller, session.at, session.start)
