"""The structure of the turn policy: its triggers, its results and what a prompt imports."""

import subprocess
import sys

import pytest
from support.harness_chat import ids_in

from afterword.agent.backend import Backend
from afterword.agent.host_profile import HostProfile
from afterword.agent.inputs import AgentAction, HumanMessage, Session
from afterword.host_specs.registry import HOST_SPECS
from afterword.recall import sections
from afterword.recall.triggers import TRIGGERS, RecallTrigger

FACT = "The linker needs libssl-dev on the build machine."
PROFILES = [HostProfile("dsh"), HostProfile.with_hooks(HOST_SPECS["codex"].hooks.adapter)]


@pytest.fixture
def backend(library):
    return Backend(library.workspace.runtime)


@pytest.fixture
def session(project):
    return Session("session", project)


@pytest.mark.parametrize("host", PROFILES, ids=lambda host: host.name)
def test_a_new_trigger_is_one_entry_and_its_query(library, backend, session, host, monkeypatch):
    entry = RecallTrigger({"match": sections.query_matches}, query=" ".join)
    monkeypatch.setitem(TRIGGERS, "error", entry)
    memory, turns = library.remember(FACT), backend.turns(host)
    error = AgentAction("error", "linker failed on the build machine: libssl-dev is missing")

    assert turns.step(session, 1, [HumanMessage("a", "#nomem"), error]).hits == []
    injection = turns.step(session, 2, [error])
    assert [notice.summary for notice in injection.notices] == ["Memory: 1 found"]
    assert FACT in injection.text
    turns.delivered(injection)
    assert [x.record for entry in turns.usage.take() for x in entry.use.touches] == [memory.id]
    assert turns.step(session, 3, [error]).notices == []


def test_a_tool_result_lists_exactly_the_records_that_it_shows(library, backend, session):
    tools = backend.turns(HostProfile("dsh")).tools
    parent = library.remember(FACT).id
    child = tools.call_tool(session, "memory_remember", {"text": "Use tabs", "parent": parent})
    calls = [
        ("memory_recall", {"query": "linker"}, 1),
        ("memory_show", {"id": parent}, 2),
        ("memory_tree", {}, 2),
        ("memory_remember", {"text": FACT.replace("libssl", "libpq")}, 2),
        ("memory_remember", {"text": "Never force-push", "kind": "rule"}, 0),
        ("memory_forget", {"id": child.data["id"]}, 0),
    ]
    for name, arguments, count in calls:
        result = tools.call_tool(session, name, arguments)
        assert list(result.listed) == ids_in(result.text), name
        assert len(result.listed) == count, name


def test_a_prompts_hook_imports_neither_the_tools_nor_the_jobs():
    code = "import sys, afterword.hosts.hooks.events; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").split()
    assert "afterword.agent.turns" in modules
    slow = ("agent.tools", "agent.jobs", "api.library", "history.logs")
    assert [x for x in modules if x.removeprefix("afterword.").startswith(slow)] == []
