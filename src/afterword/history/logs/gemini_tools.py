"""Parses Gemini CLI's tool calls, and the person's messages inside their results."""

import re

from afterword.history.logs.calls import BoundedMap, CallTracker, dialog
from afterword.history.logs.events import Item, Role
from afterword.history.logs.fields import (
    Row,
    json_object,
    malformed_row_gap,
    name_field,
    object_field,
    objects,
    string,
)

_SHELL = "run_shell_command"
_EDITORS = ("replace", "write_file")
_FINAL_STATUSES = ("success", "error", "cancelled")
_REFUSALS = ("User denied execution", "User did not allow tool call")
_OUTPUT = r"(?m)^(?:Output|Stdout): "
# The lines after the output. Older releases print each of them, with "(none)" for no value.
_FOOTER = r"(?:Exit Code|Signal|Background PIDs|Process Group PGID): (.*)|Error: \(none\)"
_PLAN_FEEDBACK = r"(?s)Plan rejected\. User feedback: (.*)\n\nThe plan is stored at: "


class GeminiTools:
    """Extracts commands, edits and dialogs from one session's calls, each logged repeatedly."""

    def __init__(self) -> None:
        self._calls = CallTracker()
        self._ended: BoundedMap[bool] = BoundedMap()

    def start(self, call_id: str, call: Row) -> list[Item]:
        """Return the call's commands or edits, the first time that it is logged."""
        tool, arguments = call.get("name"), call.get("args")
        if self._calls.has(call_id) or (tool != _SHELL and tool not in _EDITORS):
            return []
        if not isinstance(arguments, dict):
            return [malformed_row_gap("toolCalls")]
        if tool in _EDITORS:
            return self._calls.edits(call_id, [arguments.get("file_path")], None)
        folder = name_field(arguments, "dir_path") or name_field(arguments, "directory")
        return self._calls.command(call_id, arguments.get("command"), folder)

    def advance(self, call_id: str, call: Row) -> list[tuple[Role, str]]:
        """Record the outcome of a call that has just ended, and return its dialog, if any."""
        tool, status = call.get("name"), call.get("status")
        if status not in _FINAL_STATUSES or self._ended.get(call_id):
            return []
        self._ended.put(call_id, True)
        output = _output(call)
        if status == "cancelled":
            if any(refusal in output.partition("\n")[0] for refusal in _REFUSALS):
                self._calls.finish(call_id, "refused")
        elif tool == _SHELL:
            self._finish_command(call_id, output)
        elif tool == "ask_user":
            return _answers(object_field(call, "args"), output)
        elif tool == "exit_plan_mode":
            return [("user", match[1])] if (match := re.match(_PLAN_FEEDBACK, output)) else []
        else:
            self._calls.finish(call_id, "ok" if status == "success" else "failed")
        return []

    def _finish_command(self, call_id: str, output: str) -> None:
        # Without that line, it did not run, was cancelled or went to the background.
        if output.startswith("Command ") or not (start := re.search(_OUTPUT, output)):
            return
        lines = output[start.end() :].split("\n")
        footer: dict[str, str] = {}
        while lines and (match := re.fullmatch(_FOOTER, lines[-1])):
            footer.setdefault(lines.pop().partition(":")[0], match[1])
        if footer.get("Signal", "(none)") == "(none)":
            has_failed = footer.get("Exit Code", "0") != "0"
            printed = "\n".join(lines).removeprefix("(empty)")
            self._calls.finish(call_id, "failed" if has_failed else "ok", printed)


def _output(call: Row) -> str:
    """Return what the tool itself answered, without its frame or the context that hooks added."""
    result = next((x for x in objects(call.get("result")) if "functionResponse" in x), {})
    response = object_field(object_field(result, "functionResponse"), "response")
    text = string(response.get("output") or response.get("error"))
    text = text.partition("\n\n<hook_context>")[0]
    return text.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")


def _answers(arguments: Row, output: str) -> list[tuple[Role, str]]:
    answers = object_field(json_object(output) or {}, "answers")
    questions = enumerate(objects(arguments.get("questions")))
    return [x for number, each in questions for x in dialog(each, [answers.get(str(number))])]
