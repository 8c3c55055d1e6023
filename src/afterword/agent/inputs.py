"""The inputs of the turn policy: a session, and the events that a host reports in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from afterword.store.projects.locate import NO_LOCATION, ProjectLocation


@dataclass(frozen=True)
class Session:
    """A session's identity and location, as the host reports them with each event."""

    id: str
    cwd: Path
    subagent: bool = False
    at: ProjectLocation | None = field(default=None, hash=False)
    """The project location, if it should not be detected from `cwd`. It is not hashable."""
    start: Path | None = None
    """The directory in which the session began, if the agent may have left it since."""
    acts_for: str | None = field(default=None, compare=False)
    """For an MCP connection, the host session that made this call, if the host reports it."""
    parent: str | None = field(default=None, compare=False)
    """For a subagent, which has an id of its own, the person's session that it works for."""

    @classmethod
    def without_project(cls, id: str) -> "Session":
        """Return a session that can use only personal memory."""
        return cls(id, Path.home(), at=NO_LOCATION)


@dataclass(frozen=True)
class HumanMessage:
    """A message from the person."""

    id: str
    text: str
    identity: tuple[str, ...] = ()
    """The key that will identify it in history, so that a memory can link back to it."""
    typed: str = ""
    """The text including `<private>` sections, where `text` has them removed."""


@dataclass(frozen=True)
class GoalRound:
    """One round of a goal that the host pursues without a message from the person."""

    id: str
    goal: str
    """Identifies the goal and its revision."""
    round: int
    objective: str


@dataclass(frozen=True)
class SubagentTask:
    """What a subagent was asked to do. A model wrote it, so it is only ever a query."""

    id: str
    text: str
    """Empty if the host does not say."""


@dataclass(frozen=True)
class ToolCall:
    """A tool call of the agent, in terms that are the same in every host."""

    kind: Literal["command", "file", "search", "other"]
    subjects: tuple[str, ...] = ()
    """The shell command, the paths that it reads or edits, or what it searches for."""
    said: str = ""
    """What the agent said before the call. It is needed only while `Turns.awaits_first_call`."""


@dataclass(frozen=True)
class CommandResult:
    """How a shell command ended. Its output is only ever a query."""

    command: str
    output: str
    has_failed: bool | None
    """Whether its exit status was not 0. None if the host does not say."""


@dataclass(frozen=True)
class FinishedWork:
    """A shell command or an edit, for a host whose turns are captured from its hooks."""

    kind: Literal["command", "edit"]
    subject: str
    output: str
    outcome: Literal["ok", "failed", "refused", "unknown"] = "unknown"


@dataclass(frozen=True)
class AgentAction:
    """Something that the agent did, which fires a recall trigger."""

    trigger: str
    """A key of `recall.triggers.TRIGGERS`."""
    subject: str
    """What the trigger recalls about, such as the path of a file."""


Request = HumanMessage | GoalRound | SubagentTask
"""An input that asks the agent for something."""
Input = Request | ToolCall | CommandResult | AgentAction
Inputs = Sequence[Input]
