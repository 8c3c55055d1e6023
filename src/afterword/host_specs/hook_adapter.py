"""`HookAdapter`: how a host's hook events are interpreted, and the output that it expects."""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from pathlib import Path
from typing import Literal, NamedTuple, Self

from afterword.host_specs.fields import Fields

Output = dict[str, object]

LoggedFolder = Callable[[Path], str | None]
"""Parses a session log for the folder in which the session began. It is slow to import."""

ToolKind = Literal["command", "file", "patch", "search", "task", "schedule"]
"""What a tool's main argument is: for `task` a subagent's task, for `schedule` a later prompt."""


class ResultEvent(NamedTuple):
    """An event that follows a shell command."""

    output_fields: tuple[str, ...]
    has_failed: bool | None
    """None if the event comes whatever the exit status."""


class OutputCap(NamedTuple):
    """How much of one hook's output a host passes on to the model."""

    bytes: float = math.inf
    tokens: float = math.inf
    code_units: float = math.inf
    """UTF-16 code units, in which a JavaScript host measures length."""


class HookAdapter(ABC):
    """The base class of the hosts' hook adapters. `log` is the session log that an event names.

    Shared code knows events, fields and outputs by Claude Code's names.
    """

    host: str
    """The id of the host."""
    cap = OutputCap()
    served_events: Mapping[str, tuple[str, ...]] = {}
    """The events that the host can send to the MCP server, and the fields to send with each."""
    command_events: Mapping[str, str] = {}
    """For a host that can only run commands: its events that we use, and our name for each."""
    model_call_keys: tuple[str, ...] = ()
    """The keys in `_meta` of a tool call that the model made, which a hook's call lacks."""
    tools: Mapping[str, tuple[ToolKind, str]] = {}
    """The kind and the main argument of the host's tools, by name."""
    searched_arguments: Mapping[str, str] = {}
    """For each tool that searches the contents of files, the argument that says where."""
    agent_type_argument = "agent_type"
    names_subagents = True
    """Whether an event says that it is a subagent's."""
    shows_messages = True
    """Whether a hook can show the person a line."""
    shows_tool_results = True
    """Whether the person sees what a memory tool did without opening its call."""
    reports_replies = False
    """Whether turns are captured from its events, since its logs cannot be read."""
    result_events: Mapping[str, ResultEvent] = {}
    asking_modes: tuple[str, ...] = ()
    """The permission modes in which a hook can have the person asked about a call."""
    variable_names: tuple[str, ...] = ()
    """The environment variables in which the host describes a session."""
    variables: Mapping[str, str] = os.environ

    def with_variables(self, variables: Mapping[str, str]) -> Self:
        """Return the adapter for an event of another process, which has these variables."""
        adapter = copy(self)
        adapter.variables = variables
        return adapter

    def checked_tools(self) -> list[str]:
        """Return the tools that a command must see before they run, for the guard's sake."""
        kinds = ("command", "file", "patch", *["task"] * (not self.names_subagents))
        by_kind = (name for name, (kind, _) in self.tools.items() if kind in kinds)
        return [*by_kind, *self.searched_arguments]

    def translate(self, name: str, fields: Fields) -> tuple[str, Fields]:
        """Return our name for an event, or "" to ignore it, and its fields under our names."""
        return name, fields

    def printed(self, output: Output, fields: Fields) -> str:
        """Return what a command prints for an output. It is ASCII, to suit every code page."""
        return json.dumps(output) if output else ""

    @abstractmethod
    def is_interactive(self, log: Path | None) -> bool:
        """Whether a person is known to be at the session."""

    @abstractmethod
    def is_scripted(self, log: Path | None) -> bool:
        """Whether a program is known to drive the session."""

    def shows_server_rules(self) -> bool:
        """Whether the model is sure to get the MCP server's instructions, which are the rules."""
        return True

    def is_subagent(self, log: Path | None) -> bool:
        """Whether the session log shows a subagent that the event's `agent_id` does not."""
        return False

    def agent_of_call(self, fields: Fields, meta: Mapping[str, object]) -> str:
        """Return the id of the subagent whose hook calls the server, if its fields cannot say."""
        return ""

    def start_folder(self, log: Path | None, logged_folder: LoggedFolder) -> str | None:
        """Return the folder in which the session began. An event's `cwd` follows the agent's."""
        return logged_folder(log) if log and log.is_file() else None

    def session_export(self, session: str) -> tuple[str, str]:
        """Return a variable that names a file, and the line by which that gives a shell the id.

        Both are empty for a host that exports the session's id itself.
        """
        return "", ""

    def own_words(self, prompt: str) -> str:
        """Return the person's own part of a prompt, as capture will read it."""
        from afterword.text.prompt_directives import storable_text

        return storable_text(prompt)

    def context_output(self, event: str, text: str) -> Output:
        """Return the output that adds `text` to the model's context."""
        return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}

    def deciding_output(
        self, output: Output, decision: Literal["ask", "deny"], reason: str
    ) -> Output:
        """Return the output of a hook before a call, extended with a decision about the call."""
        specific = output.get("hookSpecificOutput")
        deciding = {"permissionDecision": decision, "permissionDecisionReason": reason}
        rest = specific if isinstance(specific, dict) else {"hookEventName": "PreToolUse"}
        return {"hookSpecificOutput": rest | deciding}

    def continue_output(self, text: str) -> Output:
        """Return the stop hook's output that makes the model continue with `text`."""
        return self.context_output("Stop", text)

    def failure_output(self, event: str, notice: str) -> Output:
        """Return the output that reports a failure to the person and the model.

        At a stop the model is not told, since that would prolong the turn.
        """
        for_model = {} if event in ("Reply", "Stop") else self.context_output(event, notice)
        return {"systemMessage": notice, **for_model}
