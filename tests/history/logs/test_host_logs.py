"""What holds alike for the logs of Gemini CLI, Copilot CLI and OpenCode: harvest, tail and stop."""

import math
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from support.history import TURNS, actions, ago, flat, history, messages, reasons
from support.host_logs import CopilotLog, GeminiLog, OpenCodeLog
from support.logs import identities, write_rows

from afterword.agent import log_capture
from afterword.agent.backend import Backend
from afterword.agent.host_profile import HostProfile
from afterword.agent.inputs import Session
from afterword.history import raw_evidence
from afterword.history.logs import read_log
from afterword.history.logs.reader import header_of
from afterword.history.logs.tail import read_tail
from afterword.records import Action

each_host = pytest.mark.parametrize("kind", [GeminiLog, CopilotLog, OpenCodeLog])


def harvest(library, log):
    log.write()
    library.history.allow([log.host])
    return library.history.harvest()


def stop(log, project, **profile):
    log.write()
    with closing(Backend.open("hook")) as backend, backend.request():
        turns = backend.turns(HostProfile(log.host, captures_from_log=True, **profile))
        session = Session(log.session, project)
        turns.stopped(session, log.path, "", lambda notices: None, is_continuation=False)


@pytest.fixture
def new_log(home, project):
    return lambda kind: kind(home, project, start=ago(minutes=5))


@each_host
def test_a_harvest_stores_the_conversation_and_the_work_once(kind, new_log, library, project):
    log = new_log(kind)
    log.prompt("Fix the build")
    log.shell("make", "error: no rule for quokka", 2)
    log.edit(str(project / "src" / "Makefile"))
    log.shell("make | tail", "built", 0)
    log.reply("It builds.")
    log.write()
    assert library.history.unread_logs() == {log.host: 1}
    assert harvest(library, log).messages == 2
    assert actions(library) == [
        Action("command", "make", "failed", "error: no rule for quokka"),
        Action("edit", "src/Makefile", "ok"),
        Action("command", "make | tail", "ok"),
    ]
    assert library.history.harvest().unchanged == 1
    assert harvest(library, log.turns(TURNS[:1])).messages == 2
    assert (history(library), reasons(library)) == (["Fix the build", "It builds.", *TURNS[0]], [])


@each_host
def test_a_tail_has_the_last_turns_with_the_keys_of_a_harvest(kind, new_log):
    log = new_log(kind).turns(TURNS[:1])
    second = log.time.timestamp() + 1.5
    log.turns(TURNS[1:2]).prompt("Run it")
    log.shell("make", "built", 0)
    log.reply("It ran.")
    path = log.write()
    tail = read_tail(path, header_of(path), second)
    assert identities(x for turn in tail.turns for x in turn) == identities(read_log(path))[2:]
    assert (len(read_tail(path, header_of(path), math.inf).turns), len(tail.tools)) == (1, 1)
    assert log_capture.turn_so_far(path, 0) == ("Run it", "It ran.", True)


@pytest.mark.parametrize(
    ("kind", "is_scripted"), [(GeminiLog, True), (CopilotLog, False), (OpenCodeLog, True)]
)
def test_a_harvest_adds_nothing_to_what_the_stops_stored(
    kind, is_scripted, new_log, library, project
):
    log = new_log(kind)
    for turn in (TURNS[0], ("#private My diagnosis?", "It is mild."), TURNS[1]):
        stop(log.turns([turn]), project, is_scripted=is_scripted)
    assert history(library) == flat(TURNS[:2])
    assert harvest(library, log).messages == 0
    assert {each.metadata.is_scripted for each in messages(library)} == {is_scripted}


@pytest.mark.parametrize("kind", [GeminiLog, OpenCodeLog])
def test_a_stop_adds_the_branch_that_a_log_lacks(kind, new_log, library, project):
    (project / ".git").mkdir(exist_ok=True)
    (project / ".git" / "HEAD").write_text("ref: refs/heads/quokka\n", "utf-8")
    stop(new_log(kind).turns(TURNS[:1]), project)
    assert [each.metadata.branch for each in messages(library)] == ["quokka", "quokka"]


@pytest.mark.parametrize(
    ("kind", "kept", "is_live"),
    [(CopilotLog, 0, True), (OpenCodeLog, 1, True), (OpenCodeLog, 0, False)],
)
def test_turns_that_the_host_deleted_are_rewound(kind, kept, is_live, new_log, library, project):
    log, lengths = new_log(kind), []

    def capture():
        return stop(log, project) if is_live else harvest(library, log)

    for turn in TURNS[:2]:
        lengths.append(len(log.rows))
        log.turns([turn])
        capture()
    del log.rows[lengths[kept] :]
    log.turns(TURNS[2:])
    capture()
    assert [x.text for x in messages(library) if x.metadata.is_rewound] == flat(TURNS[kept:2])


def test_an_older_copy_of_a_log_rewinds_nothing(new_log, library):
    log = new_log(CopilotLog).turns(TURNS)
    harvest(library, log)
    del log.rows[4:]
    assert harvest(library, log).files == 1
    assert not any(each.metadata.is_rewound for each in messages(library))


@pytest.mark.parametrize("logged_rows", [None, 0, 1, 2])
def test_a_stop_waits_until_copilot_has_logged_the_turn(
    logged_rows, new_log, library, project, monkeypatch
):
    log, earlier = new_log(CopilotLog), []
    if logged_rows is not None:
        stop(log.turns(earlier := TURNS[:1]), project)
    before = len(log.rows)
    log.prompt("Run it")
    log.add("assistant.message", content="Running.")
    log.reply("It ran.")
    pauses, write = [], log.write

    def pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 3:
            write()

    # Only this module's: other threads, and waits for a process, sleep too.
    clock = SimpleNamespace(time=time.time, monotonic=time.monotonic, sleep=pause)
    monkeypatch.setattr(log_capture, "time", clock)
    log.write = lambda: earlier and write_rows(log.path, log.rows[: before + logged_rows])
    stop(log, project)
    assert (history(library), len(pauses)) == ([*flat(earlier), "Run it", "Running.", "It ran."], 3)


@each_host
def test_the_hosts_folder_can_be_imported(kind, new_log, library, home):
    path = new_log(kind).turns(TURNS).write()
    library.import_file(home / path.relative_to(home).parts[0])
    assert (history(library), reasons(library)) == (flat(TURNS), [])


@each_host
def test_a_raw_copy_reads_as_the_log_did(kind, new_log, library, tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERWORD_CAPTURE", "raw")
    log = new_log(kind).turns(TURNS)
    harvest(library, log)
    (copy,) = raw_evidence.export(library.workspace, tmp_path / "evidence")
    assert identities(read_log(copy)) == identities(read_log(log.path)) != []


def test_a_stop_marks_a_scripts_prompt_that_a_harvest_read_in_mid_turn(new_log, library, project):
    log = new_log(GeminiLog)
    log.prompt("Always use tabs")
    assert harvest(library, log).messages == 1
    log.reply("Done.")
    stop(log, project, is_scripted=True)
    assert [x.metadata.is_scripted for x in messages(library)] == [True, True]
