"""Past turns keep exactly what was sent, until what it quotes is erased."""

from contextlib import closing

import pytest
from support import recallable as known
from support.cli import run
from support.history import is_anywhere, sql
from support.hooks import context_of
from support.legacy import build, row, usual_place
from support.library import configure

from afterword.agent.backend import Backend
from afterword.agent.host_profile import HostProfile
from afterword.agent.inputs import HumanMessage, Session
from afterword.api.audit import ERASED
from afterword.history.retention import prune
from afterword.host_specs.claude_code import ClaudeCodeAdapter
from afterword.hosts.hooks.events import Event, Hooks
from afterword.recall.triggers import TRIGGERS


@pytest.fixture
def backend(library):
    return Backend(library.workspace.runtime)


@pytest.fixture
def turns(backend):
    return backend.turns(HostProfile("dsh", is_interactive=True))


def sendings(library):
    return [x for turn in library.audit.latest_turns().items[::-1] for x in turn.sent]


def sent(library):
    return "\n".join(x.text for x in sendings(library))


def test_the_text_at_every_trigger_is_what_the_hooks_answered(past, backend):
    known.plant(past)
    hooks, outputs = Hooks(backend), []
    adapter = ClaudeCodeAdapter().with_variables({"CLAUDE_CODE_ENTRYPOINT": "cli"})

    def send(name, **fields):
        fields |= {"session_id": "new", "cwd": str(past.project)}
        hooks.handle(Event.of(name, fields, adapter), lambda x: outputs.append(x) or True)

    def before(tool, **given):
        send("PreToolUse", tool_name=tool, tool_input=given)

    past.library.remember("Invoices are rounded half up")
    send("SessionStart", source="startup")
    send("UserPromptSubmit", prompt="How are invoices rounded?")
    before("Grep", pattern=known.SUSPECTS_LIMITER)
    before("Bash", command="make test")
    before("Read", file_path=str(past.project / "pay.py"))
    before("Agent", prompt=known.ASKS_PORT, subagent_type="helper")
    send("SubagentStart", agent_id="a", agent_type="helper")
    failure = {"tool_input": {"command": "make check"}, "error": f"Exit code 2\n{known.ERROR}"}
    send("PostToolUseFailure", agent_id="a", tool_name="Bash", **failure)
    backend.finish_event(*hooks.policies)
    for memory in past.library.memories():
        past.library.update(memory.id, text=f"Changed since: {memory.id[:4]}")

    found = sendings(past.library)
    assert [x.text for x in found] == [*filter(None, map(context_of, outputs))]
    assert {part.trigger for x in found for part in x.parts} == {None, *TRIGGERS} - {"brief"}
    assert known.PORT in [part.words for x in found for part in x.parts]


def test_a_session_without_prompts_shows_each_tools_result(library, backend, turns, project):
    port = library.remember(known.PORT, tags=["zebra"]).id
    session = Session("connection", project)
    calls = [("memory_recall", {"query": "staging"}), ("memory_show", {"id": port})]
    results = [turns.tools.call_tool(session, *call).text for call in calls]
    backend.finish_event(turns)

    assert [[x.text for x in each.sent] for each in library.audit.latest_turns().items[::-1]] == [
        [text] for text in results
    ]
    library.purge(port)
    assert not is_anywhere(library, "8443") and not is_anywhere(library, "zebra")
    assert all(ERASED in x.text for x in sendings(library))


def test_a_search_from_an_agents_shell_goes_with_its_hit(library, project, monkeypatch):
    port = library.remember("Port 8443\nquokka").id
    monkeypatch.chdir(project)
    with monkeypatch.context() as shell:
        shell.setenv("CLAUDECODE", "1")
        run("recall", "quokka")
        run("recall", "quokka", "--json")
    assert "quokka" in sent(library)
    library.purge(port)
    assert not is_anywhere(library, "quokka")


def test_a_failure_is_a_turn_with_its_notice(library, backend, turns, project):
    library.remember(known.PORT)
    turns.usage.failed(Session("new", project), "Memory: unavailable.", known.ASKS_PORT)
    backend.finish_event(turns)
    [turn] = library.audit.latest_turns().items
    assert turn.turn.has_prompt
    assert [(x.kind, x.text) for x in turn.sent] == [("failure", "Memory: unavailable.")]


