"""Session logs are imported once, into the right project, and what is missed is reported."""

import shutil
import subprocess
import sys

import pytest
from support.history import TURNS, ago, flat, harvest, history, host_log, reasons
from support.library import texts
from support.logs import (
    HARNESS_LOGS,
    claude_log,
    claude_queued,
    claude_rows,
    codex_fork,
    codex_log,
    codex_rows,
    harness_log,
    harness_rows,
    write_rows,
)

import afterword
from afterword.agent.jobs.harvest import start_history_process
from afterword.errors import InvalidInput, Refused

each_host = pytest.mark.parametrize("write", [harness_log, claude_log, codex_log])


def test_a_harvest_reads_every_host_into_the_project_of_each_header(library, project, home):
    other = project.with_name("other")
    other.mkdir()
    harness_log(home / ".dsh/sessions/p/a/session.v4.jsonl.zstd", TURNS[:1], cwd=project)
    host_log(home, project, TURNS[1:2], session="b")
    codex_log(home / ".codex/sessions/c.jsonl", TURNS[2:], cwd=other, session="c", form="old")
    assert harvest(library).messages == 6
    assert sorted(history(library)) == sorted(flat(TURNS[:2]))
    assert library.recall("quokka")[0].text == TURNS[1][0]
    with afterword.open(other) as elsewhere:
        assert history(elsewhere) == flat(TURNS[2:])
    again = harvest(library)
    assert (again.files, again.unchanged, again.messages) == (0, 3, 0)


@pytest.mark.parametrize("version", ["v0", "v3", "v4"])
def test_recorded_harness_logs_import_without_gaps(library, version):
    report = library.import_file(HARNESS_LOGS / version)
    assert report.imported >= 2
    assert (report.failed, reasons(library)) == (0, [])


def test_old_logs_wait_for_the_persons_permission(library, agent, project, home):
    host_log(home, project)
    host_log(home, project, [("A recent question", "Yes")], session="new", start=ago(hours=1))
    assert library.history.harvest().files == 0
    assert not library.workspace.runtime.database.exists()
    with pytest.raises(Refused):
        agent.history.allow(["claude-code"])
    library.history.allow(["claude-code"], ago(days=1))
    assert library.history.harvest().messages == 2
    assert harvest(library).messages == 6


def test_an_agent_harvests_only_its_own_project(library, agent, project, home):
    host_log(home, project)
    host_log(home, home, session="other")
    library.history.allow(["claude-code"])
    report = agent.history.harvest()
    assert (report.messages, report.skipped) == (6, 1)
    assert library.history.harvest().messages == 6


def test_an_engines_harvest_leaves_the_sessions_that_it_captures_live(library, project, home):
    for session, turns, hours in (("old", TURNS[:1], 3), ("live", TURNS[1:2], 1)):
        path = home / f".dsh/sessions/p/{session}/session.v4.jsonl.zstd"
        harness_log(path, turns, cwd=project, session=session, start=ago(hours=hours))
    library.history.allow(["dsh"])
    with start_history_process({}, "--created-before", str(ago(hours=2).timestamp())) as child:
        assert child.wait(60) == 0
    assert history(library) == flat(TURNS[:1])
    assert harvest(library).messages == 2


