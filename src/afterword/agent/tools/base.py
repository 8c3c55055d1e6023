"""What a tool is, and how its arguments are checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from afterword.errors import InvalidInput
from afterword.records import Hit

Schema = dict[str, Any]

HIT_FIELDS = ("id", "title", "text", "trust", "date", "ref", "score", "kind", "scope", "marks")
ANSWER_SCHEMA: Schema = {
    "type": "object",
    "properties": {
        "message": {"type": "string"},
        "status": {"type": "string"},
        "id": {"type": "string"},
        "hits": {"type": "array", "items": {"type": "object"}},
    },
    "required": ["message"],
}


class Answer(str):
    """A tool's text, with the same as `data` for a host that takes structured results.

    Some hosts show the model only the data, so its `message` holds all that the rest does not.
    """

    data: dict[str, Any]
    proposal: str | None
    """The id of what the call left waiting, if the person is worth asking at once."""
    found: Sequence[Hit] | None = None
    """What a search returned."""
    opened: str | None = None
    """The id of the record that it shows in full."""

    def __new__(cls, text: str, *, proposal: str | None = None, **data: Any) -> Self:
        answer = super().__new__(cls, text)
        answer.data, answer.proposal = {"message": text, **data}, proposal
        return answer

    def followed_by(self, note: str) -> "Answer":
        data = self.data | {"message": f"{self.data['message']}\n{note}"}
        return Answer(f"{self}\n{note}", proposal=self.proposal, **data)


@dataclass(frozen=True)
class Question:
    """What the host must ask the person before a tool runs."""

    reason: str
    token: str
    """Names exactly what was asked, so that the answer cannot be used for anything else."""
    declined: str = (
        "The person did not agree through a prompt, so it stays queued for their review."
    )
    """What the agent is told unless the person agrees."""
    shown: Mapping[str, str] = field(default_factory=dict)
    """The revisions of the memories that it is about."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    properties: Mapping[str, Schema]
    required: tuple[str, ...]
    handler: Callable[..., str]
    writes: bool = False
    alters: bool = False
    """Whether a write changes or retires what is there, rather than adding to it."""
    reaches_out: bool = False
    """Whether a call sends something off this machine."""
    question: Callable[..., Question] | None = None
    """Set for a tool that acts as the person, and so runs only once the person has agreed."""

    @property
    def stores(self) -> bool:
        """Whether a call saves knowledge. Forgetting writes, but saves nothing."""
        return self.writes and "text" in self.properties

    @property
    def parameters(self) -> Schema:
        return {
            "type": "object",
            "properties": dict(self.properties),
            "required": list(self.required),
            "additionalProperties": False,
        }

    def checked(self, arguments: object) -> dict[str, Any]:
        """Raises InvalidInput."""
        import fastjsonschema

        if isinstance(arguments, dict):
            # Models often send null for an argument that they mean to leave out.
            arguments = {name: value for name, value in arguments.items() if value is not None}
        try:
            return self._validate(arguments)
        except fastjsonschema.JsonSchemaValueException as error:
            problem = error.message.removeprefix("data.").replace("data ", "the arguments ", 1)
            takes = ", ".join(self.properties) or "no arguments"
            raise InvalidInput(
                f"Invalid call: {problem[:300]}. {self.name} takes: {takes}."
            ) from None

    @cached_property
    def _validate(self) -> Callable[[object], dict[str, Any]]:
        import fastjsonschema  # Not needed until a tool is called.

        validate: Callable[[object], dict[str, Any]] = fastjsonschema.compile(self.parameters)
        return validate


def text(description: str | None = None) -> Schema:
    return {"type": "string", **({"description": description} if description else {})}


def one_of(choices: type[StrEnum]) -> Schema:
    return {"type": "string", "enum": [choice.value for choice in choices]}
