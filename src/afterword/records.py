"""The data types that all layers share: stored records, and the results of reads and writes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, Literal, NamedTuple

HOLD_TIME = timedelta(minutes=10)
"""How long a held memory waits to be placed before it counts as stored."""

SYSTEM_HOST = "afterword"
"""The `host` recorded for changes that the library makes automatically."""

Progress = Callable[[str, int, int], None]
"""A callback that takes a stage's name, the count done and the total."""


def as_dict(record: Any) -> dict[str, Any]:
    """Like `dataclasses.asdict`, without the deep copies, which make that several times slower."""
    values = vars(record)
    return {
        name: value if type(value := values[name]) is str or not value else _plain(value)
        for name in record.__dataclass_fields__
    }


def _plain(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_plain, value))
    return as_dict(value) if hasattr(value, "__dataclass_fields__") else value


def now() -> datetime:
    return datetime.now(UTC)


def local_day(moment: datetime) -> str:
    """Return the date in the local time zone, in ISO format."""
    return moment.astimezone().date().isoformat()


def last_day(expires: datetime) -> str:
    """Return the last local date before `expires`. An expiry date means the end of that day."""
    return local_day(expires - timedelta(seconds=1))


class Trust(StrEnum):
    """A record's trust level. The members are in order, most trusted first."""

    CONFIRMED = "confirmed"
    AGENT = "agent"
    EXTERNAL = "external"
    HISTORY = "history"
    PENDING = "pending"


class Kind(StrEnum):
    """The category of a memory."""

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
    """A memory's importance. An agent must give an important memory a parent."""

    NORMAL = "normal"
    IMPORTANT = "important"


class Scope(StrEnum):
    """Whether a memory belongs to one project or applies to all of the person's projects."""

    PROJECT = "project"
    PERSONAL = "personal"


class Track(StrEnum):
    """Where a proposal goes: the project's memory, the person's, or a skill file."""

    MEMORY = "memory"
    USER = "user"
    SKILL = "skill"


class Lifecycle(StrEnum):
    """How long a memory applies. Derived from its kind and its expiry."""

    RULE = "rule"
    STABLE = "stable"
    SITUATIONAL = "situational"


class State(StrEnum):
    """A record's state: live, held for placement, or retired in one of several ways."""

    LIVE = "live"
    HELD = "held"
    SUPERSEDED = "superseded"
    FORGOTTEN = "forgotten"
    REJECTED = "rejected"
    APPLIED = "applied"
    """A held memory or proposal whose content went into the memory named by `superseded_by`."""
    PURGED = "purged"


class Author(StrEnum):
    """Who made a change."""

    PERSON = "person"
    AGENT = "agent"


class Placement(StrEnum):
    """The ways to place a held memory, in the order in which to consider them."""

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
    """The values whose digest is that message's id in history, in any session."""
    compacted_at: float = 0.0
    """When the context was last compacted. The model still sees the session's later messages."""
    acts_for: str | None = None
    """The host's own session id, if `session` is an MCP connection and the host reports it."""

    @property
    def is_agent(self) -> bool:
        return self.author is Author.AGENT


@dataclass(frozen=True)
class Provenance:
    """Who created a memory, where and when."""

    author: Author
    host: str
    session: str | None
    device: str
    time: datetime
    branch: str | None = None
    folder: str | None = None
    """Relative to the root of the working tree. None at the root."""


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
    """Relative to the root of the working tree, so that any clone can check it."""
    sketch: str = ""
    """The file's MinHash signature when the memory was written. Empty until that is recorded."""
    given: bool = True
    """False if the path was extracted from the text. It is then extracted again after an edit."""

    def __str__(self) -> str:
        return self.path


@dataclass(frozen=True)
class Drift:
    """An anchored file that has been deleted or has changed substantially."""

    path: str
    state: Literal["gone", "changed"]


@dataclass(frozen=True)
class Quote:
    """The words of a session that a distilled note rests on."""

    text: str
    is_typed: bool = False
    """Whether the person typed them."""


