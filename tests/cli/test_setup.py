"""The one-step set-up."""

import os
import subprocess
import sys

import pytest
from support.cli import run, run_json
from support.models import write_tiny_model

from afterword.errors import ModelError


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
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


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_at_a_terminal_it_asks_before_each_step(home, monkeypatch):
    monkeypatch.delenv("AFTERWORD_MODEL")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (home / ".dsh").mkdir()
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "afterword", "setup"]
    answers = {b"Create an": b"\n", b"cautious": b"y\n", b"Download": b"n\n", b"Connect": b"n\n"}
    answers[b"take notes? (Recommended) [Y/n"] = b"\n"
    screen = b""
    with (
        subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process,
        os.fdopen(ours, "r+b", buffering=0) as terminal,
    ):
        os.close(theirs)
        for question, answer in answers.items():
            while b"]:" not in screen.partition(question)[2]:
                screen += terminal.read(4096)
            terminal.write(answer)
        assert process.wait() == 0
    assert run_json("key", "export")["code"].encode() in screen
    status = run_json("status")
    assert (status["mode"], status["model"]["state"]) == ("off", "not connected")
    assert status["distill"]["is_on"]
    assert list((home / ".dsh").iterdir()) == []
