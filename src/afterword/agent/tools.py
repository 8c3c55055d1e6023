"""The agents' tools. Each is defined once here, for every host."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from afterword.agent import answers
from afterword.errors import InvalidInput
from afterword.library import Library
from afterword.records import Importance, Kind, Placement, Scope

Schema = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    properties: Mapping[str, Schema]
    required: tuple[str, ...]
    handler: Callable[..., str]
    writes: bool = False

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

    def run(self, library: Library, arguments: object) -> str:
        """Raises InvalidInput for bad arguments, and whatever the library raises."""
        import fastjsonschema

        if isinstance(arguments, dict):
            # Models often send null for an argument that they mean to leave out.
            arguments = {name: value for name, value in arguments.items() if value is not None}
        try:
            valid = self._validate(arguments)
        except fastjsonschema.JsonSchemaValueException as error:
            problem = error.message.removeprefix("data.").replace("data ", "the arguments ", 1)
            raise InvalidInput(
                f"Invalid call: {problem[:300]}. {self.name} takes: {', '.join(self.properties)}."
            ) from None
        return self.handler(library, **valid)

    @cached_property
    def _validate(self) -> Callable[[object], dict[str, Any]]:
        import fastjsonschema  # Not needed until a tool is called.

        validate: Callable[[object], dict[str, Any]] = fastjsonschema.compile(self.parameters)
        return validate


def find_tool(name: str) -> Tool:
    for tool in TOOLS:
        if tool.name == name:
            return tool
    raise InvalidInput(f"There is no tool {name[:60]!r}. Restart the host to renew its tool list.")


def _recall(library: Library, query: str, limit: int = 5, scope: str | None = None) -> str:
    return answers.search_text(library, query, int(limit), scope)


def _show(library: Library, id: str) -> str:
    return answers.detail_text(library, library.show(id))


def _remember(library: Library, text: str, scope: str | None = None, **fields: Any) -> str:
    outcome = library.remember(text, personal=scope == Scope.PERSONAL, **fields)
    return answers.outcome_text(library, outcome)


def _update(
    library: Library,
    id: str,
    place: str | None = None,
    target: str = "",
    scope: str | None = None,
    **fields: Any,
) -> str:
    fields["personal"] = scope and scope == Scope.PERSONAL
    if place:
        outcome = library.place(id, place, target.replace(",", " ").split(), **fields)
    elif target:
        raise InvalidInput("Invalid call: target goes with place.")
    else:
        outcome = library.update(id, **fields)
    return answers.outcome_text(library, outcome)


def _forget(library: Library, id: str) -> str:
    return answers.outcome_text(library, library.forget(id))


def _tree(library: Library, id: str | None = None) -> str:
    return answers.tree_text(library, id)


def _text(description: str | None = None) -> Schema:
    return {"type": "string", **({"description": description} if description else {})}


def _one_of(choices: type[Kind | Scope | Importance | Placement]) -> Schema:
    return {"type": "string", "enum": [choice.value for choice in choices]}


_FIELDS: dict[str, Schema] = {
    "text": _text(),
    "title": _text(),
    "kind": _one_of(Kind),
    "scope": _one_of(Scope),
    "importance": _one_of(Importance),
    "pinned": {"type": "boolean"},
    "tags": {"type": "array", "items": _text()},
    "parent": _text(),
    "supersedes": _text("id that this replaces"),
    "expires": _text("YYYY-MM-DD"),
}

TOOLS = (
    Tool(
        "memory_recall",
        "Search memories and past sessions.",
        {"query": _text(), "limit": {"type": "integer", "minimum": 1}, "scope": _one_of(Scope)},
        ("query",),
        _recall,
    ),
    Tool("memory_show", "Read one record in full.", {"id": _text()}, ("id",), _show),
    Tool(
        "memory_remember",
        "Save one lasting fact. An important one needs a parent id. Personal, rule and pinned "
        "ones wait for the person's review.",
        _FIELDS,
        ("text",),
        _remember,
        writes=True,
    ),
    Tool(
        "memory_update",
        "Change a memory, or settle a held one with place and target.",
        {"id": _text(), "place": _one_of(Placement), "target": _text("id, or ids to merge")}
        | _FIELDS,
        ("id",),
        _update,
        writes=True,
    ),
    Tool(
        "memory_forget",
        "Stop recalling a wrong or outdated record.",
        {"id": _text()},
        ("id",),
        _forget,
        writes=True,
    ),
    Tool(
        "memory_tree", "List memories' titles as a tree, or one branch.", {"id": _text()}, (), _tree
    ),
)
