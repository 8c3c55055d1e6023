"""Exclusions from history survive an export, an import and a harvest."""

import json
from contextlib import ExitStack
from datetime import timedelta

import pytest
from support.history import ago, harvest, history, host_log, messages, sql
from support.hooks import HookedHost
from support.library import as_agent, configure, import_rows
from support.logs import START, claude_rows, harness_rows, write_rows

import afterword
from afterword.history import capture_off
from afterword.history.harvest_permissions import record_plugin_start

KEPT = [("Why is the cache cold?", "It restarts.")]
SECRET = [("The Wombat merger closes on Friday", "Wombat it is.")]


@pytest.fixture
def move(tmp_path):
    """Exports a library, and imports that into a new one, which then harvests."""
    with ExitStack() as stack:

        def move_(library, *, is_harvested=True, **options):
            home = tmp_path / f"home-{len(list(tmp_path.glob('home-*')))}"
            library.export_file(path := tmp_path / "out.jsonl", **options)
            assert b"Wombat" not in path.read_bytes()
            new = stack.enter_context(afterword.open(library.workspace.cwd, home=home))
            assert new.import_file(path).failed == 0
            assert new.import_file(path).carried == {}
            if is_harvested:
                harvest(new)
            return new

        yield move_


def said(library):
    return sorted(x.text for x in messages(library))


@pytest.mark.parametrize("options", [{"everything": True}, {}, {"personal": False}])
def test_purges_and_off_periods_survive(library, home, project, move, options):
    host_log(home, project, KEPT, session="kept")
    host_log(home, project, SECRET, session="purged")
    host_log(home, project, SECRET, session="forgotten")
    harvest(library)
    library.history.purge(session="purged")
    library.history.forget(session="forgotten")
    configure(library, capture="off")
    configure(library, capture="work")
    for value, days in (("off", 3), ("work", 1)):
        query = "UPDATE switches SET time = ? WHERE name = 'capture' AND value = ?"
        sql(library, query, ago(days=days).timestamp(), json.dumps(value))
    host_log(home, project, SECRET, session="off", start=ago(days=2))
    host_log(home, project, SECRET, session="marked", start=ago(hours=2))
    locations = library.workspace.runtime.locations
    capture_off.record_session_capture(locations, "marked", is_off=True, since=ago(hours=3))
    host_log(home, project, [("Later", "Yes.")], session="unread", start=ago(hours=1))

    second = move(library, is_harvested=False, **options)
    third = move(second, everything=True)
    harvest(second)
    assert said(second) == said(third) == sorted([*KEPT[0], "Later", "Yes."])


def test_a_project_that_was_on_while_the_others_were_off_is_still_harvested(
    library, home, project, tmp_path, move
):
    library.remember("The cache is cold")
    configure(library, mode="off")
    configure(library, for_project=True, mode="on")
    sql(library, "UPDATE switches SET time = 1 WHERE name = 'mode'")
    host_log(home, project, KEPT)
    (other := tmp_path / "other").mkdir()
    host_log(home, other, SECRET, session="other")
    new = move(library, everything=True)
    assert sorted(x for (x,) in sql(new, "SELECT text FROM messages")) == sorted(KEPT[0])


def test_a_purged_message_stays_out_of_a_fork_too(library, home, project, move):
    start = START + timedelta(milliseconds=250)
    log = host_log(home, project, KEPT + SECRET, start=start)
    harvest(library)
    for each in messages(library)[2:]:
        library.purge(each.id)
    fork = claude_rows(KEPT + SECRET, cwd=project, start=start)
    write_rows(log.with_name("fork.jsonl"), [x | {"sessionId": "fork"} for x in fork])
    assert set(said(move(library))) == set(KEPT[0])


def test_a_purged_reply_that_a_hook_had_before_the_log_stays_out(library, home, project, move):
    library.remember("The cache is cold")
    host = HookedHost("claude-code", home, project)
    host.ask("Who is merging?")
    host.lags = True
    host.finish("Wombat is.")
    host.flush()
    library.purge(messages(library)[-1].id)
    assert said(move(library)) == ["Who is merging?"]


def test_a_purged_value_stays_out_and_the_file_has_no_hash_of_it(library, home, project, move):
    host_log(home, project, [("Log in with Wombat-orchard", "Done.")])
    harvest(library)
    library.vault.set("db", "Wombat-orchard")
    assert said(move(library)) == ["Done.", "Log in with [redacted]"]


def test_what_was_said_without_the_harness_plugin_stays_out(library, home, project, move):
    library.remember("The cache is cold")
    record_plugin_start(library.workspace.runtime, ago(days=2).timestamp())
    for session, turns, days in (("before", KEPT, 3), ("without", SECRET, 1)):
        header, *events = harness_rows(turns, session=session, cwd=project, start=ago(days=days))
        prompt = events[0] | {"type": "request/header", "data": {"header": {"system": "Help."}}}
        write_rows(
            home / ".dsh" / "sessions" / session / "session.jsonl", [header, prompt, *events]
        )
    assert said(move(library, everything=True)) == sorted(KEPT[0])


def test_a_deleted_project_stays_out(library, home, project, move):
    host_log(home, project, SECRET)
    harvest(library)
    library.projects.delete()
    assert history(move(library, everything=True)) == []


def test_a_file_erases_nothing_and_excludes_nothing_to_come(library, home, project):
    host_log(home, project, KEPT)
    harvest(library)
    forever = {"exclude": {"overall": [["capture off", 0, 1e12]]}}
    assert import_rows(as_agent(library), forever).skipped == 1
    faulty = [{"spans": "a"}, {"spans": [["a", 0, 1]]}, {"overall": [["mode off", 2, 1]]}]
    report = import_rows(library, forever, *({"exclude": x} for x in faulty))
    assert (report.carried, report.failed) == ({"exclusions from harvests": 1}, 3)
    host_log(home, project, [("Later", "Yes.")], session="later", start=ago(seconds=-5))
    harvest(library)
    assert said(library) == sorted([*KEPT[0], "Later", "Yes."])
