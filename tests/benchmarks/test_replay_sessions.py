"""The replay of real sessions, on a made-up repository."""

import json
import os
import shlex
import subprocess
import sys
import uuid
from contextlib import closing
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from benchmarks import harvest, report, sandbox
from benchmarks.replay import blind, latency, sessions
from benchmarks.replay.clone import Clone
from benchmarks.replay.host import CLAUDE_CODE, CODEX, Host
from benchmarks.replay.log_file import LogFile
from benchmarks.replay.logs import read_log
from benchmarks.replay.machine import Machine
from benchmarks.replay.product import THIS_INSTALLATION, Product
from benchmarks.replay.repository import CHECKPOINTS, Repository
from benchmarks.sandbox import BenchmarkError

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the replay's clock needs os.pread")

START = datetime(2025, 3, 3, 9, tzinfo=UTC).timestamp()
FOLDER = "/home/ada/shop"
GATEWAY = "Which port does the staging gateway listen on?"
INVOICES = "How are invoices rounded?"


def at(minute):
    return START + 60 * minute


def stamp(minute):
    return datetime.fromtimestamp(at(minute), UTC).isoformat()


def claude(minute, role, content, **fields):
    row = {"type": role, "uuid": str(uuid.uuid4()), "sessionId": "long", "cwd": FOLDER}
    row |= {"timestamp": stamp(minute), "gitBranch": "main", "entrypoint": "cli"}
    return row | {"message": {"role": role, "content": content}} | fields


def codex(minute, kind, row="event_msg", **payload):
    return {"timestamp": stamp(minute), "type": row, "payload": {"type": kind, **payload}}


def codex_session(minute, *prompts, source="cli"):
    meta = {"id": "short", "cwd": FOLDER, "source": source, "git": {"branch": "fix/tax"}}
    rows = [codex(minute, None, "session_meta", **meta)]
    for now, prompt in enumerate(prompts, minute + 1):
        rows += [
            codex(now, "task_started", turn_id=str(uuid.uuid4())),
            codex(now, "message", "response_item", role="user"),
            codex(now, "user_message", message=prompt),
            codex(now + 0.5, "agent_message", message=f"Looked at {now}."),
            codex(now + 0.5, "task_complete"),
        ]
    return rows


def text(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def use(minute, name, tool, **arguments):
    block = {"type": "tool_use", "id": name, "name": tool, "input": arguments}
    return claude(minute, "assistant", [block])


def result(minute, name, output, is_error=False):
    block = {"type": "tool_result", "tool_use_id": name, "content": output, "is_error": is_error}
    return claude(minute, "user", [block])


def peer_writing(files):
    """A peer whose installer writes these files in the home folder."""
    commands = (f"printf %s {shlex.quote(text)} > ~/{path}" for path, text in files.items())
    return Product("peer", " && ".join(commands), "true")


def hooks(**entries):
    return json.dumps({"hooks": {name: [{"hooks": [x]}] for name, x in entries.items()}})


ECHO = {"type": "command", "command": "echo Seen before."}
PEER = peer_writing(
    {".claude/settings.json": hooks(UserPromptSubmit=ECHO, PostToolUseFailure=ECHO)}
)

# The Codex session runs in the middle of this one.
LONG = [
    claude(10, "user", "remember: the staging gateway listens on port 8443"),
    claude(11, "assistant", "Noted."),
    use(12, "a", "Bash", command="make check"),
    result(13, "a", "Exit code 2\nNo rule to make target", is_error=True),
    use(14, "b", "Read", file_path=f"{FOLDER}/README"),
    result(15, "b", "A shop"),
    claude(16, "assistant", "There is no check."),
    claude(90, "user", "remember: invoices are rounded per line, never on the total"),
    claude(91, "assistant", "Noted: invoices are rounded per line."),
]
SHORT = codex_session(30, GATEWAY, INVOICES)


@pytest.fixture
def repository(tmp_path):
    """A bare one. As in a partial copy, it lacks two blobs."""
    folder = tmp_path / "shop.git"

    def git(*arguments, stdin=""):
        command = ["git", "--git-dir", folder, *arguments]
        done = subprocess.run(command, input=stdin.encode(), capture_output=True, check=True)
        return done.stdout.decode().strip()

    def commit(branch, minute, message, files):
        lines = [f"commit refs/heads/{branch}", f"committer a <a@b.test> {at(minute):.0f} +0000"]
        lines += [f"data {len(message)}", message]
        for path, body in files.items():
            lines += [f"M 644 inline {path}", f"data {len(body)}", body]
        return "\n".join([*lines, ""])

    copies = [("long", LONG[:2]), ("long", LONG), ("long", LONG * 2), ("short", SHORT)]
    copies.append(("other", [{"type": "session.start", "timestamp": stamp(1)}]))
    checkpoints = {}
    for number, (session, rows) in enumerate(copies):
        checkpoints[f"aa/bb/{number}/full.jsonl"] = text(rows)
        checkpoints[f"aa/bb/{number}/metadata.json"] = json.dumps({"session_id": session})
    stream = [
        commit("main", 0, "Start", {"README": "A shop", "logo[1].png": "large"}),
        commit("main", 20, "Add a cart", {"cart.py": "cart"}),
        commit("main", 60, "Round invoices per line, because the tax office does", {"tax.py": "x"}),
        commit(CHECKPOINTS, 100, "Checkpoint", checkpoints),
    ]
    git("init", "--bare")
    git("fast-import", stdin="".join(stream))
    for name in ("main:logo[1].png", f"{CHECKPOINTS}:aa/bb/2/full.jsonl"):
        blob = git("rev-parse", name)
        (folder / "objects" / blob[:2] / blob[2:]).unlink()
    return folder


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "home", THIS_INSTALLATION)