def test_a_hook_that_fails_or_is_late_leaves_a_turn(library, backend, project, monkeypatch):
    library.remember(known.PORT)
    fields = {"session_id": "new", "cwd": str(project), "prompt": known.ASKS_PORT}
    hooks, event = Hooks(backend), Event.of("UserPromptSubmit", fields, ClaudeCodeAdapter())
    hooks.handle(event, lambda _: False)
    monkeypatch.setattr("afterword.api.reader.Reader.context", None)
    with pytest.raises(TypeError):
        hooks.handle(event, lambda _: True)
    failed, late = ([x.text for x in turn.sent] for turn in library.audit.latest_turns().items)
    assert late == ["Memory answered too late, so nothing was sent."]
    assert failed == ["Memory: unavailable. Internal error (TypeError). Run `afterword doctor`."]


def test_a_turn_that_fails_in_the_harness_is_left_too(library, chat, monkeypatch):
    library.remember(known.PORT)
    monkeypatch.setattr("afterword.api.reader.Reader.context", None)
    with pytest.raises(TypeError):
        chat.say(known.ASKS_PORT)
    chat.engine.after_reply("step")
    chat.engine.close()
    [turn] = library.audit.latest_turns().items
    assert [x.text for x in turn.sent] == [
        "Memory: unavailable. Internal error (TypeError). Run `afterword doctor`."
    ]


def prune_after_a_day(past):
    configure(past.library, history_days=1)
    prune(past.library.workspace.runtime)


@pytest.mark.parametrize(
    "erase",
    [
        lambda past: past.library.purge(past.excerpts("instruction")[0].id),
        lambda past: past.library.history.purge("past-0"),
        lambda past: past.library.purge_text("imperative mood"),
        prune_after_a_day,
    ],
)
def test_an_excerpts_line_goes_with_its_messages(past, erase):
    past.session((known.INSTRUCTION, "Understood."))
    past.library.remember(known.RULE, kind="rule")
    past.start()
    assert known.INSTRUCTION in sent(past.library)

    erase(past)

    assert ERASED in sent(past.library) and known.RULE in sent(past.library)
    assert not is_anywhere(past.library, "imperative mood")


def test_a_purged_text_leaves_no_start_in_a_title(past):
    value = "quokka/wombat numbat-bilby echidna dunnart"
    past.library.remember(
        f"The kiln in the cellar has a long phrase, which is {value}", kind="rule"
    )
    configure(past.library, titles_only=True)
    assert "quokka" in (start := past.start()) and value not in start
    past.library.purge_text(value)
    assert not is_anywhere(past.library, "quokka")


def test_it_goes_with_its_project_and_after_ninety_days(past):
    library = past.library
    library.remember(known.PIN, pinned=True, personal=True)
    library.remember(known.PORT)
    for days in (100, 2, 0):
        past.start()
        sql(
            library,
            "UPDATE uses SET time = time - ? WHERE n = (SELECT max(n) FROM uses)",
            days * 86_400,
        )
    assert sql(library, "SELECT count(DISTINCT use) FROM sent") == [(2,)]
    library.projects.delete(named=library.projects.display_name())
    assert sql(library, "SELECT * FROM sent") == sql(library, "SELECT * FROM sent_sources") == []


def test_a_text_that_waited_for_a_purge_is_not_stored(past, backend, turns):
    past.session((known.INSTRUCTION, "Understood."))
    rule = past.library.remember(known.RULE, kind="rule").id
    past.library.remember(known.PIN, pinned=True)
    turns.delivered(turns.step(Session("new", past.project), None, [HumanMessage("1", "Go on")]))
    past.library.purge(rule)
    past.library.purge(past.excerpts("instruction")[0].id)
    past.library.purge_text("harbour authority")
    backend.finish_event(turns)
    assert sent(past.library).count(ERASED) == 3


def test_a_private_turn_keeps_no_text_in_any_process(past):
    known.plant(past)
    host = past.host()
    assert known.PORT in host.ask(f"#private {known.ASKS_PORT}")
    failure = {"tool_input": {"command": "make check"}, "error": f"Exit code 2\n{known.ERROR}"}
    assert known.FIX in context_of(host.send("PostToolUseFailure", tool_name="Bash", **failure))
    assert sql(past.library, "SELECT * FROM sent") == []
    host.finish()
    assert host.ask(known.SUSPECTS_LIMITER) == sendings(past.library)[-1].text


def test_a_legacy_hit_is_shown(library, home, project):
    build(usual_place(home), "B", [row(known.PORT)])
    library.remember(known.LIMITER)
    library.sources.add_tencentdb(None, ["shop"])
    with closing(Backend.open("hook")) as backend:
        turns = backend.turns(HostProfile("dsh", is_interactive=True))
        turns.tools.call_tool(Session("new", project), "memory_recall", {"query": "staging port"})
        backend.finish_event(turns)
    [part] = [x for x in sendings(library)[0].parts if x.record]
    assert (part.words, part.record.title) == (known.PORT, known.PORT)
