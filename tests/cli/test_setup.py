"""The one-step set-up."""

import json
import re
from pathlib import Path

import pytest
from support import recallable as known
from support.cli import run, run_json
from support.history import ago, repository
from support.logs import Transcript
from support.models import write_tiny_model

from afterword.errors import ModelError


@pytest.fixture(autouse=True)
def no_download(monkeypatch, project):
    monkeypatch.chdir(project)
    monkeypatch.setenv("AFTERWORD_MODEL", "none")


def test_without_a_terminal_it_needs_yes(home):
    result = run("setup")
    assert result.code == 1 and "--yes" in result.err
    assert list(home.iterdir()) == []


def test_yes_creates_the_library_and_connects_the_hosts_once(home, with_model):
    (home / ".dsh").mkdir()
    first, second = run_json("setup", "--yes"), run_json("setup", "--yes")
    assert first["code"] == run_json("key", "export")["code"]
    assert (first["model"]["state"], first["cautious"]) == ("ok", False)
    assert [x["hosts"][0]["changed"] for x in (first, second)] == [True, False]
    assert "code" not in second
    assert run_json("uninstall", "dsh")["changed"]
    assert run_json("install", "dsh")["changed"]


def test_a_failed_download_leaves_keyword_search(monkeypatch):
    def offline(*_, **__):
        raise ModelError("The hub did not answer.")

    monkeypatch.delenv("AFTERWORD_MODEL")
    monkeypatch.setattr("afterword.maintenance.model_setup.install_model", offline)
    result = run("setup", "--yes")
    assert result.code == 0 and "keyword only" in result.out and "hub" in result.err


def test_a_model_installs_from_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERWORD_MODEL", "tiny")
    assert run_json("model", "install", write_tiny_model(tmp_path / "m", seed=1))["name"] == "tiny"
    assert run_json("status")["model"]["state"] == "ok"


def test_cautious_is_strict_and_off_until_a_project_is_turned_on():
    run_json("setup", "--yes", "--cautious")
    assert "config set mode on --project" in run_json("remember", "Note", code=1)["error"]
    run("config", "set", "mode", "on", "--project")
    assert run_json("remember", "Note")["status"] == "stored"
    assert run_json("status")["strict"]


@pytest.fixture
def lived_in(home, project, monkeypatch):
    """A machine with two hosts, a past session in a project, and that project's docs."""
    monkeypatch.chdir(repository(project))
    (home / ".codex").mkdir()
    for name in ("docs/adr/0001-queue.md", "CHANGELOG.md", "AGENTS.md", "adr/.hidden/x.md"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("# Queue\n\nJobs go through NATS.\n", "utf-8")
    log = Transcript(project, "past", ago(days=1))
    log.turn(known.INSTRUCTION, "Understood.")
    log.user("Run the suite")
    log.run("make test", known.ERROR)
    log.run(known.FIX)
    log.reply("It passes.")
    log.write(home)


def allowed(home):
    claude = json.loads((home / ".claude/settings.json").read_bytes()).get("permissions")
    return claude, "approve" in (home / ".codex/config.toml").read_text("utf-8")


def bound():
    return [Path(each["path"]).name for each in run_json("source", "list")["sources"]]


def test_four_recommended_answers_set_everything_up_and_show_what_was_learned(
    lived_in, home, library
):
    done = run("setup", stdin=b"\n" * 4, tty=True)

    assert (done.code, done.err.count("is recommended"), "(4/4)" in done.err) == (0, 4, True)
    assert allowed(home) == ({"allow": ["mcp__afterword"]}, True)
    assert bound() == ["CHANGELOG.md", "docs"] and run_json("status")["distill"]["is_on"]
    assert run_json("key", "export")["code"] in done.out
    learned, _, to_try = done.out.partition("now knows about")[2].partition("Try it")
    assert known.INSTRUCTION in learned and known.FIX in learned
    assert known.FIX in library.context(to_try.split("\n\n")[1]).text
    assert not re.search("not found|candidate|review", done.out + done.err)

    again = run("setup", stdin=b"n\n", tty=True)
    assert "(1/1)" in again.err and "code is" not in again.out
    run_json("uninstall", "claude-code")
    assert not (home / ".claude/settings.json").exists()


def test_numbers_choose_some_steps_and_the_rest_say_how_to_do_them_later(lived_in, home):
    done = run("setup", stdin=b"maybe\n9\n1, 2\nno\n2\nN\n", tty=True)
    assert done.err.count("Answer y or n") == 2
    assert (allowed(home), bound()) == ((None, False), ["docs"])
    assert (run_json("status")["messages"], run_json("status")["distill"]) == (0, None)
    assert "--allow-tools" in done.out and "afterword harvest" in done.out
    assert "nothing to learn from yet" in done.out and "remember: " in done.out


def test_an_interrupted_set_up_changes_nothing(lived_in, home):
    before = set(home.rglob("*"))
    assert run("setup", stdin=b"y\ny\n", tty=True).code != 0
    assert set(home.rglob("*")) == before


def test_a_script_allows_the_tools_and_binds_the_docs_only_if_it_says_so(lived_in, home):
    run_json("setup", "--yes")
    assert (allowed(home), bound()) == ((None, False), [])
    run_json("setup", "--yes", "--allow-tools", "--docs")
    assert allowed(home)[1] and bound() == ["CHANGELOG.md", "docs"]


def test_outside_any_project_it_shows_the_latest_one(lived_in, home, project, monkeypatch):
    monkeypatch.chdir(home)
    shown = run("setup", "--yes", "--harvest").out
    assert f"knows about {project.name}" in shown and f"in {project}" in shown
