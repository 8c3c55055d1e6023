"""What the turn policy knows about a session."""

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
    """As the host reports it with each event."""

    id: str
    cwd: Path
    subagent: bool = False
    at: ProjectLocation | None = None
    """The project, where `cwd` should not decide it."""
    start: Path | None = None
    """Where it began, if the agent can have moved since."""
    acts_for: str | None = field(default=None, compare=False)
    """For an MCP connection, the host's own session that made this call, if the host says."""


@dataclass
class PersistedSessionState:
    """What has reached the model. It outlives the process, since a session can be resumed."""

    greeted: bool = False
    briefed: bool = False
    compacted_at: float = 0.0
    shown: dict[str, str] = field(default_factory=dict)
    """The revision of each record that was injected since the last compaction."""
    prompts: int = 0
    tokens: int = 0
    """These two count the person's messages and what was injected, since the last compaction."""
    goals: list[str] = field(default_factory=list)

    # The rest stands in for the memory of a running engine, where each event is a new process.
    has_rules: bool = False
    turns_since_save: int = 0
    private_prompts: int = 0
    """How many were sent since the last stop. The host's log may not show them yet."""
    read_until: float = 0.0
    """When the latest turn began that was taken from the host's log, or else the session."""

    def note_shown(
        self, hits: Sequence[Hit], lanes: Mapping[str, Sequence[str]], text: str
    ) -> None:
        """`text` is the notice that has the hits."""
        # One that the brief cut to its title may still be needed in full.
        whole = (x for x in hits if not (x.is_title_only and "brief" in lanes[x.id]))
        self.shown.update({hit.id: hit.revision for hit in whole})
        if hits:
            self.tokens += estimate_tokens(text)


@dataclass
class Turn:
    number: int = -1
    seen_messages: set[str] = field(default_factory=set)
    said: str | None = None
    prompt: tuple[str, ...] = ()
    goal_round: int | None = None
    is_private: bool = False
    has_saved: bool = False
    has_reminded: bool = False


@dataclass
class SessionState:
    notes: PersistedSessionState
    turn: Turn = field(default_factory=Turn)
    turns_since_save: int = 0


class Sessions:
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
            tables.session_notes.put(session.id, asdict(self.state(session).notes))

    def _load(self, session: Session) -> PersistedSessionState:
        with suppress(LibraryError), self._database.read() as tables:
            return PersistedSessionState(**tables.session_notes.get(session.id))
        return PersistedSessionState()
