"""The usage events that `afterword audit` distinguishes in each host, and what it omits."""

from contextlib import closing
from datetime import timedelta

import pytest
from support.cli import run, run_json
from support.history import sql
from support.hooks import HookedHost
from support.library import configure

import afterword
from afterword.agent.backend import Backend
from afterword.hosts.mcp.service import Service
from afterword.locations import Locations
from afterword.records import now
from afterword.store import usage
from afterword.text.citations import parse_citations

PORT = "Which port does the staging server listen on?"
UNRELATED = "Explain how quicksort partitions an array"


@pytest.fixture
def port(library, project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")
    return library.remember("The staging server listens on port 8443.").id[:8]


@pytest.fixture
def backups(library):
    return library.remember("Nightly backups go to the glacier bucket.").id[:8]


@pytest.fixture(params=["claude-code", "codex"])
def host(request, home, project):
    return HookedHost(request.param, home, project)


def settled(chat):
    """The engine writes in the background, and finishes as it closes."""
    chat.engine.close()


def times(library):
    return {name: x.times for name, x in library.audit.report().stages.items() if x.times}


def ids(turn):
    return {stage: [x.short_id for x in items] for stage, items in turn.stages.items() if items}


def rows(library):
    with library.workspace.read_unchecked() as txn:
        return txn.tables.usage.of(txn.tables.projects.ids())


def serving(project):
    return closing(Service(Backend.open("engine"), project))


def test_the_four_stages_are_kept_apart_turn_by_turn(library, record, port, backups):
    unused = library.remember("Invoices are rounded half up.").id
    chat = record()
    chat.converse(PORT, f"8443.\nUsed: {port} [basis] Staging port\nUsed: {backups} [ref] x")
    chat.converse(PORT)
    chat.say(UNRELATED)
    chat.tool("memory_recall", query="glacier bucket")
    chat.tool("memory_show", id=backups)
    chat.answer(f"Used: {backups} [history] Backups\nUsed: 0123abcd [ref] Invented")
    settled(chat)

    first, again, third = library.audit.turns(chat.session["id"])
    assert ids(first) == {
        "retrieved": [port],
        "injected": [port],
        "claimed": [port],
        "claimed_unseen": [backups],
    }
    assert ids(again) == {"retrieved": [port]}
    assert ids(third) == {
        "retrieved": [backups],
        "opened": [backups],
        "claimed": [backups],
        "claimed_unseen": ["0123abcd"],
    }
    report = library.audit.report()
    assert (report.prompts, report.searches, report.labels) == (3, 1, {"basis": 1, "history": 1})
    assert [x.prompt for x in report.found_nothing] == [UNRELATED]
    assert [x.id for x in report.never_recalled] == [unused]
    assert all(report.tokens[name] > 0 for name in ("injected", "searches", "opened"))


def test_a_step_that_was_never_delivered_is_only_retrieved(library, start, port):
    chat = start()
    chat.say(PORT, deliver=False)
    settled(chat)
    assert times(library) == {"retrieved": 1}
    assert library.audit.report().tokens["injected"] == 0


def test_the_hub_injects_only_what_it_accepted(library, record, port):
    rule = library.remember("Never force-push.", kind="rule").id
    chat = record()
    chat.send("offer", "offer-1", query=PORT)
    chat.send("delivered", request="offer-1", handles=[rule])
    settled(chat)
    (turn,) = library.audit.turns(chat.session["id"])
    assert ids(turn) == {"retrieved": [port], "injected": [rule[:8]]}


def test_hit_rate_counts_a_record_once_a_session(library, record, port):
    library.remember("Never force-push.", kind="rule")
    for reply in (f"Used: {port} [ref] Port", "8443."):
        chat = record()
        chat.converse(PORT, reply)
        chat.converse("Thanks!", reply)
        settled(chat)
    lanes = {x.name: (x.shown, x.used, x.hit_rate) for x in library.audit.report().lanes}
    assert (lanes["keyword"], lanes["standing"]) == ((2, 1, 0.5), (2, 0, 0))
    assert library.audit.report().found_nothing == []


def test_use_never_changes_a_rank_or_a_score(library, start, port):
    rival = library.remember("The staging database listens on port 5433.").id[:8]

    def ranking():
        hits = [*library.recall("staging port"), *library.context(PORT).hits]
        return [(hit.id, hit.score, hit.why) for hit in hits]

    before = ranking()
    assert len(library.recall("staging port")) == 2
    for favourite in (port, rival, port, port):
        chat = start()
        chat.say(PORT)
        chat.tool("memory_recall", query="staging port")
        chat.tool("memory_show", id=favourite)
        reply = {"content": [{"type": "text", "text": f"Used: {favourite} [basis] Port"}]}
        chat.send("event", event={"type": "assistant/message", "data": {"message": reply}})
        settled(chat)
        assert ranking() == before
    assert {"injected", "opened", "claimed"} <= times(library).keys()


def test_hooks_record_the_same_and_find_the_prompt_in_history(library, host, port):
    host.turn(PORT, f"8443.\n\nUsed: {port} [ref] Port")
    host.turn(UNRELATED)
    host.turn(f"#private {UNRELATED}")
    turns = library.audit.turns(host.session[:8])
    assert [turn.prompt for turn in turns] == [PORT, UNRELATED, None]
    assert ids(turns[0]) == {"retrieved": [port], "injected": [port], "claimed": [port]}


def test_a_hooked_session_takes_over_its_calls_to_the_mcp_server(
    library, host, project, port, backups
):
    host.ask(UNRELATED)
    with serving(project) as ours, serving(project) as theirs:
        for service in (ours, theirs):
            service.identify_client(host.name)
        host.use("memory_show", ours.call("memory_show", {"id": backups}, []).answer.text)
        theirs.call("memory_show", {"id": port}, [])
    host.finish(f"Used: {backups} [basis] Backups")
    (turn,) = library.audit.turns(host.session)
    assert ids(turn) == {"opened": [backups], "claimed": [backups]}
    assert times(library) == {"opened": 2, "claimed": 1}


def test_a_hook_drops_its_usage_events_if_the_library_is_busy(library, host, port):
    host.ask(PORT)
    with library.workspace.runtime.database.write():
        assert host.ask(UNRELATED) == ""
    assert library.audit.report().prompts == 1


def test_only_an_agents_commands_count_and_it_cannot_audit(library, port, monkeypatch):
    for command in (("recall", "staging"), ("show", port), ("context", PORT)):
        run(*command)
    assert rows(library) == []
    monkeypatch.setenv("CLAUDECODE", "1")
    run("recall", "staging")
    run("show", port)
    assert times(library) == {"retrieved": 1, "opened": 1}
    refused = run("audit")
    assert refused.code and "Only a person" in refused.err and not refused.out


def test_no_library_is_created(host, project):
    host.ask(PORT)
    with serving(project) as service:
        service.call("memory_recall", {"query": "port"}, [])
    with afterword.open(project) as library:
        assert library.audit.report().sessions == []
    assert not Locations.find().library.exists()


@pytest.mark.parametrize("mode", ["read-only", "off"])
def test_nothing_is_recorded_unless_memory_is_on(library, record, host, port, mode):
    configure(library, for_project=True, mode=mode)
    host.turn(PORT, f"Used: {port} [ref] Port")
    chat = record()
    chat.converse(PORT, f"Used: {port} [ref] Port")
    chat.tool("memory_show", id=port)
    settled(chat)
    assert rows(library) == []


def test_a_prompt_is_shown_only_while_history_has_it(library, record, port):
    chat = record()
    chat.converse(UNRELATED)
    chat.converse("#private Summarize my divorce papers")
    configure(library, capture="off")
    chat.converse("Translate this limerick into Welsh")
    settled(chat)
    assert [x.prompt for x in library.audit.report().found_nothing] == [None, None, UNRELATED]
    library.forget(library.recall("quicksort")[0].id)
    assert [x.prompt for x in library.audit.report().found_nothing] == [None] * 3


def test_purging_removes_a_records_a_sessions_and_a_projects_rows(library, start, port):
    first, second = start(), start()
    for chat in (first, second):
        chat.say(PORT)
        settled(chat)
    library.history.purge(first.session["id"])
    assert {use.session for use in rows(library)} == {second.session["id"]}
    assert times(library)
    library.purge(port)
    assert not any(use.touches for use in rows(library))
    library.history.purge(None)
    assert rows(library) == []


def test_old_rows_are_pruned(library, host, port):
    for prompt, days in ((PORT, 91), (UNRELATED, 2)):
        host.ask(prompt)
        sql(library, "UPDATE uses SET time = time - ? * 86400", days)
    host.ask(UNRELATED)
    assert sql(library, "SELECT count(*) FROM uses WHERE kind = 'prompt'") == [(2,)]
    assert (library.audit.report().prompts, times(library)) == (2, {})


def test_a_clock_that_is_ahead_prunes_no_row(library, host, port, monkeypatch):
    host.ask(PORT)
    with monkeypatch.context() as later:
        later.setattr(usage, "now", lambda: now() + usage.RETENTION + timedelta(days=1))
        host.ask(UNRELATED)
    assert library.audit.report().prompts == 2


def test_the_command_keeps_to_the_project_and_the_period(library, host, port, monkeypatch, home):
    host.turn(PORT, f"Used: {port} [ref] Port")
    library.update(port, text="The staging server listens on port 9443.")
    assert "100%" in run("audit").out
    assert "edited since" in run("audit", "--session", host.session).out
    assert run_json("audit", "--session", host.session)["turns"][0]["prompt"] == PORT
    assert run_json("audit", "--since", "2999-01-01")["prompts"] == 0
    assert "not a clear date" in run("audit", "--since", "soon").err
    assert "no session" in run("audit", "--session", "zz").err
    monkeypatch.chdir(home)
    assert run_json("audit")["sessions"] == []


@pytest.mark.parametrize(
    ("reply", "claims"),
    [
        ("Done.\r\nUsed: 3f9a1c2e [basis] Port\r\n", {"3f9a1c2e": "basis"}),
        ("- **Used:** `3F9A1C2E` [history] Port", {"3f9a1c2e": "history"}),
        ("Used：[3f9a1c2e] 端口", {"3f9a1c2e": "ref"}),
        ("I Used: 3f9a1c2e [ref]\nUsed: a hammer\nUsed: <id> [ref]", {}),
        ("```\nUsed: 3f9a1c2e [ref] Example\n```", {}),
    ],
)
def test_claims_are_read_as_models_write_them(reply, claims):
    assert parse_citations(reply) == claims
