"""The default agent tools, and tool lookup. Each tool is defined once, for every host."""

from dataclasses import replace
from typing import Any

from afterword.agent.tools import render
from afterword.agent.tools.base import Schema, Tool, ToolResult, one_of, text
from afterword.agent.tools.optional import OPTIONAL_TOOLS
from afterword.api.library import Library
from afterword.errors import InvalidInput
from afterword.records import Importance, Kind, Placement, Scope
from afterword.settings import Settings


def offered_tools(settings: Settings) -> tuple[Tool, ...]:
    return DEFAULT_TOOLS + OPTIONAL_TOOLS if settings.tools == "all" else DEFAULT_TOOLS


def find_tool(name: str, settings: Settings) -> Tool:
    for tool in offered_tools(settings):
        if tool.name == name:
            return tool
    raise InvalidInput(f"There is no tool {name[:60]!r}. Restart the host to renew its tool list.")


def _recall(
    library: Library, query: str = "", limit: int | None = None, **options: Any
) -> ToolResult:
    if not (query or options.get("date")):
        raise InvalidInput("Invalid call: give a query or a date.")
    # One more than fits, so that the result can say that it was truncated.
    max_hits = limit and min(int(limit), render.MAX_SEARCH_HITS + 1)
    return render.search_result(library.recall(query, max_hits, **options))


def _show(library: Library, id: str) -> ToolResult:
    return render.detail_result(library, library.show(id))


def _remember(library: Library, text: str, scope: str | None = None, **fields: Any) -> ToolResult:
    outcome = library.remember(text, personal=scope == Scope.PERSONAL, **fields)
    return render.outcome_result(library, outcome)


def _update(
    library: Library,
    id: str,
    place: str | None = None,
    target: str = "",
    scope: str | None = None,
    **fields: Any,
) -> ToolResult:
    fields["personal"] = scope and scope == Scope.PERSONAL
    if place:
        outcome = library.place(id, place, target.replace(",", " ").split(), **fields)
    elif target:
        raise InvalidInput("Invalid call: target goes with place.")
    else:
        outcome = library.update(id, **fields)
    result = render.outcome_result(library, outcome)
    # The person was told that it is saved when it was held.
    return replace(result, activity=None) if place and outcome.status == "stored" else result


def _forget(library: Library, id: str) -> ToolResult:
    return render.outcome_result(library, library.forget(id))


def _tree(library: Library, id: str | None = None) -> ToolResult:
    return render.tree_result(library, id)


_FIELDS: dict[str, Schema] = {
    "text": text(),
    "title": text(),
    "kind": one_of(Kind),
    "scope": one_of(Scope),
    "importance": one_of(Importance),
    "pinned": {"type": "boolean"},
    "tags": {"type": "array", "items": text()},
    "triggers": {
        "type": "array",
        "items": text(),
        "description": "3-5 short things the person might type when it is needed",
    },
    "parent": text(),
    "supersedes": text("id that this replaces"),
    "expires": text("YYYY-MM-DD"),
}

DEFAULT_TOOLS = (
    Tool(
        "memory_recall",
        "Search memories, past sessions and the wiki.",
        {
            "query": text(),
            "limit": {"type": "integer", "minimum": 1},
            "scope": one_of(Scope),
            "date": text("YYYY-MM-DD, or a range A..B"),
            "deep": {"type": "boolean", "description": "also follow related entities"},
        },
        (),
        _recall,
    ),
    Tool("memory_show", "Read one record in full.", {"id": text()}, ("id",), _show),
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
        {"id": text(), "place": one_of(Placement), "target": text("id, or ids to merge")} | _FIELDS,
        ("id",),
        _update,
        writes=True,
        is_destructive=True,
    ),
    Tool(
        "memory_forget",
        "Stop recalling a wrong or outdated record.",
        {"id": text()},
        ("id",),
        _forget,
        writes=True,
        is_destructive=True,
    ),
    Tool(
        "memory_tree", "List memories' titles as a tree, or one branch.", {"id": text()}, (), _tree
    ),
)
