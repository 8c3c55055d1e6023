"""OpenCode's sessions: its database, whose words are whose, forks, reverts and gaps."""

import math
from contextlib import closing
from pathlib import Path

import pytest
from support.history import TURNS, flat, history, reasons
from support.host_logs import OpenCodeLog
from support.logs import calls, gaps, identities, outline, said, spoken

from afterword.history.logs import Rewind, read_log
from afterword.history.logs.discovery import logs_of
from afterword.history.logs.parser import source_of
from afterword.history.logs.reader import header_of
from afterword.history.logs.tail import read_tail
from afterword.host_specs.registry import HOOK_ADAPTERS
from afterword.store.external.opencode import PAGE_MESSAGES


@pytest.fixture
def log(home, project):
    return OpenCodeLog(home, project)


def read(log):
    return list(read_log(log.write()))


def test_a_harvest_reads_only_changed_sessions_while_the_host_runs(log, library, home, project):
    other, subagent = (OpenCodeLog(home, project, name) for name in ("s2", "s3"))
    subagent.parent = "s1"
    library.history.allow(["opencode"])
    with closing(log.connect()) as host:
        host.pragma("journal_mode", "wal")
        for each, turn in zip((log, other, subagent), TURNS, strict=True):
            each.turns([turn]).write_to(host)
        assert library.history.harvest().files == 2
        other.turns([("More?", "No.")]).write_to(host)
        report = library.history.harvest()
    assert (report.files, report.unchanged, report.messages) == (1, 1, 2)
    assert sorted(history(library)) == sorted([*flat(TURNS[:2]), "More?", "No."])
    assert header_of(subagent.path).is_subagent


def test_a_long_session_is_read_in_pages_both_ways(log):
    turns = [(f"Question {n}", f"Answer {n}") for n in range(PAGE_MESSAGES)]
    items = read(log.turns(turns))
    assert [x.text for x in said(items)] == flat(turns)
    tail = read_tail(log.path, items[0], -math.inf)
    assert identities(x for turn in tail.turns for x in turn) == identities(items)
    assert None not in source_of(log.path).reverse_lines(1000)


def test_a_fork_has_its_parents_keys(log, home, project):
    fork = OpenCodeLog(home, project, "fork").turns(TURNS)
    assert identities(read(fork))[:4] == identities(read(log.turns(TURNS[:2])))


def test_only_what_was_typed_or_replied_is_read(log):
    log.prompt("Look")["parts"].append({"type": "file", "url": "data:text/plain,secret"})
    log.add("user", {"type": "compaction", "auto": True, "overflow": True})
    log.reply("A summary", summary=True)
    log.prompt("Look")
    log.reply("Seen.")["parts"].append({"type": "reasoning", "text": "Hm"})
    assert outline(read_tail(log.write(), header_of(log.path), math.inf).turns[0])[0] == "Look"
    own = "The following tool was executed by the user"
    log.add("user", {"type": "text", "text": own, "synthetic": True})
    log.shell("cat diary", "x", 0)
    log.add("user", {"type": "compaction", "auto": False})
    log.reply("A summary", summary=True)
    log.prompt("Next")
    del log.reply("Half a sent")["info"]["time"]["completed"]
    items = read(log)
    assert (outline(items), calls(items)) == (["|", "Look", "Seen.", "|", "Next"], [])


def test_a_message_typed_during_a_reply_stays_in_its_turn(log):
    log.prompt("#private Look")
    log.reply("Looking.")["info"]["time"]["completed"] += 1000
    log.turns([("Faster", "Seen.")])
    assert outline(read(log)) == ["|", "#private Look", "Looking.", "Faster", "Seen."]
    assert outline(read_tail(log.path, header_of(log.path), math.inf).turns[0])[0][0] == "#"


def test_a_revert_and_a_script_are_flagged(log):
    log.turns(TURNS)
    log.revert = {"messageID": log.rows[2]["id"]}
    log.permission = [{"permission": "question", "pattern": "*", "action": "deny"}]
    items = read(log)
    assert (items[-1], {x.is_scripted for x in said(items)}) == (Rewind(4), {True})


