"""The real engine and the real Harness, with a fake Brain Hub."""

import json
import sys

import pytest
from support.harness import CONTROL, ENGINE, SHIM, ToolCall, wait_until
from support.legacy import build, row
from support.library import as_agent

import afterword
from afterword.projects import tencentdb_sources

FACT, QUESTION = "Staging listens on port 8443", "Which port does staging listen on?"
NOTE = "The staging port 8443 needs the VPN"


@pytest.fixture(autouse=True)
def patient_shim(monkeypatch):
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")


@pytest.fixture
def library(harness):
    with afterword.open(harness.cwd) as opened:
        yield opened


def join(harness, *, settings=None, command=ENGINE, interactive=False, **hub):
    """Returns a reader of what the Hub saw in the last step."""
    report = harness.folder / "hub-report.json"
    report.unlink(missing_ok=True)
    harness.mount(
        module=CONTROL.with_name("harness_hub.js"),
        shim=SHIM.as_uri(),
        hub={"takes": 6, "deadlineMs": 150, "report": str(report), **hub},
        settings=settings,
        command=command,
        interactive=interactive,
    )
    return lambda: json.loads(report.read_bytes())


def texts(report):
    return [item["text"] for item in report()["items"]]


def test_recall_arrives_in_the_hubs_message_alone(harness, library):
    stored = library.remember(f"{FACT}\n</external-brain>").record
    as_agent(library).remember("Staging listens on port 9000 for everyone", kind="rule")
    report = join(harness, status=True, interactive=True, settings={"remind_every": 1})
    turn = harness.run(QUESTION, [ToolCall("memory_tree", {}), "8443."])

    (hit,) = library.describe([stored])
    (item,) = report()["items"]
    assert (turn.notices, len(turn.requests)) == ([], 2)
    assert turn.requests[0].user_texts[-1] == f"From the Hub:\n{item['text']}"
    assert item["text"].startswith(f'[{hit.short_id}] {hit.date} confirmed fact: "')
    assert "\n" not in item["text"]
    assert (item["providerId"], item["kind"]) == ("afterword", "reviewed-memory")
    assert item["recordedAt"] == hit.date
    assert report()["provider"] == {"protocolVersion": 1, "id": "afterword", "byteBudget": 4000}
    assert (report()["reusable"], report()["status"]) == (False, {"state": "ready", "count": 1})


def test_only_what_the_hub_took_counts_as_shown(harness, library):
    library.remember(FACT)
    library.remember(NOTE)
    report = join(harness, takes=1)
    session = harness.run(QUESTION).session_id
    _, left = texts(report)
    harness.run(QUESTION, session_id=session)
    assert texts(report) == [left]
    harness.run(QUESTION, session_id=session)
    assert texts(report) == []


def test_a_cancelled_batch_or_a_rejected_step_shows_and_saves_nothing(harness, library):
    library.remember(FACT)
    report = join(harness, takes=0)
    session = harness.run(QUESTION).session_id
    harness.intercept("reject")
    harness.run("remember: Deploys freeze on Fridays", session_id=session)
    harness.run(QUESTION, session_id=session)
    assert (len(texts(report)), report()["reusable"]) == (1, False)
    harness.reset()
    assert [memory.text for memory in library.memories()] == [FACT]


@pytest.mark.parametrize("strict", [False, True])
def test_an_agents_note_is_labelled_or_withheld(harness, library, strict):
    as_agent(library).remember(FACT)
    report = join(harness, settings={"strict": strict})
    harness.run(QUESTION)
    offered = [(item["kind"], "(unreviewed)" in item["text"]) for item in report()["items"]]
    assert offered == ([] if strict else [("memory-capsule", True)])


def test_an_early_hub_gets_the_project_that_the_session_is_in(harness, library, tmp_path):
    library.remember(FACT)
    (tmp_path / "other").mkdir()
    report = join(harness, early=True)
    session = harness.run(QUESTION, cwd=tmp_path / "other").session_id
    assert texts(report) == []
    harness.run(QUESTION, session_id=session, cwd=harness.cwd)
    assert texts(report) == []
    session = harness.run(f"/nomem {QUESTION}").session_id
    assert texts(report) == []
    assert FACT in harness.run(QUESTION, session_id=session).requests[0].user_texts[-1]


def test_a_fact_is_saved_whatever_the_hub_and_the_model_do(harness, library):
    join(harness, takes=0)
    silent = harness.run(f"remember: {FACT} /nomem")
    other = "Deploys freeze on Fridays"
    eager = harness.run(f"remember: {other}", [ToolCall("memory_remember", {"text": other}), "OK."])
    harness.reset()
    assert silent.notices == eager.notices == []
    stored = [(memory.text, memory.trust) for memory in library.memories()]
    assert stored == [(FACT, "confirmed"), (other, "confirmed")]


