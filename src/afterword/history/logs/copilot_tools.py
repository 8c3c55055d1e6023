"""Parses Copilot CLI's tool calls, and the person's messages inside their results."""

import re

from afterword.history.logs.calls import BoundedMap, CallTracker, dialog
from afterword.history.logs.events import Item, Role
from afterword.history.logs.fields import Row, malformed_row_gap, name_field, object_field, string
from afterword.text.shell_commands import patched_paths

_SHELLS = ("bash", "powershell")
_POLLS = ("read_bash", "read_powershell", "write_bash", "write_powershell")
_EDITORS = ("create", "edit", "str_replace", "str_replace_editor")
_QUESTION, _PLAN = "ask_user", "exit_plan_mode"
_HOOK_CONTEXT = r'(?:Tool "[^"\n]{1,200}" \w+\. )?Additional guidance from \w+ hooks:'
_EXIT = r"(?m)^<(?:[^<>\n]{1,200} completed|exited) with exit code (-?\d{1,12})>$"
_RUNNING = r"(?m)^<command (?:started in [a-z ]{1,30} )?with shellId: ([^\s>]{1,200}).*"
_REFUSAL = r"(?s)The user rejected this tool call\.?(?: User feedback: (.*))?"
_ANSWER = r"(?s)User (?:selected|responded):(.*)"
_PLAN_FEEDBACK = r"(?s)Plan not approved\. User feedback:(.*)Please update the plan based on"


class CopilotTools:
    """Extracts commands, edits, plans and dialogs from one session's tool events."""

    def __init__(self) -> None:
        self._calls = CallTracker()
        self._ignored: BoundedMap[bool] = BoundedMap()
        self._dialogs: BoundedMap[tuple[str, str]] = BoundedMap()
        # A command that outlasts its call is polled by another, under its shell's id.
        self._started_by: BoundedMap[str] = BoundedMap()
        self._polled: BoundedMap[str | None] = BoundedMap()
        self._commands: BoundedMap[bool] = BoundedMap()

    def ignore(self, call_id: str) -> None:
        """Leave out a call that the person made with `!`, and not the agent."""
        self._ignored.put(call_id, True)

    def start(self, call_id: str, event: Row, cwd: str | None) -> list[Item]:
        """Return the commands or edits of a call."""
        tool, arguments = name_field(event, "toolName"), object_field(event, "arguments")
        if self._ignored.get(call_id):
            return []
        if tool == "apply_patch":
            patch = string(event.get("arguments")) or "\n".join(map(string, arguments.values()))
            return self._calls.edits(call_id, patched_paths(patch), cwd)
        if tool is None or (tool in (*_SHELLS, *_EDITORS) and not arguments):
            return [malformed_row_gap("tool.execution_start")]
        if tool in _SHELLS:
            self._commands.put(call_id, True)
            return self._calls.command(call_id, arguments.get("command"), cwd)
        if tool in _EDITORS and arguments.get("command") != "view":
            return self._calls.edits(call_id, [arguments.get("path")], cwd)
        if tool in _POLLS:
            self._polled.put(call_id, self._started_by.get(name_field(arguments, "shellId")))
        elif tool in (_QUESTION, _PLAN):
            shown = (string(arguments.get(x)) for x in ("question", "message", "summary"))
            self._dialogs.put(call_id, (tool, next(filter(None, shown), "")))
        return []

    def complete(self, call_id: str, event: Row) -> list[tuple[Role, str]]:
        """Record the call's outcome, and return the messages of its dialog, if any."""
        error = object_field(event, "error")
        output = string(object_field(event, "result").get("content") or error.get("message"))
        if "Additional guidance from" in output:
            output = re.split(_HOOK_CONTEXT, output, maxsplit=1)[0].rstrip()
        is_success = bool(event.get("success"))
        if not is_success and (refusal := re.match(_REFUSAL, output)):
            self._calls.finish(call_id, "refused")
            return [("user", refusal[1])] if refusal[1] else []
        if shown := self._dialogs.get(call_id):
            return _dialog_messages(*shown, output)
        if command_id := call_id if self._commands.get(call_id) else self._polled.get(call_id):
            self._finish_command(command_id, event, output)
        elif error.get("code") != "denied":
            self._calls.finish(call_id, "ok" if is_success else "failed")
        return []

    def _finish_command(self, call_id: str, event: Row, output: str) -> None:
        codes = re.findall(_EXIT, output)
        code = object_field(event, "shellExecution").get(
            "exitCode", int(codes[-1]) if codes else None
        )
        if isinstance(code, int):
            self._calls.finish(call_id, "failed" if code else "ok", re.sub(_EXIT, "", output))
        elif running := re.search(_RUNNING, output):
            self._started_by.put(running[1], call_id)
            self._calls.append_output(call_id, output[: running.start()])


def _dialog_messages(tool: str, shown: str, output: str) -> list[tuple[Role, str]]:
    if tool == _PLAN:
        feedback = re.match(_PLAN_FEEDBACK, output)
        return [("assistant", shown), ("user", feedback[1] if feedback else "")]
    answer = re.match(_ANSWER, output)
    return dialog({"question": shown}, [answer[1]]) if answer else []
