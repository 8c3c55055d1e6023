"""The rules, tools and slash commands."""

import json

import pytest
from support.harness_chat import ids_in

OLD = "Staging listens on port 8443"
NEW = "Staging listens on port 9000"


@pytest.mark.parametrize("labels", ["used", "all", "off"])
def test_the_rules_are_short_and_follow_the_labels_setting(start, labels):
    rules = start(labels=labels).manifest["rules"]
    assert len(rules) <= 1800
    assert "update, merge, attach, distinct" in rules
    label = "Used: <id> [basis|ref|history] <title, at most 24 characters>"
    assert (label in rules) == ("strict format" in rules) == (labels != "off")
    assert ("Memory: unused" in rules) == (labels == "all")


def test_the_six_tools_fit_their_budget(start):
    tools = start().manifest["tools"]
    verbs = ["recall", "show", "remember", "update", "forget", "tree"]
    assert [tool["name"] for tool in tools] == [f"memory_{verb}" for verb in verbs]
    assert [tool["writes"] for tool in tools] == [False, False, True, True, True, False]
    assert len(json.dumps(tools).encode()) <= 3500


@pytest.mark.parametrize(
    ("name", "arguments", "problem"),
    [
        ("recall", {}, "query"),
        ("recall", {"query": 7}, "query must be string"),
        ("recall", {"query": "a", "limit": 0}, "limit must be"),
        ("recall", {"query": "a", "limit": True}, "limit must be"),
        ("recall", {"query": "a", "scope": "everything"}, "scope must be"),
        ("remember", "text", "must be object"),
        ("remember", {"text": None}, "text"),
        ("remember", {"text": "a", "trust": "confirmed"}, "trust"),
        ("remember", {"text": "a", "project": "other"}, "project"),
        ("remember", {"text": "a", "tags": [1]}, "must be string"),
        ("remember", {"text": "a", "expires": "soonish"}, "expires"),
        ("remember", {"text": "a", "title": "t" * 201}, "200"),
        ("remember", {"text": "export DB_PASSWORD=made-up-value-91"}, "secret"),
        ("remember", {"text": "a", "importance": "important"}, "needs a parent"),
        ("update", {"id": "abcd"}, "Nothing to update"),
        ("update", {"id": "abcd", "target": "abcd"}, "target goes with place"),
        ("forget", {"id": "abcdef12"}, "No record"),
        ("show", {"id": "%"}, "not an id"),
        ("purge", {}, "no tool"),
    ],
)
def test_a_bad_call_is_an_error_that_names_the_problem(library, start, name, arguments, problem):
    answer = start().send("tool", name=f"memory_{name}", arguments=arguments)
    assert answer["failed"]
    assert problem in answer["text"]
    assert library.memories() == []


def test_null_stands_for_an_argument_left_out(start):
    assert start().tool("memory_remember", text=OLD, title=None, kind=None).startswith("Stored.")


@pytest.mark.parametrize("length", [0, 300])
def test_a_search_is_cut_and_says_so(library, start, length):
    for number in range(25):
        library.remember(f"Runner {number} is ready. " + "word " * length)
    chat = start()
    answer = chat.tool("memory_recall", query="runner", limit=10**9)
    assert 0 < len(ids_in(answer)) <= 20
    assert len(answer.encode()) <= 12 * 1024
    assert "Cut to 20 hits and 12 KiB" in answer
    assert "Cut to" not in chat.tool("memory_recall", query="runner")


def test_a_search_keeps_to_its_scope(library, start, tmp_path):
    library.remember(OLD)
    library.remember("I like staging quiet", personal=True)
    assert OLD not in start().tool("memory_recall", query="staging", scope="personal")
    assert "quiet" not in start().tool("memory_recall", query="staging", scope="project")
    assert OLD not in start(cwd=tmp_path).tool("memory_recall", query="staging")


def test_repeating_a_write_changes_nothing(library, start):
    chat = start()

    def twice(name, **arguments):
        first = chat.tool(name, **arguments)
        after_first = (library.memories(), library.memories(retired=True), library.pending())
        second = chat.tool(name, **arguments)
        assert (
            library.memories(),
            library.memories(retired=True),
            library.pending(),
        ) == after_first
        assert "Error" not in first + second
        assert ids_in(first)[:1] == ids_in(second)[:1]
        return next(iter(ids_in(first)), None)

    topic = twice("memory_remember", text="Notes on servers")
    old = twice("memory_remember", text=OLD)
    held = twice("memory_remember", text=NEW)
    twice("memory_update", id=held, place="update", target=old)
    held = twice("memory_remember", text="Staging listens on port 9001")
    both = {"text": "Staging has ports 9000 and 9001", "parent": topic}
    merged = twice("memory_update", id=held, place="merge", target=old, **both)
    heir = twice("memory_remember", text="Staging is shut", supersedes=merged)
    twice("memory_update", id=heir, title="No staging")
    twice("memory_forget", id=heir)
    twice("memory_remember", text="Never push on Fridays", kind="rule")
    confirmed = library.remember("Lint with ruff").id
    twice("memory_update", id=confirmed, text="Lint with flake8")
    twice("memory_forget", id=confirmed)


def test_the_tree_and_show_lead_to_children(library, start):
    parent = library.remember("Notes on servers").id
    library.remember(OLD, parent=parent)
    library.remember("Lint with ruff")
    chat = start()
    branch = chat.tool("memory_tree", id=parent)
    assert "\n  [" in branch
    assert "ruff" not in branch
    assert ids_in(chat.tool("memory_show", id=parent)) == ids_in(branch)


def test_slash_commands_act_as_the_person(library, start):
    chat = start(strict=True)
    stored = chat.command(f"/remember {OLD}")
    assert stored.startswith("Saved:") and library.memories()[0].trust == "confirmed"
    assert "afterword-memory" not in stored
    (record,) = ids_in(stored)
    for line in ("staging", "list", f"show {record}"):
        assert OLD in chat.command(f"/memory {line}")
    assert "1 memory, 0 unreviewed" in chat.command("/memory")
    chat.command(f"/memory forget {record}")
    assert library.memories() == []
    chat.command(f"/memory restore {record}")
    assert len(library.memories()) == 1
    chat.command("/memory undo")
    assert library.memories() == []
    assert chat.command("/remember").startswith("Error: Not stored")


def test_proposals_are_reviewed_by_slash_command(library, start):
    chat = start()
    for rule in ("Never push on Fridays", "Lint with ruff"):
        chat.tool("memory_remember", text=rule, kind="rule")
    first, second = ids_in(chat.command("/memory review"))
    chat.command(f"/memory approve {first}")
    chat.command(f"/memory reject {second}")
    assert [memory.text for memory in library.memories()] == ["Never push on Fridays"]
    assert chat.command("/memory review") == "Nothing is unreviewed."
