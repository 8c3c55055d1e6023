"""Parses Claude Code's tool calls, and the person's messages inside their results."""

import re

from afterword.history.logs.calls import BoundedMap, CallTracker, dialog
from afterword.history.logs.events import Item, Outcome, Role
from afterword.history.logs.fields import (
    Row,
    malformed_row_gap,
    name_field,
    object_field,
    objects,
    string,
    texts,
)

_SHELLS = ("Bash", "PowerShell")
_PATH_FIELDS: dict[str | None, str] = {
    "Edit": "file_path",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
    "Write": "file_path",
}
_MAX_EARLY_RESULTS = 8
_ANSWERS_CHARACTERS = 30_000
_QUESTION, _PLAN = "AskUserQuestion", "ExitPlanMode"
_REFUSALS = (
    "The user doesn't want to proceed with this tool use",
    "The user doesn't want to take this action",
    "The agent proposed a plan that was rejected by the user",
    "Permission for this tool use was denied. The tool use was rejected",
)
_REFUSAL_WORDS = r"(?s)[^\n]*?[Tt]he user said:(.*?)(?:\n\nNote: The user's next message .*)?"
_NOT_RUN = ("<tool_use_error>", "Permission ", "[Request interrupted")
_IN_BACKGROUND = r"Command (?:running in |was (?:manually )?(?:moved to the )?)background"
_ANSWERED = r"(?:User has answered your questions|Your questions have been answered): "
_ANSWER = r'(?s)"([^"]{1,2000})"="(.{1,20000}?)"(?=, "|\.\s*\Z|\. You can now| user notes: |\Z)'


class ClaudeCodeTools:
    """Extracts commands, edits, plans and dialogs from one transcript's tool blocks."""

    def __init__(self) -> None:
        self._calls = CallTracker()
        self._names: BoundedMap[str | None] = BoundedMap()
        # A quick call's result can be logged a few rows before the call.
        self._early_results: BoundedMap[tuple[Row, Row]] = BoundedMap(_MAX_EARLY_RESULTS)

    def use(self, block: Row, cwd: str | None) -> list[Item]:
        """Return the commands or edits of a `tool_use` block."""
        tool, call_id, arguments = (
            name_field(block, "name"),
            name_field(block, "id"),
            block.get("input"),
        )
        self._names.put(call_id, tool)
        if tool not in _SHELLS and tool not in _PATH_FIELDS:
            return []
        if not isinstance(arguments, dict):
            return [malformed_row_gap("tool_use")]
        if tool in _SHELLS:
            calls = self._calls.command(call_id, arguments.get("command"), cwd)
        else:
            calls = self._calls.edits(call_id, [arguments.get(_PATH_FIELDS[tool])], cwd)
        if early := self._early_results.get(call_id):
            self.result(*early)
        return calls

    def result(self, row: Row, block: Row) -> list[tuple[Role, str]]:
        """Record the call's outcome, and return the messages of its dialog, if any."""
        call_id = name_field(block, "tool_use_id")
        if self._names.get(call_id) is None:
            self._early_results.put(call_id, (row, block))
        output = "\n".join(texts(block.get("content")) or ())
        decision = object_field(row, "permissionDecision")
        if not block.get("is_error"):
            if not re.match(_IN_BACKGROUND, output):
                self._calls.finish(call_id, "ok", output)
            return _answers(row, output) if self._names.get(call_id) == _QUESTION else []
        # A tool that ran can print anything, including these sentences.
        if output.startswith(_REFUSALS) and decision.get("decision") != "accept":
            self._calls.finish(call_id, "refused")
            feedback = re.fullmatch(_REFUSAL_WORDS, output)
            return [("user", feedback[1])] if feedback else []
        has_run = not output.startswith(_NOT_RUN) and decision.get("decision") != "reject"
        is_edit = self._names.get(call_id) in _PATH_FIELDS
        outcome: Outcome = "failed" if has_run or is_edit else "unknown"
        self._calls.finish(call_id, outcome, output)
        return []

    def plan_in(self, row: Row, block: Row) -> str:
        """Return the plan in an `ExitPlanMode` call or result, or "".

        Some releases log the plan in the call, and others only in its result.
        """
        if block.get("type") == "tool_use":
            return (
                string(object_field(block, "input").get("plan"))
                if block.get("name") == _PLAN
                else ""
            )
        is_plan = self._names.get(name_field(block, "tool_use_id")) == _PLAN
        return string(object_field(row, "toolUseResult").get("plan")) if is_plan else ""


def _answers(row: Row, output: str) -> list[tuple[Role, str]]:
    result = object_field(row, "toolUseResult")
    answers = object_field(result, "answers")
    if not answers and re.match(_ANSWERED, output):
        answers = dict(re.findall(_ANSWER, output[:_ANSWERS_CHARACTERS]))
    questions = {string(each.get("question")): each for each in objects(result.get("questions"))}
    messages = []
    for question, answer in answers.items():
        notes = object_field(object_field(result, "annotations"), question).get("notes")
        chosen = answer if isinstance(answer, list) else [answer]
        messages += dialog(questions.get(question, {"question": question}), [*chosen, notes])
    return messages
