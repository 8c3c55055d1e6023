"""The host-independent items that a session log is parsed into."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Role = Literal["user", "assistant"]
Outcome = Literal["ok", "failed", "refused", "unknown"]
GapReason = Literal[
    "unknown event",
    "malformed row",
    "torn row",
    "oversized row",
    "unsupported format",
    "read failure",
]


@dataclass(frozen=True)
class SessionHeader:
    """Identifies the session that a log belongs to."""

    host: str
    session: str
    cwd: str | None
    is_subagent: bool = False
    parent: str | None = None
    """The session that this one was forked from or delegated by."""
    is_scripted: bool = False
    """Set for a live session only. In a log, each message has its own flag."""
    created: datetime | None = field(default=None, compare=False)


@dataclass(slots=True)
class LoggedMessage:
    """A message of the person or the assistant, as parsed from a session log."""

    key: str
    """With the host, role and text, this identifies the message in every copy of a log."""
    role: Role
    text: str
    """Without host markup, stripped and never empty, but not yet redacted or truncated."""
    time: datetime
    line: int | None = field(default=None, compare=False)
    cwd: str | None = None
    """None if it is the header's."""
    branch: str | None = None
    is_scripted: bool = False
    is_rewound: bool = False
    lacks_plugin: bool = field(default=False, compare=False)
    """Whether the log shows that the host ran without Afterword's plugin."""
    private_words: frozenset[str] = field(default=frozenset(), compare=False)
    """The hashes of what was in `<private>` tags, which `text` lacks."""


@dataclass
class Call:
    """A shell command or an edit. The reader fills in the outcome when it reaches the result."""

    kind: Literal["command", "edit"]
    text: str
    """The command without its heredocs, or the path as it was given. Not yet redacted."""
    cwd: str | None = None
    outcome: Outcome = "unknown"
    output: str = ""
    """The start and the end of what a failed command printed."""
    has_ended: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Rewind:
    """The person went back to before the latest `count` messages."""

    count: int


@dataclass(frozen=True)
class Misparsed:
    """The message that library format 1 stored for a row now parsed differently, or not at all."""

    message: LoggedMessage


@dataclass(frozen=True)
class TurnStart:
    """The first item of a turn. A message typed mid-turn does not start one."""


@dataclass(frozen=True)
class LogGap:
    """A part of a log that could not be parsed."""

    reason: GapReason
    detail: str
    """Never quotes the conversation. For an unknown event, the name of its type."""
    line: int | None = None


Item = SessionHeader | TurnStart | LoggedMessage | Call | Rewind | Misparsed | LogGap
