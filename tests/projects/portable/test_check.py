"""`portable check`, as a team's CI runs it."""

import shutil
from datetime import UTC, datetime

import pytest
from support.cli import run, run_json

from afterword.projects.portable import writer
from afterword.recall.sources import portable
from afterword.text.portable_format import PublishedContent, PublishedRevision

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def add(person, text, *parents, tags=()):
    content = text and PublishedContent("Port", text, "fact", tags, datetime.now(UTC), None)
    revision = PublishedRevision("a" * 32, tuple(x.stem for x in parents), content)
    writer.create(person.folder)
    return person.folder / writer.write_revision(person.folder, revision)


def problems(*arguments):
    report = run_json("portable", "check", *arguments, code=1)
    assert TOKEN not in str(report) and not report["ok"]
    return [x["kind"] for x in report["folders"][0]["problems"]]


@pytest.fixture
def head(me):
    head = add(me, "The port is 9443.", add(me, "The port is 8443."))
    me.commit()
    return head


def test_a_sound_folder_passes_and_nothing_is_created(head, home, monkeypatch):
    head.write_bytes(b"\xef\xbb\xbf" + head.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setenv("CLAUDECODE", "1")
    result = run("portable", "check", "--base", "main")
    assert result.code == 0 and "1 memory, 2 revisions, 0 problems" in result.out
    assert list(home.iterdir()) == []


@pytest.mark.parametrize("end", [b"", b"\n\n", b"\r\n  \r\n"])
def test_an_editor_may_change_how_a_file_ends(head, end):
    head.write_bytes(head.read_bytes().rstrip() + end)
    assert "1 memory, 2 revisions, 0 problems" in run("portable", "check").out


def test_forks_tampering_and_secrets_fail(me, head):
    left, right = add(me, "It is 1.", head), add(me, "It is 2.", head, tags=(f"trigger: {TOKEN}",))
    assert problems() == ["fork", "secret"]
    merge = add(me, "It is 3.", left, right, tags=("anchor: /home/ann/a.py",))
    assert sorted(problems("team")) == ["secret", "tampering"]
    for each in (merge, right):
        each.unlink()
    head.write_bytes(head.read_bytes() + TOKEN.encode())
    (me.folder / "memories" / "notes.md").touch()
    assert problems() == ["tampering", "tampering", "secret"]
    assert "Restore it from Git" in run("portable", "check").out
    (me.folder / portable.MARKER).write_bytes(b"format 9")
    assert problems() == ["format"]


def test_only_a_base_shows_a_deleted_revision(me, head):
    head.unlink()
    assert run("portable", "check").code == 0
    assert problems("--base", "main") == ["deleted"]
    shutil.rmtree(head.parent)
    assert problems("--base", "main") == ["deleted", "deleted"]


@pytest.mark.parametrize("text", [None, f"Use {TOKEN}"])
def test_a_revoked_or_leaking_memory_may_be_deleted_whole(me, head, text):
    last = add(me, text, head)
    me.commit()
    last.unlink()
    assert problems("--base", "HEAD") == ["deleted"]
    shutil.rmtree(head.parent)
    assert run("portable", "check", "--base", "HEAD").code == 0


@pytest.mark.usefixtures("head")
def test_a_wrong_folder_or_base_is_no_pass():
    for arguments in (["docs"], ["--base", "origin/main"], ["--base=--all"]):
        assert run_json("portable", "check", *arguments, code=1)["type"] == "InvalidInput"
