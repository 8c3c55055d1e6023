"""The records that the library keeps and the answers that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Literal, NamedTuple

HOLD_TIME = timedelta(minutes=10)
"""How long a held memory waits to be placed before it counts as stored."""

HOUSEKEEPER = "afterword"
"""The host on record for what the library does by itself."""


def now() -> datetime:
    return datetime.now(UTC)


def local_day(moment: datetime) -> str:
    """The date as the person saw it, in ISO form."""
    return moment.astimezone().date().isoformat()


def last_day(expires: datetime) -> str:
    """A memory that is given a day expires when that day is over."""
    return local_day(expires - timedelta(seconds=1))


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


class Track(StrEnum):
    """Where a proposal goes: the project's memory, the person's, or a skill file."""

    MEMORY = "memory"
    USER = "user"
    SKILL = "skill"


class Lifecycle(StrEnum):
    RULE = "rule"
    STABLE = "stable"
    SITUATIONAL = "situational"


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
    prompt: tuple[str, ...] = ()
    """What identifies that message in history, in any session."""
    compacted_at: float = 0.0
    """Since when the model has had the session's own messages in view."""
    acts_for: str | None = None
    """The host's own session, where `session` is an MCP connection and the host says."""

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
    branch: str | None = None
    folder: str | None = None
    """From the root of the working tree. None at the root."""


@dataclass(frozen=True)
class Proposal:
    """What a pending record would do to an existing memory if it were approved."""

    action: Literal["update", "forget", "restore"]
    target: str
    fields: tuple[str, ...] = ()


@dataclass(frozen=True)
class Anchor:
    """A file that a memory is about."""

    path: str
    """From the root of the working tree, so that any clone can check it."""
    sketch: str = ""
    """Its state when the memory was written. Empty until that is recorded."""
    given: bool = True
    """False if it was found in the text, with which it then comes and goes."""

    def __str__(self) -> str:
        return self.path


@dataclass(frozen=True)
class Drift:
    """What has become of an anchored file."""

    path: str
    state: Literal["gone", "changed"]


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
    anchors: tuple[Anchor, ...] = ()
    settled: tuple[str, ...] = ()
    """Marks the seeming contradictions with other memories of which a person said both hold."""
    parent: str | None = None
    supersedes: str | None = None
    merges: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    """The personal memories that are not recalled in its project while it is live."""
    superseded_by: str | None = None
    expires: datetime | None = None
    ref: str | None = None
    refs: tuple[str, ...] = ()
    """For a merge or a capsule, the further refs of its originals."""
    proposal: Proposal | None = None
    evidence: tuple[str, ...] = ()
    """The ids of the history messages that it came from."""
    derived_from: str | None = None
    """For a personal memory, the project whose sessions or memory it came out of."""
    score: float | None = None
    """For a candidate found in a conversation, how likely it is to be worth keeping."""
    skill: str | None = None
    """The name under which approving writes it as a skill."""
    revision: str = ""
    scope: Scope = field(init=False)
    track: Track = field(init=False)
    lifecycle: Lifecycle = field(init=False)

    def __post_init__(self) -> None:
        track = Track.SKILL if self.skill else Track.MEMORY if self.project else Track.USER
        lifecycle = Lifecycle.RULE if self.kind is Kind.RULE else Lifecycle.STABLE
        object.__setattr__(self, "scope", Scope.PROJECT if self.project else Scope.PERSONAL)
        object.__setattr__(self, "track", track)
        object.__setattr__(self, "lifecycle", Lifecycle.SITUATIONAL if self.expires else lifecycle)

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


DERIVED_FIELDS = ("revision", "scope", "track", "lifecycle")
"""The fields of a Memory that follow from the others, or from its place in the log."""


@dataclass(frozen=True)
class Action:
    """A shell command that the agent ran, or a file that it edited."""

    kind: Literal["command", "edit"]
    text: str
    """The command, or the path from the root of the working tree."""
    outcome: Literal["ok", "failed", "refused", "unknown"] = "ok"
    error: str = ""
    """The error lines of a failed command."""


@dataclass(frozen=True, kw_only=True)
class MessageMetadata:
    """What the host's log shows about a message besides its text."""

    opens_turn: bool = False
    is_scripted: bool = False
    """Whether a program, and not a person, wrote its session's prompts."""
    is_rewound: bool = False
    """Whether the person went back to before it, and continued from there."""
    follows_gap: bool = False
    """Whether the turn before it was private, or was not captured."""
    branch: str | None = None
    folder: str | None = None
    """From the root of the working tree. None at the root."""
    actions: tuple[Action, ...] = ()
    """What the agent did between this message and the next."""


@dataclass(frozen=True, kw_only=True)
class Message:
    """One message of a past session."""

    id: str
    project: str
    session: str
    role: Literal["user", "assistant"]
    text: str
    time: datetime
    host: str = "import"
    speaker: str | None = None
    ref: str | None = None
    state: State = State.LIVE
    metadata: MessageMetadata | None = None
    """None if it was not read from a host's log, or not since format 1."""


