"""Maps the Harness's finished tool calls, as the shim reports them, to the turn policy's inputs."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from afterword.agent.inputs import CommandResult, ToolCall
from afterword.host_specs.dsh_tools import EDITOR_PATH_FIELDS, SHELLS, parse_shell_result
from afterword.text.escaping import replace_invalid_characters

# Each tool's kind, and the argument that is its subject.
_SUBJECTS: dict[str | None, tuple[Literal["command", "file", "search"], str]] = {
    **dict.fromkeys(SHELLS, ("command", "command")),
    **{tool: ("file", field) for tool, field in EDITOR_PATH_FIELDS.items()},
    "read": ("file", "file_path"),
    "grep": ("search", "pattern"),
    "glob": ("search", "pattern"),
}

CALL_FIELDS = {"arguments": sorted({field for _, field in _SUBJECTS.values()}), "output_of": SHELLS}
"""What the shim reports of a call. Nothing else of its arguments or result is needed."""


def inputs_of_call(call: Mapping[str, Any]) -> Iterator[ToolCall | CommandResult]:
    said = replace_invalid_characters(call.get("said", ""))
    kind, field = _SUBJECTS.get(call["name"], (None, None))
    # The model wrote the arguments, and the tool has reported any error in them.
    subject = replace_invalid_characters(call["arguments"].get(field, ""))
    if kind is None or not subject:
        yield ToolCall("other", (), said)
        return
    yield ToolCall(kind, (subject,), said)
    # There is no output of a command that was refused, or that could not be started.
    if "output" in call and (result := parse_shell_result(call["output"])):
        output, has_failed = result
        yield CommandResult(subject, replace_invalid_characters(output), has_failed)