@dataclass(frozen=True)
class Correction:
    """The published memory that a memory of the library stands in for."""

    name: str
    """The id under which it is published."""
    revisions: tuple[str, ...]
    """The hashes of the revisions that the person saw, and that a publish may therefore replace."""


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
    """Hashes of the apparent contradictions for which the person kept both memories."""
    parent: str | None = None
    supersedes: str | None = None
    merges: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    """The personal memories that are not recalled in its project while it is live."""
    corrects: Correction | None = None
    """Set if it corrects a revision that a teammate published, or once retired revokes it."""
    superseded_by: str | None = None
    expires: datetime | None = None
    ref: str | None = None
    refs: tuple[str, ...] = ()
    """For a merge or a capsule, the other refs of its originals."""
    proposal: Proposal | None = None
    evidence: tuple[str, ...] = ()
    """The ids of the history messages that it came from."""
    quote: Quote | None = None
    """Set for a note that a model distilled from the session in `provenance`."""
    derived_from: str | None = None
    """For a personal memory, the project whose sessions or memory it came out of."""
    score: float | None = None
    """For a candidate found in a conversation, how likely it is to be worth keeping."""
    skill: str | None = None
    """The name of the skill file to write on approval."""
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
        """The ids of the memories that this one supersedes or merges."""
        return (self.supersedes, *self.merges) if self.supersedes else self.merges

    @property
    def is_active(self) -> bool:
        """Whether it is live or held, and not merely a proposal."""
        return self.state in (State.LIVE, State.HELD) and self.trust is not Trust.PENDING

    @property
    def is_expired(self) -> bool:
        return self.expires is not None and self.expires <= now()

    @property
    def asks_removal(self) -> bool:
        """Whether it is a request to remove a memory, so that rejecting it keeps that memory."""
        return self.proposal is not None and self.proposal.action == "forget"

    @property
    def quoted_text(self) -> str:
        return self.quote.text if self.quote else ""

    @property
    def is_distilled(self) -> bool:
        """Whether a model took it from a session, and the person has not confirmed it."""
        return self.quote is not None and self.trust is not Trust.CONFIRMED

    @property
    def is_hand_off(self) -> bool:
        """Whether it is a model's account of where its session stopped."""
        return self.is_distilled and self.kind is Kind.PROGRESS


DERIVED_FIELDS = ("revision", "scope", "track", "lifecycle")
"""The fields of a Memory that are computed from the others, or from the revision log."""


@dataclass(frozen=True)
class Action:
    """A shell command that the agent ran, or a file that it edited."""

    kind: Literal["command", "edit"]
    text: str
    """The command, or the path relative to the root of the working tree."""
    outcome: Literal["ok", "failed", "refused", "unknown"] = "ok"
    error: str = ""
    """The error lines of a failed command."""


@dataclass(frozen=True, kw_only=True)
class MessageMetadata:
    """What the host's session log records about a message besides its text."""

    opens_turn: bool = False
    is_scripted: bool = False
    """Whether a program, and not a person, wrote its session's prompts."""
    is_rewound: bool = False
    """Whether the person went back to before it, and continued from there."""
    follows_gap: bool = False
    """Whether the turn before it was private, or was not captured."""
    branch: str | None = None
    folder: str | None = None
    """Relative to the root of the working tree. None at the root."""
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
    """None if it was not read from a session log, or not since format 1."""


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


@dataclass(frozen=True, kw_only=True)
class PublishedMemory(Passage):
    """The head of a memory in a bound portable repository. `ref` is its file."""

    name: str
    """The id under which it is published."""
    kind: Kind
    tags: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()
    anchors: tuple[Anchor, ...] = ()
    expires: datetime | None = None


TENCENTDB_REF = "mem_"
"""The prefix of a TencentDB record's `ref`. The start of its id follows."""


@dataclass(frozen=True)
class TencentDBRecord(Passage):
    """A row of a TencentDB database. `role` is the speaker, or None for a fact."""

    role: str | None = None


class ExcerptKind(StrEnum):
    """The category of an excerpt."""

    EXCHANGE = "exchange"
    DISCUSSION = "discussion"
    FIX = "fix"
    INSTRUCTION = "instruction"
    HAND_OFF = "hand-off"
    COMMIT = "commit"