def test_the_background_harvest_catches_up(library, project, home):
    host_log(home, project)
    library.history.allow(["claude-code"])
    command = [sys.executable, "-m", "afterword.history"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        child.stdin.write(b"{}\n")
        child.stdin.flush()
        assert child.wait(60) == 0
    assert history(library) == flat(TURNS)


@each_host
def test_a_grown_log_adds_its_new_turns_and_a_copy_adds_none(library, project, tmp_path, write):
    log = write(tmp_path / "log.jsonl", TURNS[:2], cwd=project)
    assert library.import_file(log).imported == 4
    assert library.import_file(write(log, TURNS, cwd=project)).imported == 2
    assert library.import_file(shutil.copy(log, tmp_path / "renamed.txt")).imported == 0
    assert history(library) == flat(TURNS)


def test_a_rewritten_log_loses_nothing(library, project, home):
    host_log(home, project)
    harvest(library)
    host_log(home, project, [TURNS[0], ("Another way?", "Yes.")])
    assert harvest(library).messages == 2
    assert len(history(library)) == 8


def test_a_fork_adds_only_its_own_turns(library, project, tmp_path):
    parent = codex_rows(TURNS[:2], cwd=project)
    library.import_file(write_rows(tmp_path / "parent.jsonl", parent))
    fork = write_rows(tmp_path / "fork.jsonl", codex_fork(parent, TURNS[2:], cwd=project))
    assert library.import_file(fork).imported == 2
    assert [(x.id, x.messages) for x in library.history.sessions()] == [("s1", 4), ("fork", 2)]


@each_host
def test_secrets_are_redacted_in_place(library, project, tmp_path, write):
    turn = ("Run export DB_PASSWORD=made-up-value-91 first", "Done.")
    library.import_file(write(tmp_path / "log.jsonl", [turn], cwd=project))
    assert history(library)[0] == "Run export DB_PASSWORD=[redacted] first"
    library.export_file(tmp_path / "out.jsonl")
    assert b"made-up-value" not in (tmp_path / "out.jsonl").read_bytes()
    assert b"made-up-value" not in library.workspace.runtime.database._connect().serialize("main")


@each_host
def test_machine_turns_are_not_the_persons(library, project, tmp_path, write):
    notice = ("<task-notification>job 4 done</task-notification>", "")
    library.import_file(write(tmp_path / "main.jsonl", [notice], cwd=project))
    library.import_file(write(tmp_path / "sub.jsonl", TURNS, cwd=project, subagent=True))
    assert history(library) == []


def test_a_message_typed_mid_turn_is_the_persons(library, project, tmp_path):
    asked, answered = claude_rows(TURNS[:1], cwd=project)
    rows = [asked, claude_queued("no, keep the old endpoint"), answered]
    library.import_file(write_rows(tmp_path / "log.jsonl", rows))
    hit = library.recall("endpoint")[0]
    assert (hit.text, hit.kind) == ("no, keep the old endpoint", "user")


def test_tool_output_is_ignored(library, project, tmp_path):
    claude_log(tmp_path / "logs/s1.jsonl", TURNS, cwd=project, tool_output="wombat " * 1000)
    claude_log(tmp_path / "logs/s1/tool-results/big.txt", [("wombat", "wombat")], cwd=project)
    report = library.import_file(tmp_path / "logs")
    assert (report.imported, report.failed, report.reasons) == (6, 0, [])
    assert library.recall("wombat") == []


def test_a_folder_without_logs_is_an_error(library, project):
    with pytest.raises(InvalidInput, match="no session logs"):
        library.import_file(project)


def test_a_rollout_of_unknown_rows_is_reported(library, project, tmp_path):
    rows = [codex_rows([], cwd=project)[0], *[{"type": "novelty", "payload": {}}] * 3]
    report = library.import_file(write_rows(tmp_path / "log.jsonl", rows))
    assert [each.outcome for each in report.reasons] == ["gap"]
    (gap,) = library.history.gaps()
    assert (gap.reason, gap.detail, gap.line, gap.session) == ("unknown event", "novelty", 2, "s1")


def test_an_unsupported_format_fails_each_time(library, project, tmp_path):
    log = harness_log(tmp_path / "log.jsonl", TURNS, cwd=project, version=9)
    assert [library.import_file(log).failed for _ in range(2)] == [1, 1]
    assert reasons(library) == ["unsupported format"]


def test_a_torn_row_is_a_gap_until_it_is_completed(library, project, home):
    log = host_log(home, project)
    log.write_bytes(log.read_bytes()[:-20])
    assert harvest(library).messages == 5
    assert reasons(library) == ["torn row"]
    host_log(home, project)
    assert harvest(library).messages == 1
    assert reasons(library) == []


def test_each_kind_of_damage_is_a_gap_and_the_rest_is_read(library, project, home):
    rows = harness_rows([("long " * 300_000, "Noted."), *TURNS], cwd=project)
    write_rows(home / ".dsh/sessions/a.jsonl", [*rows[:5], b"{oops\n", *rows[5:]])
    write_rows(home / ".dsh/sessions/b.jsonl", [b"plain words\n"])
    (home / ".dsh/sessions/c.jsonl.zstd").write_bytes(b"\x28\xb5\x2f\xfd" + b"\xff" * 50)
    report = harvest(library)
    assert (report.messages, report.gaps, report.unreadable) == (8, 4, 2)
    expected = ["cut message", "malformed row", "read failure", "unsupported format"]
    assert sorted(reasons(library)) == expected
    assert len(history(library)[0]) == 1024 * 1024
    assert harvest(library).gaps == 0


def test_progress_rises_to_the_size_of_the_logs(library, project, home):
    size = sum(host_log(home, project, session=name).stat().st_size for name in "ab")
    steps = []
    library.history.allow(["claude-code"])
    library.history.harvest(progress=lambda _, done, total: steps.append((done, total)))
    assert steps == sorted(steps) and steps[-1] == (size, size)


def test_show_leads_from_a_memory_to_its_message_and_on_to_the_neighbours(library, project, home):
    rule = "From now on, never run migrations against the production database without a backup."
    host_log(home, project, [TURNS[0], (rule, "Understood."), TURNS[2]])
    harvest(library)
    (source,) = library.show(library.approve(library.pending()[0].id).id).messages
    around = [*TURNS[0], rule, "Understood.", TURNS[2][0]]
    assert texts(library.show(source.id).messages) == around


def test_marking_a_log_as_another_process_did_writes_nothing(library):
    with library.workspace.runtime.database.write(create=True) as tables:
        tables.files_read.record("log", "first")
        changes = tables.connection.total_changes()
        tables.files_read.record("log", "first")
        assert tables.connection.total_changes() == changes
        tables.files_read.record("log", "grown")
        assert list(tables.files_read.fingerprints().values()) == ["grown"]