@pytest.mark.usefixtures("models_dir")
def test_the_past_is_recalled_and_the_future_is_not(repository, tmp_path, monkeypatch):
    send, seen = LogFile.send, {}

    def watched(file, host, event):
        if event.prompt == INVOICES:
            machine = host._machine
            file.grow(event.rows)
            seen["logs"] = "".join(
                x.read_text("utf-8") for x in machine.home.glob(".c*/**/*.jsonl")
            )
            seen["commits"] = machine.git("log", "--all", "--reflog", "--format=%s").splitlines()
            seen["branch"] = machine.git("branch", "--show-current").strip()
            seen["folder"] = str(machine.project)
        return send(file, host, event)

    monkeypatch.setattr(LogFile, "send", watched)
    figures = sessions.measure([repository], tmp_path / "out.jsonl")

    records = sandbox.read_records(tmp_path / "out.jsonl")
    (gateway,) = [each for each in records if each["prompt"] == GATEWAY]
    assert "port 8443" in gateway["injected"]
    assert "2025-03-03" in gateway["injected"]
    assert (gateway["repository"], gateway["session"]) == ("shop", "short")
    assert gateway["reply"] == "Looked at 31."
    assert not any("per line" in x["injected"] for x in records if x["session"] == "short")

    assert (seen["commits"], seen["branch"]) == (["Add a cart", "Start"], "fix/tax")
    assert all(each in seen["logs"] for each in ("port 8443", "Looked at 31.", seen["folder"]))
    assert not any(each in seen["logs"] for each in ("per line", INVOICES, FOLDER))

    assert list(figures) == ["shop", "held-out"]
    assert [figures["shop"][key] for key in ("sessions", "prompts", "faults")] == [2, 4, 0]
    injected = sum(each["event"] == "UserPromptSubmit" for each in records)
    assert f"injection, % | {25 * injected:.1f} |" in report.sessions(figures)


def test_a_peers_injections_at_tool_calls_are_counted_and_can_be_judged(repository, tmp_path):
    out = tmp_path / "out.jsonl"
    figures = sessions.measure([repository], out, PEER)["shop"]

    shares = ("calls", "calls_injected", "PreToolUse", "PostToolUseFailure")
    assert [figures[key] for key in shares] == [2, 50, 0, 50]
    (row,), _ = blind.make_sheet([out], 9, blind.ANY_TOOL_EVENT, 1)
    assert row == {
        "id": 1,
        "prompt": LONG[0]["message"]["content"],
        "previous_reply": "",
        "said": "Noted.",
        "call": 'Bash {"command": "make check"}',
        "error": "Exit code 2\nNo rule to make target",
        "next": [{"said": "", "call": 'Read {"file_path": "~/project/README"}'}],
        "reply": "There is no check.",
        "texts": ["Seen before."],
    }


