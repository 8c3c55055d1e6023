"""The records that the library keeps and the answers that it gives."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Literal

HOLD_TIME = timedelta(minutes=10)
"""How long a held memory waits to be placed before it counts as stored."""


def now() -> datetime:
    return datetime.now(UTC)


def local_day(moment: datetime) -> str:
    """The date as the person saw it, in ISO form."""
    return moment.astimezone().date().isoformat()


class Trust(StrEnum):
    """Who stands behind a record. The members are in order, most trusted first."""

    CONFIRMED = "confirmed"
    AGENT = "agent"
    EXTERNAL = "external"
    HISTORY = "history"
    PENDING = "pending"


class Kind(StrEnum):
    FACT = "fact"
    DECISION = "decision"
    ARCHITECTURE = "architecture"
    PREFERENCE = "preference"
    RULE = "rule"
    FAILURE = "failure"
    PROCEDURE = "procedure"
    PROGRESS = "progress"
    NEXT = "next"


class Importance(StrEnum):
    NORMAL = "normal"
    IMPORTANT = "important"


class Scope(StrEnum):
    PROJECT = "project"
    PERSONAL = "personal"


class State(StrEnum):
    LIVE = "live"
    HELD = "held"
    SUPERSEDED = "superseded"
    FORGOTTEN = "forgotten"
    REJECTED = "rejected"
    APPLIED = "applied"
    """A hold or proposal whose content went into the memory named by `superseded_by`."""
    PURGED = "purged"


class Author(StrEnum):
    PERSON = "person"
    AGENT = "agent"


class Placement(StrEnum):
    """The ways to settle a held memory, in the order in which to consider them."""

    UPDATE = "update"
    MERGE = "merge"
    ATTACH = "attach"
    DISTINCT = "distinct"


@dataclass(frozen=True)
class Caller:
    """Who is using the library. The front end decides this, never the model."""

    author: Author
    host: str
    session: str | None = None
    said: str | None = None
    """The person's message of this turn, if the session is interactive."""

    @property
    def is_agent(self) -> bool:
        return self.author is Author.AGENT


@dataclass(frozen=True)
class Provenance:
    author: Author
    host: str
    session: str | None
    device: str
    time: datetime


@dataclass(frozen=True)
class Proposal:
    """What a pending record would do to an existing memory if it were approved."""

    action: Literal["update", "forget", "restore"]
    target: str
    fields: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Memory:
    """One revision of a memory. `project` is None for a personal one."""

    id: str
    title: str
    text: str
    trust: Trust
    project: str | None
    provenance: Provenance
    created: datetime
    updated: datetime
    """When the text last changed: the date that recall shows."""
    state: State = State.LIVE
    kind: Kind = Kind.FACT
    task: str | None = None
    importance: Importance = Importance.NORMAL
    pinned: bool = False
    tags: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()
    anchors: tuple[str, ...] = ()
    parent: str | None = None
    supersedes: str | None = None
    merges: tuple[str, ...] = ()
    superseded_by: str | None = None
    expires: datetime | None = None
    ref: str | None = None
    proposal: Proposal | None = None
    revision: str = ""
    scope: Scope = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "scope", Scope.PROJECT if self.project else Scope.PERSONAL)

    @property
    def replaces(self) -> tuple[str, ...]:
        """The memories that this one takes the place of."""
        return (self.supersedes, *self.merges) if self.supersedes else self.merges

    @property
    def is_active(self) -> bool:
        """Stored or about to be: not retired, and not merely proposed."""
        return self.state in (State.LIVE, State.HELD) and self.trust is not Trust.PENDING

    @property
    def is_expired(self) -> bool:
        return self.expires is not None and self.expires <= now()


@dataclass(frozen=True, kw_only=True)
class Message:
    """One message of a past session."""

    id: str
    project: str
    session: str
    role: Literal["user", "assistant"]
    text: str
    time: datetime
    speaker: str | None = None
    ref: str | None = None
    state: State = State.LIVE


Record = Memory | Message


@dataclass(frozen=True)
class Revision:
    """One entry of the log, as people see it."""

    id: str
    action: str
    author: Author
    time: datetime
    parents: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A search result. Secrets in `title` and `text` are redacted."""

    id: str
    short_id: str
    title: str
    text: str
    trust: Trust
    date: str
    ref: str | None
    score: float
    kind: str
    """A memory's kind, or who spoke in a history message."""
    scope: Scope
    marks: tuple[str, ...] = ()
    revision: str = ""


@dataclass(frozen=True)
class Context:
    """What automatic recall puts in front of the model for one prompt."""

    status: Literal["found", "no match", "skipped", "off"]
    text: str = ""
    hits: tuple[Hit, ...] = ()


WriteStatus = Literal[
    "stored",
    "duplicate",
    "held",
    "pending",
    "updated",
    "unchanged",
    "forgotten",
    "restored",
    "purged",
]


@dataclass(frozen=True)
class Outcome:
    """What a write did. For `pending`, `record` is the proposal and `note` says why."""

    status: WriteStatus
    record: Record
    similar: tuple[Hit, ...] = ()
    note: str | None = None

    @property
    def id(self) -> str:
        return self.record.id


@dataclass(frozen=True)
class Detail:
    """A record with what surrounds it."""

    record: Record
    lineage: tuple[Memory, ...] = ()
    """The memories that it replaced and that replaced it, oldest first, itself included."""
    children: tuple[Memory, ...] = ()
    revisions: tuple[Revision, ...] = ()