def test_a_scripts_prompt_loses_the_quotes_that_the_host_added(log):
    log.prompt('"Say \\"hi\\""\npiped')
    assert said(read(log))[0].text == '"Say \\"hi\\""\npiped'
    log.permission = [{"permission": "question", "pattern": "*", "action": "deny"}]
    assert said(read(log))[0].text == 'Say "hi"\npiped'


def test_a_command_for_a_subagent_is_a_turn_and_can_be_private(log, library):
    log.turns(TURNS[:1])
    log.add("user", {"type": "subtask", "prompt": "Review this: #private the quokka"})
    log.reply("The quokka is fine.")
    noted = {"type": "text", "text": "", "ignored": True, "metadata": {"afterwordTyped": "the emu"}}
    log.add("user", {"type": "subtask", "prompt": "Review this: the emu"}, noted)
    log.reply("The emu is fine.")
    log.write()
    library.history.allow(["opencode"])
    library.history.harvest()
    assert history(library) == [*flat(TURNS[:1]), "the emu", "The emu is fine."]


def test_outcomes_and_dialogs(log):
    refusal = "The user rejected permission to use this specific tool call"
    log.call("bash", {"command": "make slow", "workdir": "web"}, metadata={"exit": None})
    log.call("bash", {"command": "make clean"}, "error", error=f"{refusal}.")
    feedback = f"{refusal} with the following feedback: Not that."
    log.call("edit", {"filePath": "a.py"}, "error", error=feedback)
    log.call("edit", {"filePath": "b.py"}, "error", error="No match")
    log.call("apply_patch", {"patchText": "*** Begin Patch\n*** Add File: c.py\n*** End Patch"})
    questions = [{"question": "Which?"}, {"question": "Why?"}]
    log.call("question", {"questions": questions}, metadata={"answers": [["Tabs"], []]})
    items = read(log)
    assert calls(items) == [
        ("make slow", "unknown"),
        ("make clean", "refused"),
        ("a.py", "refused"),
        ("b.py", "failed"),
        ("c.py", "ok"),
    ]
    assert items[2].cwd == f"{log.cwd}/web"
    assert spoken(items) == [("user", "Not that."), ("assistant", "Which?"), ("user", "Tabs")]


def test_what_is_unknown_or_malformed_is_a_gap(log):
    log.add("oracle")
    log.add("assistant", {"type": "hologram"}, {"type": "text"}, {"type": "tool", "tool": "bash"})
    log.turns(TURNS[:1]).write()
    with closing(log.connect()) as host:
        host.execute(
            """UPDATE message SET data = '{' WHERE id = ?;
            CREATE TABLE session_message (session_id, type, time_created);
            INSERT INTO session_message VALUES ('s1', 'user', 4e12)""",
            (log.rows[-1]["id"],),
        )
    found = gaps(read_log(log.path))
    unknown = [x.detail for x in found if x.reason == "unknown event"]
    assert (unknown, len(found)) == (["session_message", "message/oracle", "part/hologram"], 6)


def test_an_unknown_schema_is_a_gap_until_it_is_known_again(log, library):
    log.turns(TURNS).write()
    library.history.allow(["opencode"])
    with closing(log.connect()) as host:
        host.execute("ALTER TABLE message RENAME TO entry")
        assert library.history.harvest().unreadable == 1
        assert "known version" in library.history.gaps()[0].detail
        host.execute("ALTER TABLE entry RENAME TO message")
    assert (library.history.harvest().messages, reasons(library)) == (6, [])


def test_the_database_can_be_imported(log, library):
    library.import_file(log.turns(TURNS).write().parent)
    assert history(library) == flat(TURNS)


def test_a_missing_session_is_a_missing_log(log):
    missing = log.write().with_name("gone")
    assert [x.reason for x in read_log(missing)] == ["read failure"]
    with pytest.raises(FileNotFoundError):
        source_of(missing).status()


def test_the_hosts_variable_names_its_database(log, tmp_path, monkeypatch):
    def database_path():
        _, fields = HOOK_ADAPTERS["opencode"].translate("Stop", {"session_id": "s1"})
        return Path(fields["transcript_path"]).parent

    log.write()
    assert (database_path(), list(logs_of("opencode"))) == (log.database, [log.path])
    moved = log.database.rename(tmp_path / "sessions")
    monkeypatch.setenv("OPENCODE_DB", str(moved))
    assert (database_path(), list(logs_of("opencode"))) == (moved, [moved / "s1"])
