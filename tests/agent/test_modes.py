"""`mode` and `strict`, overall and for one project."""

import pytest
from support.harness_chat import Chat

FACT = "Staging listens on port 8443"
QUESTION = "Which port does staging listen on?"


@pytest.mark.parametrize("for_project", [False, True])
@pytest.mark.parametrize("mode", ["read-only", "off"])
def test_a_running_engine_enforces_the_mode(library, start, mode, for_project):
    stored = library.remember(FACT)
    chat = start()
    library.settings.set("mode", mode, for_project=for_project)

    assert chat.say(QUESTION).summaries == ["Memory: 1 found"] * (mode == "read-only")
    reads = [
        chat.tool("memory_recall", query="staging"),
        chat.tool("memory_show", id=stored.id),
        chat.tool("memory_tree"),
    ]
    assert [FACT in answer for answer in reads] == [mode == "read-only"] * 3
    assert chat.say("remember: Lint with ruff").summaries[-1] == "Save: not stored"
    for answer in (
        chat.tool("memory_remember", text="Lint with ruff"),
        chat.tool("memory_update", id=stored.id, text="Lint with ruff"),
        chat.tool("memory_forget", id=stored.id),
        chat.command("/remember Lint with ruff"),
    ):
        assert answer.startswith(f"Error: Memory is {mode}")
    chat.end_turn()
    assert ([memory.text for memory in library.memories()], library.pending()) == ([FACT], [])


def test_off_everywhere_tells_the_model_nothing(start):
    chat = start(mode="off")
    assert (chat.manifest["rules"], chat.manifest["tools"], chat.say(QUESTION)) == ("", [], [])


def test_one_project_can_be_on_while_the_rest_are_off(library, start, tmp_path):
    library.remember(FACT, personal=True)
    library.settings.set("mode", "on", for_project=True)
    chat = start(mode="off")
    assert len(chat.manifest["tools"]) == 6
    assert FACT in chat.say(QUESTION).text
    assert Chat(chat.engine, tmp_path).say(QUESTION) == []


def test_an_agents_note_is_labelled_and_strict_hides_it(start):
    start().tool("memory_remember", text=FACT)
    assert "agent fact (unreviewed)" in start().say(QUESTION).text
    strict = start(strict=True)
    assert FACT not in strict.say(QUESTION).text + strict.tool("memory_recall", query="staging")


def test_under_strict_an_agents_note_waits_for_approval(library, start):
    chat = start(strict=True)
    assert chat.tool("memory_remember", text=FACT).startswith("Not in effect")
    assert FACT not in chat.say(QUESTION).text
    library.approve(library.pending()[0].id)
    assert FACT in chat.say(QUESTION).text