@dataclass(frozen=True)
class Passage:
    """A section of a wiki page, or one result of the remote search. `ref` says where it is."""

    id: str
    project: str | None
    title: str
    text: str
    time: datetime
    ref: str
    state: State = State.LIVE


LEGACY_REF = "mem_"
"""Begins the `ref` of a LegacyRecord. The start of its id follows."""


@dataclass(frozen=True)
class LegacyRecord(Passage):
    """A row of a legacy database. `role` is None for a fact, and else says who spoke."""

    role: str | None = None


class ExcerptKind(StrEnum):
    EXCHANGE = "exchange"
    DISCUSSION = "discussion"
    FIX = "fix"
    INSTRUCTION = "instruction"
    HAND_OFF = "hand-off"
    COMMIT = "commit"


class Role(StrEnum):
    """What a part of an excerpt is. The value is its label."""

    PERSON = "the person said"
    ASSISTANT = "the assistant said"
    SCRIPT = "a script's prompt said"
    FAILED = "failed"
    ERROR = "error"
    WORKED = "worked"
    OPEN = "left open"
    EDITED = "edited"
    MESSAGE = "message"


class Part(NamedTuple):
    role: Role
    text: str


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """Quotations from history or from a commit that together carry an answer. It is derived."""

    id: str = ""
    project: str = ""
    kind: ExcerptKind
    parts: tuple[Part, ...]
    time: datetime
    session: str | None = None
    evidence: tuple[str, ...] = ()
    """The ids of the messages that it quotes."""
    ref: str | None = None
    """A commit's hash."""
    branch: str | None = None
    folder: str | None = None
    expires: datetime | None = None
    prior: float = 0.0
    """The log-odds that it is of lasting use, whatever the prompt."""
    state: State = State.LIVE

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts)

    def texts(self, *roles: Role) -> list[str]:
        return [part.text for part in self.parts if part.role in roles]


Record = Memory | Message | Passage | Excerpt


def moment_of(record: Record) -> datetime:
    """The date that recall shows for it."""
    return record.updated if isinstance(record, Memory) else record.time


@dataclass(frozen=True)
class Source:
    """A folder of Markdown pages, bound to one project or with None to all."""

    id: str
    project: str | None
    path: str


@dataclass(frozen=True)
class Edge:
    source: str
    relation: str
    target: str
    count: int | None = None
    """How many records name both. None for an edge that was drawn or imported."""
    author: Author | None = field(default=None, compare=False)
    """Who made that one, if it is known."""


@dataclass(frozen=True)
class PastSession:
    id: str
    """The host's own id for it."""
    host: str
    messages: int
    started: datetime
    ended: datetime


@dataclass(frozen=True)
class Project:
    id: str
    name: str
    memories: int
    messages: int
    last_used: datetime | None
    folder: str | None = None
    """Of its first checkout on this device."""


@dataclass(frozen=True, kw_only=True)
class Gap:
    """Something that history lacks, and why. It never quotes the conversation."""

    reason: str
    detail: str
    time: datetime
    project: str | None = None
    session: str | None = None
    source: str | None = None
    """The file, if it came from one."""
    line: int | None = None


@dataclass(frozen=True, kw_only=True)
class RawEvidence:
    """A log file, or one turn's events, exactly as delivered."""

    project: str
    session: str
    name: str
    time: datetime
    size: int
    chunks: tuple[str, ...]
    related: tuple[str, ...] = ()
    """The sessions whose words it may repeat, as a fork or a subagent does."""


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
    """A memory's kind, who spoke in a history message, an excerpt's kind, `page` or `remote`."""
    scope: Scope
    marks: tuple[str, ...] = ()
    refs: tuple[str, ...] = ()
    revision: str = ""
    why: Mapping[str, float] = field(default_factory=dict, compare=False)
    """Each lane's part in the score."""
    parts: tuple[Part, ...] = ()
    """For an excerpt, `text` by who said it."""
    follows: str | None = None
    """The id of the hit without which it must not be shown."""
    is_title_only: bool = False
    """Whether there was room for its title only."""


class Hits(list[Hit]):
    """A search's results. `faults` says which lanes failed, so that less is not taken for all."""

    faults: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()
    """The query's, by which a long text's passage is chosen."""


@dataclass(frozen=True)
class Context:
    """What automatic recall puts in front of the model for one prompt."""

    status: Literal["found", "no match", "skipped", "off"]
    text: str = ""
    hits: tuple[Hit, ...] = ()
    warning: str = ""
    """The end of `text`, if pinned memories and rules did not all fit."""
    retrieved: Mapping[str, Mapping[str, float]] | None = field(default=None, compare=False)
    """The `why` of all that passed the gate, by id, in `hits` or not. None if no search ran."""
    faults: tuple[str, ...] = ()
    """The sources that could not be searched."""
    sections: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The part of the injection that each hit belongs to, by id."""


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
    messages: tuple[Message, ...] = ()
    """For a memory or an excerpt, its evidence. For a message, itself among its neighbours."""