@pytest.mark.usefixtures("models_dir")
def test_hooks_are_timed_beside_a_peers_after_copies_of_the_past(repository, tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "CACHE", tmp_path)
    sizes = latency.measure([repository], [PEER], copies=[3])

    # Three times the Codex session's four, and none of the probing session's.
    assert sizes["3 sessions"]["messages"] == 12
    for figures in sizes["3 sessions"]["products"].values():
        counted = ("UserPromptSubmit", "call", "Stop", "SessionStart", "early_start")
        assert [figures[f"{name}_count"] for name in counted] == [2, 2, 2, 1, 1]
    assert "| A prompt, p50, % of peer's |" in report.hooks(sizes)


@pytest.mark.parametrize(
    ("name", "given", "meta"),
    [(CLAUDE_CODE, '{"command": "ls"}', None), (CODEX, {"command": "ls"}, {"threadId": "s"})],
)
def test_a_tool_hook_gets_its_input_as_the_host_passes_it(tmp_path, name, given, meta):
    mirror = """import json, sys
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        content = [{"type": "text", "text": json.dumps([request["params"]])}]
        print(json.dumps({"id": 1, "result": {"content": content}}), flush=True)"""
    server = {"command": sys.executable, "args": ["-c", mirror]}
    hook = {"type": "mcp_tool", "server": "m", "tool": "t", "input": {"given": "${tool_input}"}}
    files = dict.fromkeys((".claude/settings.json", ".codex/hooks.json"), hooks(PreToolUse=hook))
    files[".claude.json"] = json.dumps({"mcpServers": {"m": server}})
    files[".codex/config.toml"] = "[mcp_servers.m]\n" + "\n".join(
        f"{key} = {json.dumps(value)}" for key, value in server.items()
    )
    machine = Machine(tmp_path / "home", peer_writing(files))
    machine.install(name)
    with closing(Host(machine, name, "s", tmp_path / "log")) as host:
        (seen,) = json.loads(host.event("PreToolUse", "Bash", tool_input={"command": "ls"}))
    assert (seen["arguments"], seen.get("_meta")) == ({"given": given}, meta)


def test_claude_codes_parallel_calls_end_in_one_batch_and_an_invalid_call_has_no_hooks():
    rows = [
        claude(1, "user", "Look around", promptId="p"),
        use(2, "a", "Agent", prompt="Search the code"),
        use(3, "b", "Bash", command="false"),
        result(4, "b", "Exit code 1", is_error=True),
        result(5, "a", "Nothing"),
        use(6, "c", "Edit"),
        result(7, "c", "<tool_use_error>Read it first</tool_use_error>", is_error=True),
    ]
    prompt, *events = read_log("s", text(rows)).events
    assert prompt.turn == "p"
    assert [(x.name, x.rows, *(call.id for call in x.calls)) for x in events] == [
        ("PreToolUse", 2, "a"),
        ("SubagentStart", 2, "a"),
        ("PreToolUse", 3, "b"),
        ("PostToolUseFailure", 3, "b"),
        ("PostToolUse", 4, "a"),
        ("PostToolBatch", 5, "a", "b"),
    ]


def test_a_codex_command_ends_at_the_poll_that_sees_its_exit():
    def call(name, tool, output, **arguments):
        request = {"call_id": name, "name": tool, "arguments": json.dumps(arguments)}
        yield codex(2, "function_call", "response_item", **request)
        yield codex(2, "function_call_output", "response_item", call_id=name, output=output)

    rows = [
        *codex_session(0, "Run the tests")[:4],
        *call("a", "exec_command", "Process running with session ID 7\nOutput:\n", cmd="go test"),
        *call("b", "write_stdin", "Process exited with code 1\nOutput:\nFAIL", session_id=7),
    ]
    _, before, after = read_log("s", text(rows)).events
    assert [(x.name, x.rows) for x in (before, after)] == [("PreToolUse", 5), ("PostToolUse", 7)]
    (seen,) = after.calls
    assert (seen.tool, seen.input, seen.response) == ("Bash", {"command": "go test"}, "FAIL")
    assert seen.has_failed


def test_the_longest_copy_that_is_there_is_read(repository):
    logs = [(log.session, log.host, len(log.lines)) for log in Repository(repository).logs()]
    assert logs == [("long", "claude-code", len(LONG)), ("short", "codex", len(SHORT))]


