"""The tools that `tools = "all"` adds, and the skills that they can propose."""

import pytest
from support.harness_chat import history
from support.library import configure, stored, texts
from support.logs import harness_log

from afterword.errors import InvalidInput

FACT = "Staging listens on port 8443"
STEPS = "1. Bump the version\n2. Push the tag"


@pytest.fixture
def chat(start):
    return start(tools="all")


def call(chat, name, record_id, approved=None):
    return chat.send("tool", name=name, arguments={"id": record_id}, approved=approved)


def test_they_are_not_offered_by_default(start):
    assert start().tool("memory_suggest", text=FACT).startswith("Error: There is no tool")


@pytest.mark.parametrize("track", ["memory", "user", "skill"])
@pytest.mark.parametrize("lifecycle", ["rule", "stable", "situational"])
def test_a_suggestion_waits_on_its_track(library, chat, track, lifecycle):
    answer = chat.tool("memory_suggest", text=FACT, track=track, lifecycle=lifecycle)
    assert answer.startswith("Not in effect")
    (waiting,) = library.pending()
    # A skill is a procedure, which is loaded when needed and so cannot be a standing rule.
    expected = "stable" if (track, lifecycle) == ("skill", "rule") else lifecycle
    assert (waiting.track, waiting.lifecycle) == (track, expected)
    assert (waiting.expires is not None) == (lifecycle == "situational")
    assert "found nothing" in chat.tool("memory_recall", query="staging")


def test_a_rejected_suggestion_cannot_be_made_again(library, chat):
    chat.tool("memory_suggest", text=FACT)
    library.reject(library.pending()[0].id)
    assert "has rejected this" in chat.tool("memory_suggest", text=FACT)
    assert library.pending() == []


@pytest.mark.parametrize(("tool", "kept"), [("memory_confirm", [FACT]), ("memory_reject", [])])
def test_a_verdict_needs_the_persons_answer_to_that_very_question(library, chat, tool, kept):
    waiting = library.suggest("Staging listens on port 80")
    stale = call(chat, tool, waiting.id)["ask"]["token"]
    library.update(waiting.id, text=FACT)
    other = "memory_reject" if tool == "memory_confirm" else "memory_confirm"
    for token in (None, stale, call(chat, other, waiting.id)["ask"]["token"]):
        answer = call(chat, tool, waiting.id, token)
        assert "stays queued" in answer["text"]
        assert FACT in answer["ask"]["reason"]
    token = answer["ask"]["token"]
    assert chat.tool(tool, id=waiting.id, approved=token).startswith("Error: Invalid call")
    assert texts(library.pending()) == [FACT]

    assert "ask" not in call(chat, tool, waiting.id, token)
    assert (texts(library.memories()), library.pending()) == (kept, [])


def test_harvest_reads_only_this_project_and_only_with_leave(library, chat, home, project):
    for name, cwd in (("here", project), ("there", home)):
        path = home / ".dsh" / "sessions" / "folder" / name / "session.v4.jsonl"
        harness_log(path, [(f"Said {name}", "OK.")], session=name, cwd=cwd)
    assert "once the person runs `afterword harvest`" in chat.tool("memory_harvest")
    assert history(library) == []
    library.history.allow(["dsh"])
    assert chat.tool("memory_harvest").startswith("Harvested 2 new messages")
    assert chat.tool("memory_harvest").startswith("Harvested 0 new messages")
    assert history(library) == ["Said here", "OK."]
    configure(library, for_project=True, capture="off")
    assert chat.tool("memory_harvest").startswith("Error: Capture is off")


def test_a_skill_never_overwrites_another(library, project):
    title = 'Authentication: rotate "keys"'
    for text in (STEPS, "Other steps"):
        library.approve(library.suggest(text, skill=True, title=title).id)
    first, second = sorted(project.glob(".agents/skills/*/SKILL.md"))
    assert first.read_text(encoding="utf-8") == (
        "---\nname: authentication-rotate-keys\n"
        f'description: "Authentication: rotate \\"keys\\""\n---\n\n{STEPS}\n'
    )
    assert "name: authentication-rotate-keys-2\n" in second.read_text(encoding="utf-8")


def test_a_skill_that_cannot_be_written_stays_queued(library, project):
    (project / ".agents").touch()
    waiting = library.suggest(STEPS, skill=True)
    with pytest.raises(InvalidInput, match="Nothing was approved"):
        library.approve(waiting.id)
    assert stored(library, waiting).trust == "pending"
