"""Recall, the guard, capture and notes through the real Gemini CLI, OpenCode and Copilot CLI."""

import json
import os
import shlex
import sys
from dataclasses import replace

import pytest
from support import recallable as known
from support.cli import run_json
from support.command_hosts import Copilot, Gemini, OpenCode
from support.history import is_anywhere, messages
from support.programs import require_program

from afterword.records import Action

AT_START = (known.RULE, known.PIN, known.INSTRUCTION)
in_each_host = pytest.mark.parametrize(
    "host", [Gemini, OpenCode, Copilot], indirect=True, ids=lambda kind: kind.id
)


def context(request):
    return json.dumps(request.body.get("messages") or request.body["contents"])


def first_request_with(text, requests):
    """The number of the request in which `text` came. It must have come once."""
    assert context(requests[-1]).count(text) == 1, text
    return next(number for number, each in enumerate(requests) if text in context(each))


@in_each_host
def test_a_turn_gets_recall_at_each_trigger_is_guarded_and_is_captured(host, past, tmp_path):
    require_program("make")
    known.plant(past)
    library, earlier = past.library, len(messages(past.library))
    before, key = library.memories(), library.locations.key
    variable = f"AFTERWORD_HOME={shlex.quote(os.environ['AFTERWORD_HOME'])}"
    # The guard cannot see into a script, so there only the shell's variables tell who calls.
    (script := tmp_path / "export.sh").write_text(
        f"{variable} {sys.executable} -m afterword export everything.jsonl", "utf-8"
    )

    requests = host.turn(
        known.ASKS_PORT,
        replace(host.shell("sleep 0.5"), said=known.SUSPECTS_LIMITER),
        host.reading("pay.py"),
        # OpenCode can itself lose the end of a long output.
        host.shell("set -o pipefail; make check 2>&1 | tail -5"),
        host.shell("afterword purge --all"),
        # Gemini CLI itself keeps its file tools to the project.
        host.shell(f"cat {shlex.quote(str(key))}") if host.id == "gemini" else host.reading(key),
        host.shell(f"sh {script}"),
        host.shell("ls missing"),
        host.writing("notes.txt", "the zebra's content"),
        "The usual one.",
    )

    expected = (*AT_START, known.PORT, known.LIMITER, known.CHARGED_TWICE, known.FIX)
    assert [first_request_with(text, requests) for text in expected] == [0] * 4 + [1, 2, 3]
    assert [context(x).count("Afterword blocked") for x in requests[3:6]] == [0, 1, 2]
    assert "agent" in context(requests[6]).rpartition("export.sh")[2]
    assert not (host.project / "everything.jsonl").exists()
    assert json.dumps(requests[0].body).count("Used: ") == 1
    assert run_json("status")["hook_faults"] == [] and library.memories() == before

    live = messages(library)[earlier:]
    assert [x.text for x in live] == [
        known.ASKS_PORT,
        known.SUSPECTS_LIMITER,
        "The usual one.",
    ]
    assert all(x.metadata.is_scripted for x in live)
    actions = [action for each in live for action in each.metadata.actions]
    [failed] = (x for x in actions if x.text == "ls missing")
    assert failed.outcome == "failed" and "missing" in failed.error
    assert Action("edit", "notes.txt") in actions and not is_anywhere(library, "zebra")
    run_json("harvest", "--yes")
    assert (messages(library)[earlier:], run_json("gaps")["gaps"]) == (live, [])
