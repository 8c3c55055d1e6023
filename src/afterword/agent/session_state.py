"""The turn policy's per-session state, and its cache."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from afterword.errors import LibraryError
from afterword.records import Hit
from afterword.store.database import Database
from afterword.store.projects.detection import ProjectLocation
from afterword.text.display import estimate_tokens

MAX_OPEN_SESSIONS = 500


@dataclass(frozen=True)
class Session:
    """A session's identity and location, as the host reports them with each event."""

    id: str
    cwd: Path
    subagent: bool = False
    at: ProjectLocation | None = None
    """The project location, if it should not be detected from `cwd`."""
    start: Path | None = None
    """The directory in which the session began, if the agent may have left it since."""
    acts_for: str | None = field(default=None, compare=False)
    """For an MCP connection, the host session that made this call, if the host reports it."""


@dataclass
class PersistedSessionState:
    """What has been injected into a session. It is stored, since a session can be resumed."""

    greeted: bool = False
    briefed: bool = False
    compacted_at: float = 0.0
    shown: dict[str, str] = field(default_factory=dict)
    """The revision of each record that was injected since the last compaction."""
    prompts: int = 0
    tokens: int = 0
    """These two count the person's messages and what was injected, since the last compaction."""
    goals: list[str] = field(default_factory=list)

    # The rest is for hooks, where each event is a new process. An engine keeps it in memory.
    has_rules: bool = False
    turns_since_save: int = 0
    private_prompts: int = 0
    """Private prompts sent since the last stop. The session log may not show them yet."""
    read_until: float = 0.0
    """Start time of the latest turn captured from the session log, or else of the session."""

    def record_shown(
        self, hits: Sequence[Hit], sources: Mapping[str, Sequence[str]], text: str
    ) -> None:
        """Record the hits as shown, and count the tokens of `text`, the notice that has them."""
        # A hit that the brief cut to its title may still be needed in full.
        shown_in_full = (x for x in hits if not (x.is_title_only and "brief" in sources[x.id]))
        self.shown.update({hit.id: hit.revision for hit in shown_in_full})
        if hits:
            self.tokens += estimate_tokens(text)


@dataclass
class TurnState:
    """In-memory state of the current turn."""

    number: int = -1
    seen_messages: set[str] = field(default_factory=set)
    message: str | None = None
    message_identity: tuple[str, ...] = ()
    goal_round: int | None = None
    is_private: bool = False
    has_saved: bool = False
    has_reminded: bool = False


@dataclass
class SessionState:
    """A session's persisted state, with the state that lives only in this process."""

    persisted: PersistedSessionState
    turn: TurnState = field(default_factory=TurnState)
    turns_since_save: int = 0


class SessionStateCache:
    """LRU cache of session states, loaded from the library and saved to it on request."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._states: dict[str, SessionState] = {}

    def state(self, session: Session) -> SessionState:
        state = self._states.pop(session.id, None) or SessionState(self._load(session))
        self._states[session.id] = state
        if len(self._states) > MAX_OPEN_SESSIONS:
            del self._states[next(iter(self._states))]
        return state

    def save(self, session: Session) -> None:
        # At worst a resumed session is shown something again, which is not worth a notice.
        with suppress(LibraryError), self._database.write() as tables:
            tables.session_state.put(session.id, asdict(self.state(session).persisted))

    def _load(self, session: Session) -> PersistedSessionState:
        with suppress(LibraryError), self._database.read() as tables:
            return PersistedSessionState(**tables.session_state.get(session.id))
        return PersistedSessionState()
