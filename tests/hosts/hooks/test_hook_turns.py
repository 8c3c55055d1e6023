"""What the model is given at a session's start, with a prompt, and at a stop."""

import json

import pytest
from support.cli import run_json
from support.history import harvest, history
from support.hooks import HookedHost, context_of
from support.library import as_agent, configure, stored, texts

from afterword.agent.system_prompt import ONE_LINE_REMINDER
from afterword.records import State

FACT = "Staging listens on port 8443"
QUESTION = "Which port does staging listen on?"


def reminds(output):
    return ONE_LINE_REMINDER in json.dumps(output)


def test_the_start_gives_the_brief_once(host, library):
    library.remember("The importer is half done", kind="progress")
    assert "half done" in host.start()
    assert host.start("resume") == ""
    assert "half done" in host.start("clear")


def test_the_rules_come_only_where_nothing_else_gives_them(host, new_host):
    starts = [host.start(source) for source in ("startup", "resume", "compact")]
    is_codex = host.name == "codex"
    assert ["# Memory" in text for text in starts] == [is_codex, False, is_codex]
    run_json("inject", "--id", host.name)
    assert "# Memory" not in new_host().start()


@pytest.mark.parametrize("mode", ["on", "read-only"])
def test_nothing_is_injected_twice_until_the_model_has_lost_it(host, library, mode):
    library.remember(FACT)
    configure(library, mode=mode)
    assert FACT in host.ask(QUESTION)
    assert host.ask(QUESTION) == ""
    host.start("resume")
    assert host.ask(QUESTION) == ""
    for source in ("compact", "clear"):
        host.start(source)
        assert FACT in host.ask(QUESTION)


def test_memory_that_is_off_says_nothing(host, library):
    library.remember(FACT)
    configure(library, mode="off")
    assert (host.start(), host.ask(QUESTION), host.finish()) == ("", "", {})


def test_a_prefix_holds_the_fact_and_the_stop_stores_it(host, library):
    assert "Save: needs review" in host.ask(f"remember: {FACT}")
    assert library.recall("staging port") == []
    host.finish()
    assert [(x.text, x.trust) for x in library.memories()] == [(FACT, "confirmed")]


def test_a_stop_settles_its_own_mcp_servers_holds_and_no_others(host, library):
    library.remember(FACT)
    ours = as_agent(library, session="mcp-1").remember(f"{FACT} only")
    theirs = as_agent(library, session="mcp-2").remember(f"{FACT} today")
    host.ask("Note the port")
    host.use("mcp__afterword__memory_remember", f"Held as {ours.id}")
    host.finish()
    assert [stored(library, x).state for x in (ours, theirs)] == [State.LIVE, State.HELD]


@pytest.mark.parametrize(
    "prompt",
    [
        f"<task-notification>{QUESTION}</task-notification>",
        f'<hook_prompt id="1">remember: {FACT}</hook_prompt>',
        f"#nomem {QUESTION}",
    ],
)
def test_machine_made_and_marked_prompts_get_nothing(host, library, prompt):
    library.remember(FACT)
    assert host.ask(prompt) == ""


def test_a_subagent_gets_the_rules_and_recall_and_nothing_of_its_own_is_stored(new_host, library):
    library.remember(FACT)
    library.remember("Sign every commit", kind="rule")
    host = new_host()
    assert "Sign every commit" in host.start()
    agent = {"agent_id": "a1", "agent_type": "general-purpose"}
    assert "Sign every commit" in context_of(host.run(host.event("SubagentStart", **agent)))
    host.say("user", task := f"remember: {QUESTION}")
    assert FACT in context_of(host.send("UserPromptSubmit", prompt=task, **agent))
    assert host.send("SessionStart", source="startup", **agent) == {}
    assert host.send("Stop", last_assistant_message="It is 8443.", **agent) == {}
    assert (history(library), len(library.memories()), library.pending()) == ([], 2, [])


def test_a_session_that_codex_runs_for_itself_triggers_nothing(home, project, library):
    library.remember(FACT)
    host = HookedHost("codex", home, project, source={"subagent": "review"})
    assert not any([host.start(), host.ask(QUESTION), host.finish()])
    assert history(library) == []


def test_a_long_answer_is_fitted_with_whole_frames_and_the_rest_comes_later(host, library):
    configure(library, pinned_bytes=65536)
    rules = [f"Rule {n}: " + f"word{n} " * 25 for n in range(50)]
    for rule in rules:
        library.remember(rule, kind="rule")
    first = host.ask("remember: " + "发布 到 哪里 " * 3000)
    assert len(first.encode()) <= 10_000
    assert first.count("<afterword-memory>") == first.count("</afterword-memory>") == 2
    assert "(title only)" in first and "memory_update" in first
    later = host.ask("Thanks")
    assert [(first + later).count(f"Rule {n}:") for n in range(50)] == [1] * 50


def test_the_reminder_comes_once_and_is_never_the_persons_words(host, library):
    host.start()
    stops = [host.turn(f"Do step {n}", tools=["Bash"]) for n in range(3)]
    assert list(map(reminds, stops)) == [False, False, True]
    assert set(stops[-1]) in ({"decision", "reason"}, {"hookSpecificOutput"})
    if host.name == "codex":
        assert host.ask(stops[-1]["reason"]) == ""
    assert host.finish("Nothing to save.", active=True) == {}
    assert host.turn("Do step 3", tools=["Bash"]) == {}
    harvest(library)
    assert not any("memory_remember" in text for text in history(library))


def test_no_reminder_after_a_save_or_without_work_or_a_person(host, new_host, library):
    configure(library, remind_every=1)
    assert host.turn("Save it", tools=["Bash", "mcp__afterword__memory_remember"]) == {}
    assert host.turn(f"remember: {FACT}", tools=["Bash"]) == {}
    assert host.turn("Just talk") == {}
    assert host.turn("#private work", tools=["Bash"]) == {}
    assert host.turn("<task-notification>done</task-notification>", tools=["Bash"]) == {}
    host.ask("Work on")
    host.use("Bash")
    assert host.finish(active=True) == {}
    assert new_host(source="exec").turn("Work", tools=["Bash"]) == {}
    assert reminds(host.turn("Work", tools=["Bash"]))
    assert texts(library.memories()) == [FACT]
