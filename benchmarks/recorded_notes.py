"""Replays a model's recorded answers to the product's requests for notes."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from afterword.distill import notes
from afterword.distill.request import ModelRequest
from afterword.runtime.resources import Runtime
from benchmarks import sandbox

FILE_NAME = "answers.jsonl"
_KEYED_LINES = 4
_KEYED_LETTERS = 30


def key_of(request: ModelRequest) -> str:
    """Identify the part of a session in a request, whatever its dates, folder and memories."""
    lines = json.loads(request.prompt)["session"]
    said = [text for label, text in lines if label in ("person", "script", "agent")]
    starts = (re.sub(r"\S*/\S*|\W", "", text)[:_KEYED_LETTERS] for text in said[:_KEYED_LINES])
    return sandbox.digest(*starts)


class RecordedModel:
    """Answers from files of `{"key", "answer"}` lines, and counts what it was sent."""

    def __init__(self, files: Iterable[Path]) -> None:
        rows = (row for file in files for row in sandbox.read_records(file))
        self._answers = {row["key"]: json.dumps(row["answer"]) for row in rows}
        self.requests = self.unanswered = self.tokens = 0

    def __call__(self, request: ModelRequest) -> str | None:
        answer = self._answers.get(key_of(request))
        self.requests += 1
        self.unanswered += answer is None
        self.tokens += request.tokens
        return answer


def distill(
    runtime: Runtime,
    model: Callable[[ModelRequest], str | None],
    after_each: Callable[[], object] = lambda: None,
    is_over: Callable[[str], bool] = lambda _: True,
) -> None:
    """Distill the pending sessions that are over, oldest first, as if each had just ended."""
    with runtime.database.read() as tables:
        pending = [each for each in tables.distilled.pending() if is_over(each.name)]
    for session in reversed(pending):
        while task := notes.next_task(runtime, session):
            task.store(model(task.request) or '{"notes": []}')
            after_each()
