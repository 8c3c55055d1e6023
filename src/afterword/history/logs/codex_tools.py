"""Parses Codex's tool calls, in each form that its releases have logged."""

import re
import shlex

from afterword.history.logs.calls import BoundedMap, CallTracker, dialog, subfolder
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
from afterword.text.shell_commands import patched_paths

_SHELLS = ("exec_command", "shell", "shell_command", "container.exec")
_TOOLS = (*_SHELLS, "apply_patch", "write_stdin", "request_user_input")
_STATUS = r"(?m)^(?:(?:Process exited with code|Exit code:) (-?\d{1,12})|.* session ID (\d+))$"
_REFUSED = r"(?:exec command|patch) rejected by user(?! approval)|.*Rejected\(\W+rejected by user"
_SANDBOX_DENIAL = r'(?s)exec_command failed for .*?aggregated_output: StreamOutput \{ text: \\"(.*)'
_HEADER_CHARACTERS = 32 * 1024


class CodexTools:
    """Extracts commands, edits and dialogs from one rollout's tool calls."""

    def __init__(self) -> None:
        self._calls = CallTracker()
        # A command that outlasts its call is polled by `write_stdin`, under its process's id.
        self._started_by: BoundedMap[str | None] = BoundedMap()
        self._polled: BoundedMap[str | None] = BoundedMap()
        self._questions: BoundedMap[list[Row]] = BoundedMap()

    def call(self, item: Row, cwd: str | None) -> list[Item]:
        """Return the commands or edits of a tool call."""
        tool, call_id = name_field(item, "name"), name_field(item, "call_id")
        if item.get("type") == "local_shell_call":
            return self._calls.command(
                call_id, _command(object_field(item, "action").get("command")), cwd
            )
        if tool not in _TOOLS:
            return []
        arguments = (
            {"input": item["input"]} if "input" in item else json_object(item.get("arguments"))
        )
        if arguments is None:
            return [malformed_row_gap("function_call")]
        if tool == "write_stdin":
            self._polled.put(call_id, self._started_by.get(str(arguments.get("session_id"))))
            return []
        if tool == "request_user_input":
            self._questions.put(call_id, objects(arguments.get("questions")))
            return []
        cwd = subfolder(cwd, name_field(arguments, "workdir"))
        if tool == "apply_patch":
            return self._calls.edits(call_id, patched_paths(string(arguments.get("input"))), cwd)
        return self._calls.command(
            call_id, _command(arguments.get("cmd") or arguments.get("command")), cwd
        )

    def output(self, item: Row) -> list[tuple[Role, str]]:
        """Record the call's outcome, and return the messages of its dialog, if any."""
        call_id, output = name_field(item, "call_id"), item.get("output")
        if questions := self._questions.get(call_id):
            answers = object_field(json_object(output) or {}, "answers")
            return [
                message for each in questions for message in dialog(each, _answers(answers, each))
            ]
        polled = self._polled.get(call_id)
        if self._calls.is_pending(polled or call_id):
            if not isinstance(output, str):
                output = "\n".join(string(each.get("text")) for each in objects(output))
            self._parse_outcome(polled or call_id, output, is_poll=bool(polled))
        return []

    def command_ended(self, call_id: str | None, end: Row, cwd: str | None) -> list[Item]:
        """Record a command's outcome, and return the command if no call announced it.

        One that the agent ran from a script has no call of its own.
        """
        is_agents = end.get("source") not in ("user_shell", "unified_exec_interaction")
        is_new = is_agents and call_id is not None and not self._calls.has(call_id)
        items = self._calls.command(call_id, _command(end.get("command")), cwd) if is_new else []
        if end.get("status") == "declined":
            self._record_declined(call_id, end)
        elif isinstance(code := end.get("exit_code"), int):
            self._record_exit(call_id, code, string(end.get("aggregated_output")))
        return items

    def patch_ended(self, call_id: str | None, end: Row, cwd: str | None) -> list[Item]:
        is_new = call_id is not None and not self._calls.has(call_id)
        items = (
            self._calls.edits(call_id, list(object_field(end, "changes")), cwd) if is_new else []
        )
        if end.get("status") == "declined":
            self._record_declined(call_id, end)
        else:
            is_applied = end.get("success", end.get("status") == "completed")
            self._calls.finish(call_id, "ok" if is_applied else "failed")
        return items

    def _parse_outcome(self, call_id: str | None, output: str, *, is_poll: bool) -> None:
        wrapped = json_object(output) if output.startswith('{"output"') else None
        if wrapped and isinstance(code := object_field(wrapped, "metadata").get("exit_code"), int):
            return self._record_exit(call_id, code, string(wrapped["output"]))
        start = output[:_HEADER_CHARACTERS].replace("\nOutput:\nExit code: ", "\nExit code: ", 1)
        if status := re.search(_STATUS, start.partition("\nOutput:\n")[0]):
            printed = output.partition("\nOutput:\n")[2]
            if status[1]:
                return self._record_exit(call_id, int(status[1]), printed)
            self._started_by.put(status[2], call_id)
            self._calls.append_output(call_id, printed)
        elif denial := re.match(_SANDBOX_DENIAL, start):
            printed = denial[1].partition('\\", truncated_after_lines')[0]
            self._calls.finish(call_id, "failed", re.sub(r"\\+n", "\n", printed).replace("\\", ""))
        elif re.match(_REFUSED, start) and not is_poll:
            self._calls.finish(call_id, "refused")
        elif start.startswith(("apply_patch verification failed", "Success.")):
            self._calls.finish(call_id, "ok" if start.startswith("Success.") else "failed")
        return None

    def _record_declined(self, call_id: str | None, end: Row) -> None:
        """Record a refusal only if it was the person's: Codex also declines when it cannot ask."""
        if re.match(_REFUSED, string(end.get("stderr")) or string(end.get("aggregated_output"))):
            self._calls.finish(call_id, "refused")

    def _record_exit(self, call_id: str | None, code: int, output: str) -> None:
        self._calls.finish(call_id, "failed" if code else "ok", output)


def _command(value: object) -> str:
    """Return a command's text, from a string or from an argv such as `bash -lc COMMAND`."""
    if not isinstance(value, list):
        return string(value)
    arguments = [string(each) for each in value]
    is_wrapped = len(arguments) > 2 and arguments[-2].lower() in ("-c", "-lc", "-command")
    is_shell = is_wrapped and re.search(r"(?i)(?:sh|shell)(?:\.exe)?$", arguments[0])
    if arguments[:1] == ["apply_patch"]:
        return "\n".join(arguments)
    return arguments[-1] if is_shell else shlex.join(arguments)


def _answers(answers: Row, question: Row) -> list[str]:
    chosen = object_field(answers, string(question.get("id"))).get("answers")
    return (
        [string(x).removeprefix("user_note: ") for x in chosen] if isinstance(chosen, list) else []
    )
