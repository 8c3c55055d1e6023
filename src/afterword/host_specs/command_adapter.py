"""`CommandAdapter`: the base of the adapters of hosts whose hooks can only be commands."""

import json
import os
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from afterword.host_specs import HOST_PID_VARIABLE, host_process
from afterword.host_specs.fields import Fields, text
from afterword.host_specs.hook_adapter import HookAdapter, Output, OutputCap, ResultEvent

SUCCEEDED, FAILED = "PostToolUse", "PostToolUseFailure"

_RESULT_EVENTS: Mapping[str, ResultEvent] = {
    SUCCEEDED: ResultEvent(("output",), has_failed=False),
    FAILED: ResultEvent(("output",), has_failed=True),
}


class Answer(NamedTuple):
    """The parts of an output. Each may be empty."""

    context: str
    message: str
    """For the person."""
    decision: str
    reason: str


class CommandAdapter(HookAdapter):
    """Translates a host's events and our answers. All recall about a call comes after it."""

    cap = OutputCap(bytes=9500)
    result_events = _RESULT_EVENTS
    asking_modes: tuple[str, ...] = ("",)
    """These hosts report no permission mode."""
    variable_names: tuple[str, ...] = (HOST_PID_VARIABLE,)
    headless_arguments: tuple[str, ...] = ()
    editor_arguments: tuple[str, ...] = ()
    """The arguments with which the host runs for a program, and for a person with no terminal."""

    def __init__(self) -> None:
        # A host leaves raw mode while it runs an editor, or as it exits.
        self._with_person: set[int] = set()

    @abstractmethod
    def rename(self, name: str, fields: Fields) -> tuple[str, Fields]:
        """Return what `translate` does, given the name that `command_events` has for the event."""

    @abstractmethod
    def respond(self, answer: Answer, fields: Fields) -> list[Mapping[str, object]]:
        """Return the objects to print, a line each. Their empty values are left out."""

    def translate(self, name: str, fields: Fields) -> tuple[str, Fields]:
        ours = self.command_events.get(name)
        return self.rename(ours, fields) if ours else (f"{self.host}:{name}", fields)

    def printed(self, output: Output, fields: Fields) -> str:
        specific = ("additionalContext", "permissionDecision", "permissionDecisionReason")
        context, decision, reason = (text(output, f"hookSpecificOutput.{x}") for x in specific)
        answer = Answer(context, text(output, "systemMessage"), decision, reason)
        rows = ({key: x for key, x in row.items() if x} for row in self.respond(answer, fields))
        return "\n".join(json.dumps(row) for row in rows if row)

    def is_interactive(self, log: Path | None) -> bool:
        return self._driver() == "person"

    def is_scripted(self, log: Path | None) -> bool:
        return self._driver() == "program"

    def _host_pid(self) -> int | None:
        given = self.variables.get(HOST_PID_VARIABLE, "")
        return int(given) if os.name == "posix" and given.isascii() and given.isdigit() else None

    def _host_arguments(self) -> list[str]:
        pid = self._host_pid()
        return [] if pid is None else host_process.arguments_of(pid)

    def _driver(self) -> Literal["person", "program", "unknown"]:
        if (pid := self._host_pid()) is None:
            return "unknown"
        if pid not in self._with_person:
            words = {word.partition("=")[0] for word in self._host_arguments()}
            if not words:
                return "unknown"
            has_person = words.intersection(self.editor_arguments) or host_process.reads_keys(pid)
            if not has_person or words.intersection(self.headless_arguments):
                return "program"
            self._with_person.add(pid)
        return "person"
