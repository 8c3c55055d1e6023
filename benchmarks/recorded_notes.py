"""Replays a model's recorded answers to the product's requests for notes."""

import json
import re
from collections.abc import Container
from pathlib import Path

from afterword.distill import notes
from afterword.distill.request import ModelRequest
from afterword.recall.embedding_backlog import EmbeddingBacklog
from afterword.runtime.resources import Runtime
from benchmarks import sandbox

FILE_NAME = "answers.jsonl"
ANSWERS_VARIABLE = "REPLAY_ANSWERS"
"""Names a file of `{"key", "answer"}` lines, from which a replay's catch-up takes notes."""
OPEN_VARIABLE = "REPLAY_OPEN_SESSIONS"
"""The ids of the sessions that have not ended, and so get no notes yet."""

_KEYED_LINES = 4
_KEYED_LETTERS = 30


def key_of(request: ModelRequest) -> str:
    """Identify the part of a session in a request, whatever its dates, folder and memories."""
    lines = json.loads(request.prompt)["session"]
    said = [text for label, text in lines if label in ("person", "script", "agent")]
    starts = (re.sub(r"\S*/\S*|\W", "", text)[:_KEYED_LETTERS] for text in said[:_KEYED_LINES])
    return sandbox.digest(*starts)


def distill(runtime: Runtime, file: Path, open_sessions: Container[str]) -> None:
    """Distill the pending sessions that have a recorded answer, oldest first."""
    answers = {row["key"]: json.dumps(row["answer"]) for row in sandbox.read_records(file)}
    with runtime.database.read() as tables:
        pending = [x for x in tables.distilled.pending() if x.name not in open_sessions]
    for session in reversed(pending):
        while (task := notes.next_task(runtime, session)) and key_of(task.request) in answers:
            task.store(answers[key_of(task.request)])
            sum(EmbeddingBacklog(runtime.embedder()).embed(runtime.database, history=False))
