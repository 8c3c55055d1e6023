"""Notes what a session does with memory, for `afterword audit`. A host writes it after replying."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from afterword.agent.session_state import Session
from afterword.errors import AfterwordError
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.register_checkout import register
from afterword.recall.render import TITLE_ONLY
from afterword.records import Author, Caller, Context, Hit, State
from afterword.runtime import Runtime, Workspace
from afterword.store.tables import Tables
from afterword.store.usage import Touch, Use, UseKind
from afterword.text.display import estimate_tokens, well_formed
from afterword.text.prompt_directives import is_private

Lanes = dict[str, tuple[str, ...]]
"""What brought each record, by its id."""

HURRIED_SECONDS = 0.05
"""How long a process that somebody is waiting for will wait to write its notes."""

# The other parts of a score only reorder what one of these has found.
_LANES = ("keyword", "trigger", "meaning", "time", "graph", "remote", "context")
# Stored text is quoted on one line, so it cannot pass for the start of another.
_HIT_LINE = r"(?m)^ *\[([0-9a-f]{8,32})\] (.*)"
_MOST_UNWRITTEN = 1000


class Entry(NamedTuple):
    session: Session
    use: Use
    prompt: str = ""
    identity: tuple[str, ...] = ()
    """What will identify the prompt in history, where the host says."""


class Trail:
    def __init__(self, host: str) -> None:
        self._host = host
        self._unwritten: deque[Entry] = deque(maxlen=_MOST_UNWRITTEN)

    def prompted(
        self, session: Session, context: Context, prompt: str = "", identity: tuple[str, ...] = ()
    ) -> None:
        found = context.retrieved or {}
        touches = [Touch(record, "retrieved", _lanes(why)) for record, why in found.items()]
        use = self._use("prompt", session, touches)._replace(searched=context.retrieved is not None)
        self._unwritten.append(Entry(session, use, "" if is_private(prompt) else prompt, identity))

    def delivered(self, session: Session, text: str, hits: Iterable[Hit], lanes: Lanes) -> None:
        touches = [
            Touch(hit.id, "injected", lanes[hit.id], TITLE_ONLY if hit.is_title_only else "")
            for hit in hits
        ]
        if text:
            self._note("delivery", session, touches, text)

    def searched(self, session: Session, answer: str, hits: Sequence[Hit]) -> None:
        self._note(
            "search", session, [Touch(x.id, "retrieved", _lanes(x.why)) for x in hits], answer
        )

    def answered(self, session: Session, answer: str, *, opened: str | None = None) -> None:
        """Any answer but that to a search."""
        touches = [Touch(opened, "opened")] if opened else []
        touches += [Touch(short_id, "listed") for short_id, _ in re.findall(_HIT_LINE, answer)]
        self._note("show" if opened else "tool", session, touches, answer)

    def replied(self, session: Session, reply: str) -> None:
        from afterword.text.citations import read_claims

        if claims := read_claims(reply):
            self._note("reply", session, [Touch(x, "claimed", (), y) for x, y in claims.items()])

    def take(self) -> list[Entry]:
        entries = list(self._unwritten)
        self._unwritten.clear()
        return entries

    def write_now(self, runtime: Runtime) -> None:
        """For a process that lives for one event."""
        if entries := self.take():
            with suppress(AfterwordError), runtime.database.waiting_at_most(HURRIED_SECONDS):
                write(runtime, entries)

    def _note(self, kind: UseKind, session: Session, touches: list[Touch], text: str = "") -> None:
        self._unwritten.append(Entry(session, self._use(kind, session, touches, text)))

    def _use(self, kind: UseKind, session: Session, touches: list[Touch], text: str = "") -> Use:
        name = well_formed(session.id)
        return Use(kind, name, self._host, time.time(), touches, estimate_tokens(text))


def lanes_in(context: Context) -> Lanes:
    found, sections = context.retrieved or {}, context.sections
    return {x.id: _lanes(found[x.id]) if x.id in found else (sections[x.id],) for x in context.hits}


def write(runtime: Runtime, entries: Iterable[Entry]) -> None:
    """Raises AfterwordError. It never creates the library."""
    if not runtime.database.exists():
        return
    by_session: dict[Session, list[Entry]] = {}
    for entry in entries:
        by_session.setdefault(entry.session, []).append(entry)
    for session, own in by_session.items():
        workspace = _workspace(runtime, session)
        settings, place = workspace.settings(), workspace.place(runtime.layers())
        if settings.mode != "on":
            continue
        if not settings.captures:
            own = [entry._replace(prompt="") for entry in own]
        with runtime.database.write() as tables:
            if any(entry.prompt for entry in own):
                # Only a turn that will be captured may put a new project's name on record.
                checkout = register(tables, place, Author.AGENT).checkout
                if checkout:
                    tables.checkouts.note_start(session.id, checkout)
            project = tables.resolver.own_project(place)
            if project and tables.projects.name(project):
                _add(tables, project, own)


def adopt_calls(
    runtime: Runtime, host: str, session: Session, is_logged: Callable[[str], bool]
) -> None:
    """Give a hooked session its calls, which the MCP server filed under another name."""
    with suppress(AfterwordError):
        with _workspace(runtime, session).read_unchecked() as txn:
            rows = _calls_in_log(txn, host, session, is_logged)
        if rows:
            database = runtime.database
            with database.waiting_at_most(HURRIED_SECONDS), database.write() as tables:
                tables.uses.reassign(rows, session.id)


def _calls_in_log(
    txn: ReadTransaction, host: str, session: Session, is_logged: Callable[[str], bool]
) -> set[int]:
    tables, project = txn.tables, txn.view.project
    if project is None or txn.settings.mode != "on":
        return set()
    strays = tables.uses.strays(tables.projects.members(project), host, session.id)
    logged = {x for x in {record for _, record in strays} if is_logged(tables.short_id(x))}
    # All of an answer's ids must be there, or it was another session's with a hit in common.
    return {n for n, _ in strays} - {n for n, record in strays if record not in logged}


def _add(tables: Tables, project: str, entries: Sequence[Entry]) -> None:
    # What was still on its way here when a purge came must not outlive it.
    cleared = tables.sessions.cleared_at([project], entries[0].use.session)
    for _, use, prompt, identity in entries:
        if use.time > cleared:
            named = (x._replace(record=_full_id(tables, x.record)) for x in use.touches)
            touches = [x for x in named if not _is_purged(tables, x.record)]
            message = tables.identity.digest(*identity) if prompt and identity else None
            use = use._replace(touches=touches, message=message)
            tables.uses.add(project, use, "" if message else prompt)


def _full_id(tables: Tables, start: str) -> str:
    """A result of the remote search is only known from its retrieval. An invented id stays."""
    found = tables.ids_beginning(start) or tables.uses.ids_beginning(start)
    return found[0] if len(found) == 1 else start


def _is_purged(tables: Tables, record_id: str) -> bool:
    record = tables.memories.get(record_id) or tables.messages.get(record_id)
    return record is not None and record.state is State.PURGED


def _lanes(why: Mapping[str, float]) -> tuple[str, ...]:
    return tuple(lane for lane in _LANES if round(why.get(lane, 0.0), 3) > 0)


def _workspace(runtime: Runtime, session: Session) -> Workspace:
    caller = Caller(Author.AGENT, "", session.id)
    return Workspace(runtime, session.cwd, caller, session.at, session.start)
