"""The turn policy's per-session state, and the workspace in which a session's calls run."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from afterword.agent.host_profile import HostProfile
from afterword.agent.inputs import Session
from afterword.errors import LibraryError
from afterword.records import Author, Caller, Hit
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.settings import Settings
from afterword.store.projects.locate import NO_LOCATION
from afterword.text.caches import put_bounded
from afterword.text.token_estimate import estimate_tokens

if TYPE_CHECKING:
    from afterword.api.library import Library

MAX_OPEN_SESSIONS = 500

_DEFERRABLE_WAIT_SECONDS = 0.05


@dataclass
class PersistedSessionState:
    """What has been injected into a session. It is stored, since a session can be resumed."""

    greeted: bool = False
    briefed: bool = False
    """These two are whether the greeting and the start context are no longer due."""
    compacted_at: float = 0.0
    shown: dict[str, str] = field(default_factory=dict)
    """The revision of each record that was injected since the last compaction."""
    prompts: int = 0
    tokens: int = 0
    """These two count the person's messages and what was injected, since the last compaction."""
    goals: list[str] = field(default_factory=list)
    skips_recall: bool = False
    """Whether the person's latest message said `/nomem`."""
    asked: list[str] = field(default_factory=list)
    """The prohibitions that the person was asked about."""

    # The rest is for hooks, whose events may each come to another process.
    has_rules: bool = False
    turns_since_save: int = 0
    private_prompts: int = 0
    """Private prompts sent since the last stop. The session log may not show them yet."""
    read_until: float = 0.0
    """Start time of the latest turn captured from the session log, or else of the session."""
    captures_turn: bool = False
    """Whether the running turn's prompt was captured from its event, so that its reply may be."""

    def __deepcopy__(self, memo: object) -> "PersistedSessionState":
        """Copy it several times faster, as each event does. No container in it is nested."""
        return PersistedSessionState(**{name: copy(x) for name, x in vars(self).items()})

    def record_shown(
        self, hits: Sequence[Hit], sources: Mapping[str, Sequence[str]], text: str
    ) -> None:
        """Record the hits as shown, and count the tokens of `text`, the notice that has them."""
        # A hit that the brief cut to its title may still be needed in full.
        shown_in_full = (x for x in hits if not (x.is_title_only and "brief" in sources[x.id]))
        self.shown.update({hit.id: hit.revision for hit in shown_in_full})
        if hits:
            self.tokens += estimate_tokens(text)

    def record_compaction(self) -> None:
        """Forget what was injected, since a compaction may have removed it from the context."""
        self.shown.clear()
        self.goals.clear()
        self.briefed = self.has_rules = False
        self.prompts = self.tokens = 0
        self.compacted_at = time.time()


@dataclass
class TurnState:
    """In-memory state of the current turn."""

    number: int | None = None
    """The host's number for the turn, if it numbers them."""
    seen_messages: set[str] = field(default_factory=set)
    message: str | None = None
    message_identity: tuple[str, ...] = ()
    request: str = ""
    """What recall searched for: the person's message, a goal's objective or a subagent's task."""
    has_called: bool = False
    log_reads_left: int = 3
    """How often the session log may still be read for what the agent said before its calls."""
    goal_round: int | None = None
    is_private: bool = False
    has_saved: bool = False
    has_reminded: bool = False


@dataclass
class SessionState:
    """A session's persisted state, with the state that lives only in this process."""

    persisted: PersistedSessionState
    stored: PersistedSessionState = field(default_factory=PersistedSessionState)
    """What the library had when this process last read or wrote it."""
    turn: TurnState = field(default_factory=TurnState)
    turns_since_save: int = 0
    fired: set[int] = field(default_factory=set)
    """Hashes of the files and errors that have fired their trigger since the last compaction."""
    has_waited_for_model: bool = False
    last_asked: Sequence[str] = ()
    """The prohibitions that the latest question added to `persisted.asked`."""


class OpenSessions:
    """One host's sessions: an LRU cache of their states, which are saved on request."""

    def __init__(self, runtime: Runtime, host: HostProfile) -> None:
        self.runtime = runtime
        self.host = host
        self._states: dict[str, SessionState] = {}

    def state(self, session: Session) -> SessionState:
        if (state := self._states.pop(session.id, None)) is None:
            stored = self._load(session) or PersistedSessionState()
            state = SessionState(deepcopy(stored), stored)
        put_bounded(self._states, session.id, state, MAX_OPEN_SESSIONS)
        return state

    def reload(self, session: Session) -> None:
        """Adopt what another process has stored of the person's session since this one looked."""
        owner = self.top_level(session)
        state = self._states.get(owner.id)
        if state is None or (stored := self._load(owner)) is None or stored == state.stored:
            return
        if stored.compacted_at != state.stored.compacted_at:
            state.fired.clear()
        if stored.prompts > state.stored.prompts:
            state.turn = TurnState()
        state.persisted, state.stored = deepcopy(stored), stored

    def top_level(self, session: Session) -> Session:
        """Return the person's own session: this one, or for a subagent its parent."""
        if session.parent is None:
            return session
        return replace(session, id=session.parent, subagent=False, parent=None)

    def skips_recall(self, session: Session) -> bool:
        """Whether the person said `/nomem` for this turn, which holds for its subagents too."""
        return self.state(self.top_level(session)).persisted.skips_recall

    def save(self, session: Session, *, can_defer: bool = False) -> None:
        """Store the session's persisted state, if the mode allows it.

        With `can_defer`, an engine does not keep its next events waiting for another writer.
        """
        if session.subagent:
            return
        mode = self.settings(session).mode
        # The state has no content, so read-only mode allows it where it would otherwise be lost,
        # and each prompt would repeat the previous prompt's hits.
        if mode == "off" or (mode == "read-only" and self.host.keeps_state):
            return
        # At worst a resumed session is shown something again, which is not worth a notice.
        state, database = self.state(session), self.runtime.database
        is_brief = can_defer and self.runtime.mode == "engine"
        waiting = database.busy_timeout(_DEFERRABLE_WAIT_SECONDS) if is_brief else nullcontext()
        with suppress(LibraryError):
            with waiting, database.write(durable=False) as tables:
                tables.session_state.put(session.id, vars(state.persisted))
            state.stored = deepcopy(state.persisted)

    def workspace(self, session: Session, author: Author = Author.AGENT) -> Workspace:
        """Return the session's workspace. Its caller has the prompt, if a person typed it."""
        has_person = self.host.has_person(self.runtime.layers().resolve())
        state = self.state(session)
        message = state.turn.message if has_person else None
        prompt, compacted_at = state.turn.message_identity, state.persisted.compacted_at
        caller = Caller(
            author, self.host.name, session.id, message, prompt, compacted_at, session.acts_for
        )
        return Workspace(self.runtime, session.cwd, caller, session.at, session.start)

    def library(self, session: Session, author: Author = Author.AGENT) -> "Library":
        from afterword.api.library import Library  # Slow to import, and most prompts only read.

        return Library(self.workspace(session, author))

    def settings(self, session: Session) -> Settings:
        """Return the settings of the session's project."""
        return self.workspace(session).settings()

    def project_name(self, session: Session) -> str | None:
        """Return the name of the session's project, or None if no project is known."""
        location = self.workspace(session).locate(self.runtime.layers())
        return None if location is NO_LOCATION else location.name

    def _load(self, session: Session) -> PersistedSessionState | None:
        with suppress(LibraryError), self.runtime.database.read() as tables:
            return PersistedSessionState(**tables.session_state.get(session.id))
        return None
