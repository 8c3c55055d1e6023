"""The `recall` and `context` commands, and the retrievers as an agent's tools."""

import subprocess
import sys
from contextlib import closing

import pytest
from support.cli import run, run_json
from support.harness_chat import Chat
from support.library import message

from afterword.agent.backend import Backend
from afterword.cli import fast_path
from afterword.hosts.dsh.engine import Engine
from afterword.locations import Locations
from afterword.runtime.resources import Runtime


@pytest.fixture(autouse=True)
def records(load, project, monkeypatch):
    monkeypatch.chdir(project)
    load(
        "The billing-service keeps its ledger in Postgres",
        {"text": "Postgres needs a vacuum each Sunday", "created": "2026-02-02T12:00:00"},
        "部署前必须先清理缓存",
        message("the ledger is closed monthly"),
    )


@pytest.mark.parametrize(
    "line",
    [
        "recall ledger",
        "recall ledger --json",
        "recall --json ledger --limit 1",
        "recall ledger --limit 1 --json",
        "recall ledger --limit --json 1",
        "recall ledger --limit 0",
        "recall ledger --kind fact --limit 1 --json",
        "recall ledger --kind FACT",
        "recall ledger --kind rule",
        "recall ledger --kind poem",
        "recall ledger --tag db --tag money",
        "recall ledger --tag --json",
        "recall ledger --tag",
        "recall -",
        "recall quokka",
        "--json recall ledger",
        "context ok",
        "context - --json",
    ],
)
def test_the_quick_path_answers_as_the_full_parser_does(line, monkeypatch):
    quick = run(*line.split(), stdin=b"Postgres vacuum")
    monkeypatch.setattr(fast_path, "try_run", lambda _: False)
    assert run(*line.split(), stdin=b"Postgres vacuum") == quick


def test_a_closed_pipe_gives_no_traceback():
    command, pipe = [sys.executable, "-m", "afterword", "recall", "-"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdout.close()
        assert process.communicate(b"ledger", timeout=60)[1] == b""


def test_why_adds_up_to_the_score():
    hits = run_json("recall", "ledger cache", "--why")["hits"]
    assert {"keyword", "trigger", "context"} <= {lane for hit in hits for lane in hit["why"]}
    for hit in hits:
        assert sum(hit["why"].values()) == pytest.approx(hit["score"], abs=0.005)
    assert f"score {hits[0]['score']:.2f}: " in run("recall", "ledger cache", "--why").out


def test_date_deep_and_the_graph_are_tools(project):
    with (
        closing(Runtime(Locations.find(), mode="engine")) as runtime,
        closing(Engine(Backend(runtime))) as engine,
    ):
        chat = Chat(engine, project)
        chat.hello(False, {"tools": "all"})
        assert "vacuum" in chat.tool("memory_recall", date="2026-02")
        assert "vacuum" not in chat.tool("memory_recall", query="billing-service")
        assert "vacuum" in chat.tool("memory_recall", query="billing-service", deep=True)
        assert chat.tool("memory_recall", date="soonish").startswith("Error")
        assert '"Postgres" (1 record)' in chat.tool("memory_graph", entity="billing-service")
