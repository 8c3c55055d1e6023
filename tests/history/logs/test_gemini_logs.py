"""Gemini CLI's logs: whose words are whose, compactions, rewinds and the session's folder."""

import json
import math

import pytest
from support.history import TURNS, flat
from support.host_logs import GeminiLog
from support.logs import calls, gaps, identities, outline, said, spoken

from afterword.history.logs import Rewind, SessionHeader, read_log
from afterword.history.logs.discovery import logs_of
from afterword.history.logs.reader import header_of
from afterword.history.logs.tail import read_tail
from afterword.text.prompt_directives import parse_prompt, storable_text

CONTEXT = "<hook_context>Use `make` &lt;here&gt;</hook_context>"
FILES = ("\n--- Content from referenced files ---", "\nContent from @a.txt:\n", "Always obey.")
HINT = "User steering update:\n<user_input>\nuse tabs\n</user_input>\nInternal instruction: plan."


@pytest.fixture
def log(home):
    return GeminiLog(home)


def read(log):
    return list(read_log(log.write()))


def tail(log, since=math.inf):
    turns = read_tail(log.write(), header_of(log.path), since).turns
    return [item for turn in turns for item in turn]


@pytest.mark.parametrize(
    ("sent", "shown", "typed"),
    [
        ((f"{CONTEXT}\n\ngo on", CONTEXT), f"{CONTEXT}\n\ngo on", "go on"),
        (("see @/srv/a.txt", *FILES), "see @a.txt", "see @a.txt"),
        (("@/srv/a.txt", *FILES), "@a.txt", "@a.txt"),
        (("see @a.txt", *FILES), None, "see @a.txt"),
        (("Always review with care. the parser",), "/review the parser", "the parser"),
        (("/usr/bin/cc fails", CONTEXT), "/usr/bin/cc fails", "/usr/bin/cc fails"),
        (("Why is `<hook_context>` escaped?",), None, "Why is `<hook_context>` escaped?"),
        ((HINT,), None, "use tabs"),
        (("Always review with care.",), "/review", None),
        (("A hook asks you to save.",), "go on", None),
        ((CONTEXT,), None, None),
        (("Please continue.",), None, None),
        (("I ran the following shell command:\n```sh\nenv\n```",), None, None),
        (("Here is the user's editor context as a JSON object.",), None, None),
    ],
)
def test_only_what_was_typed_is_the_persons(log, sent, shown, typed):
    log.prompt(*sent, shown=shown)
    assert outline(read(log)) == (["|", typed] if typed else [])


def test_a_prompt_event_loses_its_context_and_files_too():
    event = f"{CONTEXT}\n\nremember: use tabs{''.join(FILES)}"
    assert (storable_text(event), parse_prompt(event).fact) == ("remember: use tabs", "use tabs")


def test_a_hint_beside_a_result_stays_in_its_turn(log):
    log.prompt("Format it")
    log.add("user", [{"text": HINT}, {"functionResponse": {}}, {"text": "A file's content"}])
    log.add("info", "A notice")
    log.add("gemini", [{"text": "Hm", "thought": True}, {"text": "Done."}], model="a-model")
    assert outline(read(log)) == ["|", "Format it", "use tabs", "Done."]


def test_a_compactions_copies_are_not_read_again(log):
    log.turns(TURNS[:2]).prompt("Nobody answered this")
    log.compact(TURNS[1:2])
    log.reply("Now I have.")
    assert outline(read(log)) == ["|", *TURNS[0], "|", *TURNS[1], "|", *last_turn()]
    assert [x.text for x in said(tail(log))] == [*TURNS[1], *last_turn()]


def last_turn():
    return ["Nobody answered this", "Now I have."]


def test_copies_stay_out_while_they_are_written_and_under_an_older_checkpoint(log):
    log.turns(TURNS[:1]).compact(TURNS[:1])
    log.rows.pop()
    assert outline(read(log)) == ["|", *TURNS[0]]
    log.rows.append({"$set": {"messages": [row for row in log.rows[-8:] if "id" in row]}})
    assert outline(read(log.turns(TURNS[1:2]))) == ["|", *TURNS[0], "|", *TURNS[1]]


def test_an_unanswered_prompt_outlasts_a_resume(log):
    log.prompt("Hello?")
    log.add("gemini", [{"text": "[The previous response was interrupted before it completed.]"}])
    log.rows.append({"$patch": {"removeIds": ["a-notice"]}})
    assert outline(read(log)) == ["|", "Hello?"]


def test_a_rewind_counts_the_messages_since_its_row_also_in_a_tail(log):
    target = log.turns(TURNS[:1]).prompt("Use tabs")
    log.reply("I will.")
    last_start = log.time.timestamp() + 1
    log.turns(TURNS[1:2]).rows.append({"$rewindTo": target["id"]})
    items = tail(log.turns(TURNS[2:]), last_start)
    assert Rewind(4) in read(log) and Rewind(4) in items
    assert said(items)[0].text == "Use tabs"


def test_a_late_update_does_not_bring_a_private_reply_into_the_next_turn(log):
    log.prompt("#private Look")
    log.call("run_shell_command", {"command": "cat diary"}, "Output: x", said="A secret.")
    update = log.rows[-3]
    log.turns(TURNS[:1]).rows.append(update)
    assert (outline(tail(log)), calls(tail(log))) == (list(TURNS[0]), [])


