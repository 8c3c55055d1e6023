"""A request to the person's model, and the parsing of its answer, which is untrusted input."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from afterword.errors import DistillError
from afterword.records import Author, Caller, Memory
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.projects.locate import ProjectLocation
from afterword.text.escaping import replace_invalid_characters
from afterword.text.token_estimate import estimate_tokens

MAX_ANSWER_CHARACTERS = 64 * 1024


@dataclass(frozen=True)
class ModelRequest:
    """A completion request that any provider can send."""

    system: str
    prompt: str
    max_tokens: int = 16_384
    """For a provider that needs a limit. A model's reasoning counts towards it."""

    @property
    def tokens(self) -> int:
        """An estimate of the tokens that it sends."""
        return estimate_tokens(self.system) + estimate_tokens(self.prompt)


class Task(Protocol):
    """One request, and what to do with its answer."""

    @property
    def request(self) -> ModelRequest: ...

    def store(self, answer: str) -> int:
        """Apply the answer, and return how many memories it wrote. Raises AfterwordError."""


def workspace_of(
    runtime: Runtime, project: str, host: str, session: str | None = None
) -> Workspace:
    """Return the workspace in which the person's model reads and writes: an agent's."""
    caller, location = Caller(Author.AGENT, host, session), ProjectLocation(project, {}, id=project)
    return Workspace(runtime, Path.home(), caller, at=location)


def to_json(data: object) -> str:
    """Serialize a request's data. As JSON strings, no text can imitate the structure."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def label_of(memory: Memory) -> str:
    """Return the name that a request gives a memory. It is not its id, which the model may cite."""
    return f"m{zlib.crc32(memory.text.encode()):08x}"[:6]


def parse_answer(answer: str, key: str, kind: type) -> Mapping[str, object]:
    """Return the answer's JSON object, whose `key` must be of that kind. Raises DistillError."""
    # A local model's reasoning comes as part of its answer.
    if not answer.lstrip().startswith(("{", "`")):
        answer = answer.split("</think>", 1)[-1]
    try:
        # Models often wrap JSON in a code fence or a sentence.
        parsed, _ = json.JSONDecoder().raw_decode(answer[:MAX_ANSWER_CHARACTERS], answer.index("{"))
        # An escape can stand for half a character.
        parsed = json.loads(replace_invalid_characters(to_json(parsed)))
    except (ValueError, RecursionError):
        raise DistillError("The model's answer was not JSON.") from None
    if not isinstance(parsed.get(key), kind):
        raise DistillError(f'The model\'s answer had no valid "{key}".')
    return dict(parsed)
