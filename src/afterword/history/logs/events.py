"""What a host's log is read into."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Host = Literal["dsh", "claude-code", "codex"]
Role = Literal["user", "assistant"]
GapReason = Literal[
    "unknown event",
    "malformed row",
    "torn row",
    "oversized row",
    "unsupported format",
    "read failure",
]


@dataclass(frozen=True)
class Header:
    host: Host
    session: str
    cwd: str | None
    is_subagent: bool = False
    parent: str | None = None
    """The session that this one was forked from or delegated by."""


@dataclass(frozen=True)
class Said:
    key: str
    """With the host, role and text, this identifies one saying in every copy of a log."""
    role: Role
    text: str
    """Without host markup, stripped and never empty, but not yet redacted or cut."""
    time: datetime
    line: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class TurnStart:
    """Comes before the first message of a turn. A message typed mid-turn starts none."""


@dataclass(frozen=True)
class Gap:
    reason: GapReason
    detail: str
    """Never quotes the conversation. For an unknown event, the name of its type."""
    line: int | None = None


Item = Header | TurnStart | Said | Gap
