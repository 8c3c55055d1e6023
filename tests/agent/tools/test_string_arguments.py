"""Arguments that a model sends as strings, for every tool and declared type."""

import json

import pytest
from support.mcp_client import wire

from afterword.agent.tools.default import offered_tools
from afterword.errors import InvalidInput
from afterword.settings import Settings

TOOLS = offered_tools(Settings(tools="all"))
SPELLINGS = {
    "integer": {"2": 2, " 1\n": 1},
    "boolean": {"true": True, "false": False, "False": False},
    "array": {'["ui","svg"]': ["ui", "svg"], "[]": []},
    "string": {x: x for x in ("3", "true", "null", '["ui"]', '"quoted"')},
}
NOT_PLAIN = {
    "integer": ["", "three", "2.5", "0", "true", '"2"', "[2]", "NaN", "1e999", "9" * 5000],
    "boolean": ["", "yes", "1", '"true"'],
    "array": ["", "ui", "ui, svg", '"ui"', "[1]", "['ui']", "{}", "[" * 100_000],
    "string": [],
}


@pytest.mark.parametrize("tool", [x for x in TOOLS if x.properties], ids=lambda tool: tool.name)
def test_a_string_that_plainly_spells_the_declared_type_is_taken_as_it(tool):
    required = dict.fromkeys(tool.required, "x")
    for name, schema in tool.properties.items():
        spellings = {x: x for x in schema.get("enum", ())} or SPELLINGS[schema["type"]]
        for sent, meant in spellings.items():
            taken = tool.validate(required | {name: sent})[name]
            assert (taken, type(taken)) == (meant, type(meant)), name
        for sent in NOT_PLAIN[schema["type"]]:
            with pytest.raises(InvalidInput, match=f"Invalid call: {name}"):
                tool.validate(required | {name: sent})
        if schema["type"] != "string":
            assert tool.validate(required | {name: "null"}) == required


def test_over_mcp(library, project):
    for place in ("header", "footer", "sidebar", "toolbar"):
        library.remember(f"The {place} icons are drawn inline")
    with wire(project) as server:
        saved = server.call("memory_remember", text="2026", tags='["ui","svg"]', pinned="false")
        found = server.call("memory_recall", query="icons", limit="3", deep="true")
    memory = library.show(saved["structuredContent"]["id"]).record
    assert (memory.text, set(memory.tags), memory.pinned) == ("2026", {"ui", "svg"}, False)
    assert len(found["structuredContent"]["hits"]) == 3, json.dumps(found)
