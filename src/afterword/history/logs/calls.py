"""Pairs the agent's calls with their results, in any host's log."""

import re
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

from afterword.history.logs.events import Call, Item, Outcome, Role
from afterword.history.logs.fields import Row, encodable, name, objects, string
from afterword.text.exit_status import has_worked
from afterword.text.shell_commands import patched_paths, without_heredocs

# Far more than is stored, so that a secret is redacted before the cut that would hide its form.
_COMMAND_CHARACTERS = 16 * 1024
_OUTPUT_CHARACTERS = 8 * 1024
_MOST_PATHS = 1000
_MOST_REMEMBERED = 1000

T = TypeVar("T")


class Recent(Generic[T]):
    """Values by id, of which only the latest are kept."""

    def __init__(self, most: int = _MOST_REMEMBERED) -> None:
        self._most = most
        self._values: dict[str | None, T] = {}

    def get(self, key: str | None) -> T | None:
        return self._values.get(key)

    def put(self, key: str | None, value: T) -> None:
        if key is not None:
            self._values[key] = value
            if len(self._values) > self._most:
                del self._values[next(iter(self._values))]


class Calls:
    def __init__(self) -> None:
        self._calls: Recent[list[Call]] = Recent()

    def has(self, call_id: str | None) -> bool:
        return self._calls.get(call_id) is not None

    def awaits(self, call_id: str | None) -> bool:
        return any(not call.has_ended for call in self._calls.get(call_id) or ())

    def command(self, call_id: str | None, command: object, cwd: str | None) -> list[Item]:
        text = string(command).strip()
        if "apply_patch" in text and (paths := patched_paths(text)):
            return self.edits(call_id, paths, cwd)
        text = without_heredocs(text)[:_COMMAND_CHARACTERS]
        return self._start(call_id, [Call("command", text, cwd)] if text else [])

    def edits(self, call_id: str | None, paths: Sequence[object], cwd: str | None) -> list[Item]:
        named = dict.fromkeys(name({"path": path}, "path") for path in paths[:_MOST_PATHS])
        return self._start(call_id, [Call("edit", path, cwd) for path in named if path])

    def printed(self, call_id: str | None, output: str) -> None:
        """For a command that is still running."""
        for call in self._calls.get(call_id) or ():
            if call.kind == "command" and not call.has_ended:
                call.output = _ends(f"{call.output}\n{_ends(output)}")

    def finish(self, call_id: str | None, outcome: Outcome, output: str = "") -> None:
        """The first result that tells the outcome counts, since hosts log some twice."""
        self.printed(call_id, output)
        for call in self._calls.get(call_id) or ():
            if not call.has_ended:
                is_judged = call.kind == "command" and outcome == "ok"
                is_doubtful = is_judged and not has_worked(call.text, call.output)
                call.outcome = "unknown" if is_doubtful else outcome
                call.output = encodable(call.output) if outcome == "failed" else ""
                call.has_ended = outcome != "unknown"

    def _start(self, call_id: str | None, calls: list[Call]) -> list[Item]:
        self._calls.put(call_id, calls)
        return [*calls]


def dialog(question: Row, answers: Iterable[object]) -> list[tuple[Role, str]]:
    """The agent's question, with what it said of the chosen options, and the person's answer."""
    given = list(dict.fromkeys(filter(None, (string(each).strip() for each in answers))))
    described = [
        f"- {string(option['label'])}: {description}"
        for option in objects(question.get("options"))
        if option.get("label") in given and (description := string(option.get("description")))
    ]
    asked = "\n".join([string(question.get("question")), *described])
    return [("assistant", asked), ("user", "\n".join(given))] if given else []


def _ends(output: str) -> str:
    """The end begins with a whole line, since a cut one could show half of a secret."""
    if len(output) <= 2 * _OUTPUT_CHARACTERS:
        return output
    start, end = output[:_OUTPUT_CHARACTERS], output[-_OUTPUT_CHARACTERS:]
    return "\n".join([re.sub(r"\s\S{0,200}\Z", "", start), end.partition("\n")[2]])
