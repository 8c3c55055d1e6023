"""Notes through the hosts' real programs."""

import json
import os
from pathlib import Path

import pytest
from support.cli import run, run_json
from support.command_hosts import Gemini, OpenCode
from support.distill import answer, note
from support.harness import wait_until
from support.harness_model import ToolCall
from support.hooks import HookedHost
from support.real_hosts import ClaudeCode, Codex

SAID = "We keep carts in a signed cookie. Look at @plans.txt and $skill-creator for that."
CART = "Carts live in a signed cookie, not in a table."
NOTED = answer(note(CART, "We keep carts in a signed cookie", triggers=["add a wishlist"]))


@pytest.fixture
def on_path(host, tmp_path, project):
    """Put the host's program on the PATH, and a file where a mention would find it."""
    (folder := tmp_path / "bin").mkdir()
    (folder / host.id.removesuffix("-code")).symlink_to(host.program)
    host.environment["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
    (project / "plans.txt").write_text("Contents of a file", "utf-8")


@pytest.fixture
def terminal(host, on_path, monkeypatch):
    """The person's terminal, which has the host's variables, after one session."""
    if isinstance(host, Codex):
        # A model of the catalogue, which brings tools of its own.
        settings = Path(host.environment["CODEX_HOME"], "config.toml")
        text = settings.read_text("utf-8").replace('"scripted"', '"gpt-6.2-sol"', 1)
        settings.write_text(text, "utf-8")
    host.turn(SAID, "Understood.")
    for name, value in host.environment.items():
        monkeypatch.setenv(name, value)
    host.model.requests.clear()


def logs_of(host):
    return {*host.home.glob(".claude/projects/*/*.jsonl"), *host.home.rglob("rollout-*.jsonl")}


def notes():
    return [each["text"] for each in run_json("list")["memories"]]


def test_a_session_that_ends_is_distilled_and_its_note_reaches_the_next(host, on_path):
    run_json("config", "set", "distill", "true")
    with host.conversation():
        host.say(SAID, "Understood.")
        host.model.load([NOTED])
        assert len(host.model.requests) == 1
    assert wait_until(notes, "the note") == [CART]
    wait_until(lambda: not run_json("status")["distill"]["queued"], "the worker to end")
    run_json("config", "set", "distill", "false")
    assert CART in json.dumps(host.turn("please add a wishlist")[0].body)


@pytest.mark.parametrize("host", [ClaudeCode, Codex, Gemini, OpenCode], indirect=True)
def test_a_headless_session_is_distilled_after_its_end(host, on_path):
    run_json("config", "set", "distill", "true")
    host.turn(SAID, "Understood.", NOTED)
    assert wait_until(notes, "the note") == [CART]
    wait_until(lambda: not run_json("status")["distill"]["queued"], "the worker to end")


def test_the_child_has_no_tools_hooks_servers_or_attachments_and_leaves_no_log(host, terminal):
    run_json("remember", "Releases are cut on Tuesdays", "--pin")
    run_json("config", "set", "distill_model", "cheap")
    logs = logs_of(host)
    host.model.load([host.shell("touch ran"), NOTED])

    assert run_json("distill", "--yes")["report"]["notes"] == 1

    first, _ = host.model.requests
    body = json.dumps(first.body)
    assert not first.body.get("tools") and "additional_tools" not in body
    assert "signed cookie" in body and len(body) < 8000
    for unwanted in ("Contents of a file", "afterword-memory", "memory_remember", "<skill>"):
        assert unwanted not in body
    assert first.body["model"].split("-")[1:3] in (["haiku", "5"], ["6", "luna"])
    assert not (host.project / "ran").exists()
    assert logs_of(host) == logs
    assert len(run_json("sessions")["sessions"]) == 1


def test_a_missing_login_or_a_hang_is_shown_and_loses_nothing(host, terminal, monkeypatch):
    with monkeypatch.context() as changed:
        changed.delenv("SCRIPTED_KEY" if isinstance(host, Codex) else "ANTHROPIC_API_KEY")
        assert run("distill", "--yes").code == 1
    run_json("config", "set", "distill", "true")
    (failure,) = run_json("status")["distill"]["failures"]
    assert "Not logged in" in failure or "SCRIPTED_KEY" in failure

    with monkeypatch.context() as changed:
        changed.setenv("AFTERWORD_DISTILL_TIMEOUT", "1")
        host.model.load([ToolCall("none")] * 10_000)
        assert "no answer within 1 s" in run("distill", "--yes").err
    host.model.load([NOTED] * 2)
    assert run_json("distill", "--yes")["report"]["notes"] == 1


@pytest.mark.parametrize("host", [Codex], indirect=True)
def test_a_codex_session_goes_to_the_provider_that_it_used(host, terminal):
    settings = Path(host.environment["CODEX_HOME"], "config.toml")
    text = settings.read_text("utf-8").replace('provider = "scripted"', 'provider = "other"')
    other = f'[model_providers.other]\nname = "Other"\nbase_url = "{host.model.url}/other"\n'
    settings.write_text(f"{text}\n{other}", "utf-8")
    (log,) = logs_of(host)
    moved = log.rename(log.with_suffix(".moved"))
    assert "which provider had it" in run("distill", "--yes").err
    moved.rename(log)
    for number in range(3):
        gone = HookedHost("codex", host.home, host.project)
        gone.turn(f"Session {number} decided that invoices get a service")
    host.model.load([NOTED])
    report = run_json("distill", "--yes", code=1)["report"]
    assert (report["notes"], report["left"]) == (1, 3)