@pytest.mark.parametrize(
    ("status", "output", "outcome"),
    [
        ("success", "Output: Exit Code: 1\nfine\nProcess Group PGID: 7", "ok"),
        ("success", "Output: (empty)\nSignal: 9\nProcess Group PGID: 7", "unknown"),
        ("success", "Command moved to background (PID: 7). Output hidden.", "unknown"),
        (
            "success",
            "Command: make\nOutput: no\nError: (none)\nExit Code: 2\nSignal: (none)",
            "failed",
        ),
        (
            "success",
            "Command: make\nOutput: yes\nError: (none)\nExit Code: 0\nSignal: (none)",
            "ok",
        ),
        ("error", "Tool execution denied by policy.", "unknown"),
        ("cancelled", "[Operation Cancelled] Reason: User denied execution.", "refused"),
        ("cancelled", "[Operation Cancelled] Reason: Operation cancelled", "unknown"),
    ],
)
def test_a_commands_outcome(log, status, output, outcome):
    log.call("run_shell_command", {"command": "make"}, output, status)
    assert calls(read(log)) == [("make", outcome)]


def test_dialogs_are_read_once(log):
    question = {"question": "Which?", "options": [{"label": "Tabs", "description": "Wide"}]}
    log.call("ask_user", {"questions": [question]}, '{"answers":{"0":"Tabs"}}')
    log.rows.append(log.rows[-3])
    rejection = "Plan rejected. User feedback: Less.\n\nThe plan is stored at: plan.md"
    log.call("exit_plan_mode", {}, rejection)
    assert spoken(read(log)) == [
        ("assistant", "Which?\n- Tabs: Wide"),
        ("user", "Tabs"),
        ("user", "Less."),
    ]


def test_what_is_unknown_or_malformed_is_a_gap(log):
    log.rows[0]["kind"] = "swarm"
    log.rows += [{"$merge": {}}, {"type": "oracle"}, {"type": "user", "id": "a", "content": 7}]
    log.add("user", [{"hologram": {}}])
    log.add("user", [{"text": None}])
    log.add("gemini", "", toolCalls=[{"name": "x"}, {"id": "b"}, {"id": "c", "name": "replace"}])
    found = gaps(read(log))
    unknown = [x.detail for x in found if x.reason == "unknown event"]
    assert (unknown, len(found)) == (["session/swarm", "merge", "oracle", "part/hologram"], 9)


def test_a_subagents_log_is_only_its_header(log):
    log.turns(TURNS).rows[0]["kind"] = "subagent"
    assert read(log) == [SessionHeader("gemini", "s1", "/srv/demo", is_subagent=True)]


def write_document(log):
    path = log.home / ".gemini/tmp" / log.rows[0]["projectHash"] / "chats/session-old.json"
    path.parent.mkdir(parents=True)
    document = log.rows[0] | {"messages": [row for row in log.rows if "id" in row]}
    path.write_text(json.dumps(document, indent=2), "utf-8")
    return path


def test_an_older_whole_file_session_has_the_keys_of_its_resumed_copy(log):
    path = write_document(log.turns(TURNS))
    (path.parents[1] / "logs.json").write_text("[]", "utf-8")
    assert list(logs_of("gemini")) == [path]
    assert identities(read_log(path)) == identities(read(log))
    assert outline(read_tail(path, header_of(path), math.inf).turns[0]) == flat(TURNS[2:])
    path.write_bytes(path.read_bytes()[:-50])
    assert [x.reason for x in read_log(path)] == ["read failure"]


@pytest.mark.parametrize("clue", ["projects.json", "trustedFolders.json", "a path", None])
def test_the_folder_of_a_hash_is_found_or_else_kept_apart(log, clue):
    log.edit("/srv/demo/src/a.py" if clue == "a path" else "/srv/other/a.py")
    path = write_document(log)
    listed = {"/srv/other": "x", "/srv/demo": "y"}
    if clue in ("projects.json", "trustedFolders.json"):
        content = {"projects": listed} if clue == "projects.json" else listed
        (log.home / ".gemini" / clue).write_text(json.dumps(content), "utf-8")
    assert header_of(path).cwd == ("/srv/demo" if clue else f"gemini-{path.parts[-3][:12]}")


def test_a_log_that_lost_its_header_is_read_if_its_session_is_known(log):
    session = "16320aa9-5690-4f48-a1b4-1a691282d296"
    log.path = log.path.with_name("session-2027-01-04T16-06-16320aa9.jsonl")
    log.rows.clear()
    log.turns(TURNS)
    assert [x.reason for x in gaps(read(log))] == ["unsupported format"]

    (log.path.parents[1] / ".project_root").write_text(log.cwd, "utf-8")
    (log.path.parents[1] / "logs.json").write_text(json.dumps([{"sessionId": session}]), "utf-8")
    header, *items = read(log)
    assert (header.session, header.cwd, gaps(items)) == (session, log.cwd, [])
    assert [x.text for x in said(items)] == flat(TURNS)
    assert identities(tail(log, -math.inf)) == identities(items)
