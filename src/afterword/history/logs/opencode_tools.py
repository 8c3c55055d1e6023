"""Parses OpenCode's tool parts, each of which holds a call and its result."""

import re

from afterword.history.logs.calls import CallTracker, dialog, subfolder
from afterword.history.logs.events import Item, Role
from afterword.history.logs.fields import (
    Row,
    malformed_row_gap,
    name_field,
    object_field,
    objects,
    string,
)
from afterword.text.shell_commands import patched_paths

_SHELL = "bash"
_EDITORS = ("edit", "multiedit", "write")
_PATCHERS = ("apply_patch", "patch")
_REFUSAL = (
    r"(?s)(?:Error: )?The user rejected permission to use this specific tool call"
    r"(?: with the following feedback: (.*))?"
)
_ID = "call"


def parse_call(part: Row, cwd: str | None) -> list[Item]:
    """Return the commands or edits of a tool part, with their outcomes."""
    tool, state = part.get("tool"), object_field(part, "state")
    if tool not in (_SHELL, *_EDITORS, *_PATCHERS):
        return []
    if not isinstance(arguments := state.get("input"), dict):
        return [malformed_row_gap("tool part")]
    tracker = CallTracker()
    if tool == _SHELL:
        folder = subfolder(cwd, name_field(arguments, "workdir"))
        calls = tracker.command(_ID, arguments.get("command"), folder)
    elif tool in _PATCHERS:
        calls = tracker.edits(_ID, patched_paths(string(arguments.get("patchText"))), cwd)
    else:
        calls = tracker.edits(_ID, [arguments.get("filePath")], cwd)
    metadata = object_field(state, "metadata")
    if _refusal(state):
        tracker.finish(_ID, "refused")
    elif tool == _SHELL:
        if isinstance(code := metadata.get("exit"), int):
            # A plugin can extend the result's output, but not this copy of it.
            output = string(metadata.get("output", state.get("output")))
            tracker.finish(_ID, "failed" if code else "ok", output)
    elif state.get("status") in ("completed", "error") and not metadata.get("interrupted"):
        tracker.finish(_ID, "ok" if state["status"] == "completed" else "failed")
    return calls


def words_in(part: Row) -> list[tuple[Role, str]]:
    """Return the messages inside a tool part: a dialog, or what was typed with a refusal."""
    state = object_field(part, "state")
    if refusal := _refusal(state):
        return [("user", refusal[1])] if refusal[1] else []
    answers = object_field(state, "metadata").get("answers")
    if part.get("tool") != "question" or not isinstance(answers, list):
        return []
    pairs = zip(objects(object_field(state, "input").get("questions")), answers, strict=False)
    return [x for each, chosen in pairs if isinstance(chosen, list) for x in dialog(each, chosen)]


def _refusal(state: Row) -> re.Match[str] | None:
    return re.match(_REFUSAL, string(state.get("error")))