class Role(StrEnum):
    """The role of one part of an excerpt. The value is its display label."""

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
    """One quotation in an excerpt."""

    role: Role
    text: str


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """Quotations from history or a commit that together answer a question. Derived data."""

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
    """The prior logit that it is of lasting use, independent of the prompt."""
    state: State = State.LIVE

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts)

    def texts(self, *roles: Role) -> list[str]:
        return [part.text for part in self.parts if part.role in roles]


Record = Memory | Message | Passage | Excerpt


def record_time(record: Record) -> datetime:
    """Return the timestamp that recall shows for the record."""
    return record.updated if isinstance(record, Memory) else record.time


@dataclass(frozen=True)
class Source:
    """A folder of Markdown pages, bound to one project, or to all if `project` is None."""

    id: str
    project: str | None
    path: str
    is_bound: bool = True
    """False for a portable repository that is only watched for corrections of one's memories."""


@dataclass(frozen=True)
class Edge:
    """A relation between two entities of the graph."""

    source: str
    relation: str
    target: str
    count: int | None = None
    """How many records mention both. None for an explicit edge, added by hand or imported."""
    author: Author | None = field(default=None, compare=False)
    """Who added an explicit edge, if that is known."""


@dataclass(frozen=True)
class PastSession:
    """A summary of one session in history."""

    id: str
    """The host's own id for it."""
    host: str
    messages: int
    started: datetime
    ended: datetime


@dataclass(frozen=True)
class Project:
    """A summary of one project, for listings."""

    id: str
    name: str
    memories: int
    messages: int
    last_used: datetime | None
    folder: str | None = None
    """The path of its first checkout on this device."""


@dataclass(frozen=True, kw_only=True)
class Gap:
    """Something that is missing from history, and why. It never quotes the conversation."""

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
    """A session log, or one turn's events, stored verbatim."""

    project: str
    session: str
    name: str
    time: datetime
    size: int
    chunks: tuple[str, ...]
    related: tuple[str, ...] = ()
    """The sessions whose text it may repeat, as a fork or a subagent does."""


@dataclass(frozen=True)
class Revision:
    """One entry of the revision log, for display."""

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
    """Each retriever's contribution to the score."""
    parts: tuple[Part, ...] = ()
    """For an excerpt, `text` split by role."""
    follows: str | None = None
    """The id of the hit without which it must not be shown."""
    is_title_only: bool = False
    """Whether only its title fitted the budget."""


class Hits(list[Hit]):
    """What `recall()` returns: a list of hits, documented to have `faults` too.

    Only the API makes one. Below it, hits travel as plain lists.
    """

    def __init__(
        self, hits: Iterable[Hit] = (), *, faults: Iterable[str] = (), terms: Iterable[str] = ()
    ) -> None:
        super().__init__(hits)
        self.faults = tuple(faults)
        """The sources that failed, so that a partial result is evident."""
        self.terms = tuple(terms)
        """The query's terms, used to choose the snippet of a long text."""


@dataclass(frozen=True)
class Context:
    """What automatic recall injects into the model's context for one prompt."""

    status: Literal["found", "no match", "skipped", "off"]
    text: str = ""
    hits: tuple[Hit, ...] = ()
    warning: str = ""
    """The end of `text`, if pinned memories and rules did not all fit."""
    retrieved: Mapping[str, Mapping[str, float]] | None = field(default=None, compare=False)
    """The `why` of each record that passed the gate, in `hits` or not. None if no search ran."""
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
    """The result of a write. For `pending`, `record` is the proposal and `note` says why."""

    status: WriteStatus
    record: Record
    similar: tuple[Hit, ...] = ()
    note: str | None = None

    @property
    def id(self) -> str:
        return self.record.id


@dataclass(frozen=True)
class Detail:
    """A record with its related records and revisions."""

    record: Record
    lineage: tuple[Memory, ...] = ()
    """The memories that it replaced and that replaced it, oldest first, itself included."""
    children: tuple[Memory, ...] = ()
    revisions: tuple[Revision, ...] = ()
    messages: tuple[Message, ...] = ()
    """For a memory or an excerpt, its evidence. For a message, itself among its neighbours."""
