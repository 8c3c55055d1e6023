"""Pairs an agent's tool calls with their results, in any host's session log."""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from afterword.history.logs.events import Call, Item, Outcome, Role
from afterword.history.logs.fields import Row, name_field, objects, replace_surrogates, string
from afterword.text.caches import put_bounded
from afterword.text.error_lines import head_and_tail
from afterword.text.exit_status import has_succeeded
from afterword.text.shell_commands import patched_paths, without_heredocs

# Far more than is stored, so that a secret is redacted before truncation hides its pattern.
_COMMAND_CHARACTERS = 16 * 1024
_MAX_PATHS = 1000
_DEFAULT_CAPACITY = 1000

T = TypeVar("T")


class BoundedMap(Generic[T]):
    """A bounded map by id, which evicts its oldest entry (FIFO)."""

    def __init__(self, capacity: int = _DEFAULT_CAPACITY) -> None:
        self._capacity = capacity
        self._values: dict[str | None, T] = {}

    def get(self, key: str | None) -> T | None:
        return self._values.get(key)

    def put(self, key: str | None, value: T) -> None:
        if key is not None:
            put_bounded(self._values, key, value, self._capacity)


class CallTracker:
    """Tracks recent commands and edits by call id, and fills in their outcomes."""

    def __init__(self) -> None:
        self._calls: BoundedMap[list[Call]] = BoundedMap()

    def has(self, call_id: str | None) -> bool:
        return self._calls.get(call_id) is not None

    def is_pending(self, call_id: str | None) -> bool:
        """Whether the call is known and has no final outcome yet."""
        return any(not call.has_ended for call in self._calls.get(call_id) or ())

    def command(self, call_id: str | None, command: object, cwd: str | None) -> list[Item]:
        """Start tracking a shell command, or the edits that it makes if it is `apply_patch`."""
        text = string(command).strip()
        if "apply_patch" in text and (paths := patched_paths(text)):
            return self.edits(call_id, paths, cwd)
        text = without_heredocs(text)[:_COMMAND_CHARACTERS]
        return self._start(call_id, [Call("command", text, cwd)] if text else [])

    def edits(self, call_id: str | None, paths: Sequence[object], cwd: str | None) -> list[Item]:
        """Start tracking an edit of each path."""
        named = dict.fromkeys(name_field({"path": path}, "path") for path in paths[:_MAX_PATHS])
        return self._start(call_id, [Call("edit", path, cwd) for path in named if path])

    def append_output(self, call_id: str | None, output: str) -> None:
        """Append output to a command that is still running."""
        for call in self._calls.get(call_id) or ():
            if call.kind == "command" and not call.has_ended:
                call.output = head_and_tail(f"{call.output}\n{head_and_tail(output)}")

    def finish(self, call_id: str | None, outcome: Outcome, output: str = "") -> None:
        """Set the call's outcome. The first known one wins, since hosts log some results twice."""
        self.append_output(call_id, output)
        for call in self._calls.get(call_id) or ():
            if not call.has_ended:
                needs_check = call.kind == "command" and outcome == "ok"
                is_unverified = needs_check and not has_succeeded(call.text, call.output)
                call.outcome = "unknown" if is_unverified else outcome
                call.output = replace_surrogates(call.output) if outcome == "failed" else ""
                call.has_ended = outcome != "unknown"

    def _start(self, call_id: str | None, calls: list[Call]) -> list[Item]:
        self._calls.put(call_id, calls)
        return [*calls]


def subfolder(cwd: str | None, folder: str | None) -> str | None:
    """Return where a call runs that names a `folder`, which may be relative or on a drive."""
    if folder is None:
        return cwd
    return folder if ":" in folder[:2] else str(PurePosixPath(cwd or "", folder))


def dialog(question: Row, answers: Iterable[object]) -> list[tuple[Role, str]]:
    """Return a question dialog as two messages: the agent's question and the person's answer.

    The question includes the descriptions of the chosen options. Empty if there is no answer.
    """
    chosen = list(dict.fromkeys(filter(None, (string(each).strip() for each in answers))))
    described = [
        f"- {string(option['label'])}: {description}"
        for option in objects(question.get("options"))
        if option.get("label") in chosen and (description := string(option.get("description")))
    ]
    question_text = "\n".join([string(question.get("question")), *described])
    return [("assistant", question_text), ("user", "\n".join(chosen))] if chosen else []
