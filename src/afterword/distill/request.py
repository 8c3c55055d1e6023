"""A request to the person's model, and the parsing of its answer, which is untrusted input."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from afterword.errors import DistillError
from afterword.records import Memory
from afterword.text.token_estimate import estimate_tokens

MAX_ANSWER_CHARACTERS = 64 * 1024


@dataclass(frozen=True)
class ModelRequest:
    """A completion request that any provider can send."""

    system: str
    prompt: str
    max_tokens: int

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


def to_json(data: object) -> str:
    """Serialize a request's data. As JSON strings, no text can imitate the structure."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def label_of(memory: Memory) -> str:
    """Return the name that a request gives a memory. It is not its id, which the model may cite."""
    return f"m{zlib.crc32(memory.text.encode()):08x}"[:6]


def parse_answer(answer: str, key: str) -> Mapping[str, object]:
    """Return the answer's JSON object, which must have `key`. Raises DistillError."""
    try:
        # Models often wrap JSON in a code fence or a sentence.
        parsed, _ = json.JSONDecoder().raw_decode(answer[:MAX_ANSWER_CHARACTERS], answer.index("{"))
    except (ValueError, RecursionError):
        raise DistillError("The model's answer was not JSON.") from None
    if key not in parsed:
        raise DistillError(f'The model\'s answer had no "{key}".')
    return dict(parsed)
