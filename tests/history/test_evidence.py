"""The ledger shows tampering, and raw evidence is exact or absent."""

import pytest
from support.history import (
    TURNS,
    faults,
    harvest,
    history,
    host_log,
    is_anywhere,
    messages,
    reasons,
    repository,
    sql,
)
from support.library import configure
from support.logs import harness_log

import afterword
from afterword.errors import Refused

PRIVATE = ("#private wombat", "Noted.")


def copies(library, tmp_path):
    return [path.read_bytes() for path in library.history.export_raw(tmp_path / "evidence")]


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE messages SET text = 'other' WHERE id = ?",
        "UPDATE messages SET role = 'user', time = 1 WHERE id = ?",
        "UPDATE messages SET text = '', state = 'purged' WHERE id = ?",
        "DELETE FROM messages WHERE id = ?",
        "UPDATE ledger SET time = 1 WHERE subject = ?",
    ],
)
def test_doctor_names_the_first_altered_record(library, project, home, tampering):
    host_log(home, project)
    harvest(library)
    assert faults(library) == []
    first, later = messages(library)[1::3]
    for message in (later, first):
        sql(library, tampering, message.id)
    (fault,) = faults(library)
    assert first.id in fault


@pytest.mark.parametrize(
    "tampering",
    [
        "DELETE FROM ledger WHERE seq = 2",
        "DELETE FROM ledger WHERE seq = (SELECT max(seq) FROM ledger)",
        "DELETE FROM exhibits",
        "UPDATE chunks SET data = x'00'",
    ],
)
def test_doctor_notices_missing_entries_and_altered_evidence(library, project, home, tampering):
    configure(library, capture="raw")
    host_log(home, project)
    harvest(library)
    sql(library, tampering)
    assert "outside Afterword" in faults(library)[0]


def test_raw_keeps_a_log_exactly_but_never_recalls_or_exports_it(library, agent, home, tmp_path):
    configure(library, capture="raw")
    log = host_log(home, library.workspace.cwd, tool_output="wombat")
    harvest(library)
    assert copies(library, tmp_path) == [log.read_bytes()]
    assert library.recall("wombat") == []
    library.export_file(tmp_path / "all.jsonl", everything=True)
    assert b"wombat" not in (tmp_path / "all.jsonl").read_bytes()
    with pytest.raises(Refused):
        copies(agent, tmp_path)


def test_nothing_is_kept_verbatim_by_default(library, project, home):
    host_log(home, project, tool_output="wombat")
    harvest(library)
    assert not is_anywhere(library, "wombat")


def test_a_grown_log_shares_its_compressed_chunks(library, project, home):
    configure(library, capture="raw")
    for turns in (TURNS[:2], TURNS, TURNS):
        log = host_log(home, project, turns, tool_output=" ".join(map(str, range(50_000))))
        harvest(library)
    ((chunks, size),) = sql(library, "SELECT count(*), sum(length(data)) FROM chunks")
    assert chunks == 5 and size < log.stat().st_size / 2


@pytest.mark.parametrize("through_link", [False, True])
def test_raw_is_refused_inside_a_worktree(project, home, tmp_path, through_link):
    folder = repository(tmp_path / "dotfiles") / "afterword"
    folder.mkdir()
    if through_link:
        (tmp_path / "link").symlink_to(folder)
        folder = tmp_path / "link"
    with afterword.open(project, home=folder) as library:
        with pytest.raises(Refused, match="Git worktree"):
            configure(library, capture="raw")
        (folder / "config.toml").write_text('capture = "raw"', encoding="utf-8")
        host_log(home, project, tool_output="wombat")
        assert harvest(library).messages == 6
        assert reasons(library) == ["no raw copy"]
        assert not is_anywhere(library, "wombat")


def test_a_log_with_a_private_turn_is_not_copied_nor_are_its_subagents(library, project, home):
    configure(library, capture="raw")
    folder = home / ".dsh/sessions"
    harness_log(folder / "parent.jsonl", TURNS, cwd=project, session="parent")
    harness_log(folder / "early.jsonl", TURNS, cwd=project, session="early", subagent=True)
    harvest(library)
    harness_log(folder / "parent.jsonl", [*TURNS, PRIVATE], cwd=project, session="parent")
    harness_log(folder / "late.jsonl", [("wombat", "")], cwd=project, session="late", subagent=True)
    harvest(library)
    assert reasons(library) == ["no raw copy"] * 2
    assert is_anywhere(library, '"id":"early"') and not is_anywhere(library, "wombat")
    assert len(history(library)) == 6


@pytest.mark.parametrize("was_off", [False, True])
def test_an_unreadable_log_is_copied_unless_capture_was_ever_off(library, home, was_off):
    if was_off:
        configure(library, capture="off")
    configure(library, capture="raw")
    harness_log(home / ".dsh/sessions/a.jsonl", TURNS, cwd=library.workspace.cwd, version=9)
    harvest(library)
    assert is_anywhere(library, "quokka") is not was_off