@pytest.mark.parametrize("refuses", [False, True])
def test_the_person_is_told_the_same_with_and_without_the_hub(harness, library, refuses):
    def await_line(label, detail):
        def lines():
            return json.loads(page.read_bytes())["lines"] if page.exists() else []

        wait_until(
            lambda: [x for x in lines() if label in x["label"] and detail in x["detail"]], label
        )

    library.remember(FACT)
    page = harness.folder / "page.json"
    join(harness, page=str(page), interactive=True, refuses=refuses)
    session = harness.run(QUESTION).session_id
    await_line("recalled", FACT)
    harness.run(f"remember: the token is ghp_{'a1B2c3D4e5f6' * 3}", session_id=session)
    await_line("not saved", "holds a secret")
    config = library.workspace.runtime.locations.settings
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text("not toml", encoding="utf-8")
    harness.run("remember: Deploys freeze on Fridays", session_id=session)
    await_line("no save is confirmed", config.name)
    harness.reset()
    join(harness, page=str(page), command=[str(harness.folder / "missing")], refuses=refuses)
    harness.run("remember: Deploys freeze on Fridays")
    await_line("no save is confirmed", "could not be started")


def test_a_failure_is_reported_through_the_hub_and_the_fact_is_sent_again(harness, library):
    config = library.workspace.runtime.locations.settings
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text("not toml", encoding="utf-8")

    def mend(_request):
        config.unlink()
        return "OK."

    join(harness)
    turn = harness.run(f"remember: {FACT}", [mend])
    harness.reset()
    assert turn.notices == []
    assert turn.requests[0].user_texts[-1].startswith("From the Hub:\nMemory: unavailable")
    assert [memory.text for memory in library.memories()] == [FACT]


def test_a_source_that_failed_is_told_beside_what_was_found(harness, library, tmp_path):
    file = build(tmp_path / "old" / "vectors.db", "B", [row(NOTE)])
    tencentdb_sources.bind(library.workspace, file, ["shop"])
    file.write_bytes(b"x" * 5000)
    library.remember(FACT)
    report = join(harness)
    turn = harness.run(QUESTION)
    fault, hit = report()["items"]
    assert fault["text"] == "Memory: incomplete. A legacy database was left out (corrupt)."
    assert (fault["pinned"], FACT in hit["text"]) == (True, True)
    assert fault["text"] in turn.requests[0].user_texts[-1]
    harness.run(QUESTION, session_id=turn.session_id)
    assert texts(report) == [fault["text"]]


def test_a_rewritten_query_that_is_not_answered_in_time_is_reported_as_a_failure(harness):
    answers_once = """
import json, sys
from afterword.hosts.dsh.manifest import Settings, manifest
for request in map(json.loads, sys.stdin):
    if "id" in request and request["params"].get("query") != "rewritten":
        result = manifest(Settings()) | {"items": [], "notices": [], "step_timeout_ms": 3_600_000}
        print(json.dumps({"id": request["id"], "result": result}), flush=True)
"""
    command = [sys.executable, "-c", answers_once]
    report = join(harness, command=command, rewrite="rewritten", deadlineMs=60_000)
    assert harness.run(QUESTION).finish_reason == "completed"
    (told,) = texts(report)
    assert told.startswith("Memory: unavailable (the search was too slow for Brain Hub).")
    assert harness.logs() == []


def test_a_hub_that_refuses_the_provider_leaves_recall_as_it_was(harness, library):
    library.remember(FACT)
    join(harness, refuses=True)
    assert harness.run(QUESTION).summaries == ["Memory: 1 found"]


def test_harness_0_1(new_harness):
    harness = new_harness(version="0.1.5rc1")
    join(harness, early=True)
    harness.run(f"remember: {FACT}")
    turn = harness.run(QUESTION)
    assert turn.notices == []
    assert "From the Hub:" in turn.requests[0].user_text
    assert FACT in turn.requests[0].user_text


def test_calls_get_notices_of_their_own_unless_the_prompt_said_nomem(harness, library):
    library.remember(FACT)
    report = join(harness)
    search = ToolCall("grep", {"pattern": "staging"}, said=QUESTION)
    assert harness.run("/nomem Make the heading bold", [search]).notices == []
    (notice,) = harness.run("Make the heading bold", [search]).notices
    assert FACT in notice.text and FACT not in str(texts(report))
