"""Tool definitions, their result types, and argument validation."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from afterword.agent.activity import Activity
from afterword.errors import InvalidInput
from afterword.records import Hit

Schema = dict[str, Any]

HIT_FIELDS = ("id", "title", "text", "trust", "date", "ref", "score", "kind", "scope", "marks")
RESULT_SCHEMA: Schema = {
    "type": "object",
    "properties": {
        "message": {"type": "string"},
        "status": {"type": "string"},
        "id": {"type": "string"},
        "hits": {"type": "array", "items": {"type": "object"}},
    },
    "required": ["message"],
}


@dataclass(frozen=True)
class ToolResult:
    """A tool's result: its text, and the records that the text shows."""

    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The same result for hosts that take structured data. See RESULT_SCHEMA."""
    listed: Sequence[str] = ()
    """The short ids of the records that have a line in the text."""
    found: Sequence[Hit] | None = None
    """The hits, if the call was a search."""
    opened: str | None = None
    """The id of the record that it shows in full, if any."""
    proposal: str | None = None
    """The id of a proposal that the call created, if the person should be asked about it now."""
    activity: Activity | None = None
    """What the person is told, if the call wrote."""

    @property
    def data(self) -> dict[str, Any]:
        """The structured result.

        Some hosts show the model only this, so `message` has everything that the other fields lack.
        """
        return {"message": self.text, **self.fields}

    def followed_by(self, line: str) -> "ToolResult":
        fields = self.data | {"message": f"{self.data['message']}\n{line}"}
        return replace(self, text=f"{self.text}\n{line}", fields=fields)


@dataclass(frozen=True)
class Question:
    """A confirmation that the host must get from the person before a tool runs."""

    reason: str
    token: str
    """Identifies exactly what was asked, so that the answer cannot be used for anything else."""
    declined: str = (
        "The person did not agree through a prompt, so it stays queued for their review."
    )
    """What the agent is told unless the person agrees."""
    shown: Mapping[str, str] = field(default_factory=dict)
    """The revisions of the memories that it is about."""


@dataclass(frozen=True)
class Tool:
    """An agent tool: its argument schema, its handler and its effects."""

    name: str
    description: str
    properties: Mapping[str, Schema]
    required: tuple[str, ...]
    handler: Callable[..., ToolResult]
    writes: bool = False
    is_destructive: bool = False
    """Whether a write changes or retires existing records, rather than adding one."""
    sends_externally: bool = False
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

    def validate(self, arguments: object) -> dict[str, Any]:
        """Validate the arguments against the schema. Raises InvalidInput.

        Models often send null for an argument that they mean to leave out, and some send every
        value as a string. So nulls are dropped, and a string that spells the declared type is read.
        """
        import fastjsonschema

        if isinstance(arguments, dict):
            typed = {x: _as_declared(y, self.properties.get(x, {})) for x, y in arguments.items()}
            arguments = {name: value for name, value in typed.items() if value is not None}
        try:
            return self._validator(arguments)
        except fastjsonschema.JsonSchemaValueException as error:
            problem = error.message.removeprefix("data.").replace("data ", "the arguments ", 1)
            takes = ", ".join(self.properties) or "no arguments"
            raise InvalidInput(
                f"Invalid call: {problem[:300]}. {self.name} takes: {takes}."
            ) from None

    @cached_property
    def _validator(self) -> Callable[[object], dict[str, Any]]:
        import fastjsonschema  # Not needed until a tool is called.

        validate: Callable[[object], dict[str, Any]] = fastjsonschema.compile(self.parameters)
        return validate


def _as_declared(value: object, schema: Schema) -> object:
    """Return what a string spells in JSON, if the schema declares another type than string."""
    declared = schema.get("type", "string")
    if not isinstance(value, str) or declared == "string":
        return value
    try:
        return json.loads(value.lower() if declared == "boolean" else value)
    except (ValueError, RecursionError):
        return value


def text(description: str | None = None) -> Schema:
    return {"type": "string", **({"description": description} if description else {})}


def one_of(choices: type[StrEnum]) -> Schema:
    return {"type": "string", "enum": [choice.value for choice in choices]}