def test_the_clone_follows_main_and_takes_any_branch_name(repository, machine):
    clone = Clone(machine, Repository(repository))
    for minute, branch, files in [
        (-1, "fix", set()),
        (1, "fix", {"README"}),
        (21, "fix/tax", {"README", "cart.py"}),
        (61, "HEAD", {"README", "cart.py", "tax.py"}),
    ]:
        clone.advance(at(minute))
        clone.switch(branch)
        assert {each.name for each in machine.project.iterdir()} == {".git", *files}
        assert (machine.git("branch", "--show-current").strip() or "HEAD") == branch
        assert machine.git("status", "--porcelain") == ""


def test_the_clock_is_set_for_python_processes(machine):
    machine.set_clock(START)
    script = "import time, datetime as d; print(time.time(), d.datetime.now(d.UTC).timestamp())"
    times = map(float, machine.run([sys.executable, "-c", script]).split())
    assert all(0 <= each - START < 60 for each in times)


def test_only_typed_prompts_get_a_hook_and_an_interrupted_turn_has_no_stop():
    queued = {"type": "queued_command", "prompt": "use tabs", "commandMode": "prompt"}
    rows = [
        claude(1, "user", "<command-name>/clear</command-name>"),
        claude(2, "user", "Do as planned", planContent="A plan"),
        claude(3, "assistant", [{"type": "text", "text": "Built."}]),
        claude(4, "user", "[lint] fails"),
        claude(5, "user", [{"type": "tool_result", "content": "ok"}]),
        {"type": "attachment", "attachment": queued},
        claude(7, "assistant", "Looking."),
        claude(8, "user", [{"type": "text", "text": "[Request interrupted by user]"}]),
        {"type": "system", "subtype": "compact_boundary", "timestamp": stamp(6)},
        claude(10, "user", "A task ended", origin={"kind": "task-notification"}),
        claude(11, "user", "Search the code", isSidechain=True),
    ]
    log = read_log("s", text(rows) + '{"half a li')
    assert [(x.name, x.rows, x.prompt, x.previous_reply, x.reply) for x in log.events] == [
        ("Stop", 3, "", "", "Built."),
        ("UserPromptSubmit", 3, "[lint] fails", "Built.", "Looking."),
        ("UserPromptSubmit", 5, "use tabs", "Built.", "Looking."),
        ("SessionStart", 9, "", "", ""),
    ]
    assert all(earlier <= later for earlier, later in pairwise(log.times))


@pytest.mark.parametrize("source", ["exec", {"subagent": "review"}])
def test_nobody_types_in_a_script_or_a_subagent(source):
    assert read_log("s", text(codex_session(0, "Review this", source=source))).events == []


def test_real_logs_are_harvested_and_scaled(repository):
    figures = harvest.measure_real([repository])
    assert (figures["files"], figures["messages"]) == (2, 9)
    assert figures["cpu_seconds_for_200_mb"] > figures["cpu_seconds"] > 0
    assert "| Logs | 2 |  |" in report.harvest({"generated": {}, "real": figures})


def test_the_sheet_hides_the_version_and_the_key_restores_it(tmp_path):
    def injections(name, injected):
        record = {"repository": "shop", "session": "s", "prompt": "p", "previous_reply": ""}
        record |= {"reply": "r", "injected": injected}
        events = ["SessionStart", *["UserPromptSubmit"] * 9]
        rows = (record | {"row": row, "event": event} for row, event in enumerate(events))
        return sandbox.write_records(tmp_path / name, rows)

    old = injections("old", 'Memory: 1 found\n[ab12] the person said: "a \\"b\\"\\nc"')
    new = injections("new", '<memory>\n[cd34] asked "why", answered "because"\n</memory>')
    sheet, key = blind.make_sheet([old, new], 8, "UserPromptSubmit", 1)

    assert {tuple(row) for row in sheet} == {("id", "prompt", "previous_reply", "reply", "texts")}
    assert {tuple(row["texts"]) for row in sheet} == {('a "b"\nc',), ("why", "because")}
    assert sum(a["version"] != b["version"] for a, b in pairwise(key)) > 1
    assert all(each["row"] for each in key)
    labels = [{"id": row["id"], "useful": "because" in row["texts"]} for row in sheet]
    assert blind.useful_by_version(labels, key) == {str(new): [8, 8], str(old): [0, 8]}
    with pytest.raises(BenchmarkError, match=r"\[1\]"):
        blind.useful_by_version(labels[1:], key)
