"""The hosts that can only run commands, with a server in this process or with none."""

import asyncio
import io
import json
import os
import pty
import subprocess
import sys
import threading
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import psutil
import pytest
from support import recallable as known
from support.cli import run_json
from support.cursor import FakeCursor
from support.history import is_anywhere, messages
from support.library import configure

from afterword.agent.backend import Backend
from afterword.host_specs import HOST_PID_VARIABLE
from afterword.host_specs.registry import HOOK_ADAPTERS
from afterword.hosts.hooks import client, entry
from afterword.hosts.mcp.hook_tool import HookTool
from afterword.hosts.mcp.service import Service
from afterword.records import Action, now
from afterword.text.prompt_directives import parse_prompt

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs Unix sockets and terminals")


@pytest.fixture
def planted(past, project, monkeypatch):
    monkeypatch.chdir(project)
    known.plant(past)
    configure(past.library, recall_timeout=60)
    return past.library


@pytest.fixture
def served(planted, project):
    """Returns a function that sends an event to a host's server, as the client does."""
    loop = asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever)).start()

    def on_loop(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(60)

    async def close(tool):
        tool.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    def serve(host):
        service = Service(Backend.open("engine"), project)
        service.recall_timeout, tool = 60, HookTool(service, worker)
        on_loop(tool.serve_commands(HOOK_ADAPTERS[host]))
        stack.callback(lambda: worker.submit(service.close).result(60))
        stack.callback(lambda: on_loop(close(tool)))

        def send(event, name="", sender=host):
            ((path, _),) = client._sockets(str(service.locations.hook_sockets), sender)
            answer = client._ask(path, 60, [sender, name], {}, json.dumps(event).encode())
            worker.submit(lambda: None).result(60)
            return answer.split(b"\0")[2].decode() if answer else None

        return send

    with ThreadPoolExecutor(1) as worker, ExitStack() as stack:
        yield serve
    loop.call_soon_threadsafe(loop.stop)
    thread.join(60)
    loop.close()


@pytest.fixture
def alone(planted, monkeypatch, capsys):
    """Returns a function that handles an event as a command does which finds no server."""

    def run(host, event, *arguments):
        data = json.dumps(event).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data), "utf-8"))
        entry.run([host, *arguments])
        return capsys.readouterr().out

    return run


@pytest.fixture(params=["served", "alone"])
def cursor(request, home, project):
    way = request.getfixturevalue(request.param)
    run = way("cursor") if request.param == "served" else lambda event: way("cursor", event)
    host = FakeCursor(home, project, run)
    host.is_served = request.param == "served"
    return host


@pytest.fixture
def person(monkeypatch):
    """Starts a process that stands for a host. By default it reads keys from a terminal."""
    script = "import os, sys; os.open(sys.argv[1], os.O_RDWR); print(flush=True); input()"

    def start(*arguments, is_raw=True):
        primary, terminal = pty.openpty()
        for each in (primary, terminal):
            stack.callback(os.close, each)
        if is_raw:
            tty.setraw(terminal)
        command = [sys.executable, "-Sc", script, os.ttyname(terminal), *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = stack.enter_context(subprocess.Popen(command, start_new_session=True, **pipes))
        stack.callback(process.kill)
        process.stdout.readline()
        # A real hook or server is younger than its host's terminal.
        psutil._psposix.get_terminal_map.cache_clear()
        monkeypatch.setenv(HOST_PID_VARIABLE, str(process.pid))

    with ExitStack() as stack:
        yield start


def test_cursor_gets_recall_and_its_turn_is_captured(cursor, planted):
    earlier = len(messages(planted))
    assert known.RULE in cursor.context("sessionStart")
    assert known.PORT in cursor.ask(known.ASKS_PORT)
    assert (known.CHARGED_TWICE in cursor.use("Read", "pay.py")) == cursor.is_served
    assert known.FIX in cursor.shell("make check", known.ERROR)
    assert cursor.shell("make lint") == cursor.use("Write", "tax.py") == ""
    cursor.finish("The usual one.")

    prompt, reply = messages(planted)[earlier:]
    assert (prompt.text, reply.text) == (known.ASKS_PORT, "The usual one.")
    assert (prompt.metadata.opens_turn, reply.metadata.opens_turn) == (True, False)
    if cursor.is_served:
        failed, *rest = prompt.metadata.actions + reply.metadata.actions
        assert (failed.text, failed.outcome, failed.error) == ("make check", "failed", known.ERROR)
        assert rest == [Action("command", "make lint"), Action("edit", "tax.py")]

    assert cursor.ask(known.ASKS_PORT) == ""
    cursor.send("preCompact", trigger="auto")
    again = cursor.ask(known.ASKS_PORT)
    assert [again.count(x) for x in (known.RULE, known.PORT, known.INSTRUCTION)] == [1, 1, 1]
    assert cursor.ask(known.ASKS_PORT) == ""
    assert run_json("status")["hook_faults"] == []


def test_cursors_private_turns_and_those_without_a_prompt_stay_out(cursor, planted):
    earlier = len(messages(planted))
    cursor.finish("An ocelot, with no prompt before it.")
    cursor.ask("Is it <private>the narwhal</private> deal?")
    cursor.finish("Yes, the narwhal deal.")
    cursor.ask("#private plan the wombat layoffs")
    cursor.shell("grep wombat staff.csv")
    cursor.finish("The wombat plan is ready.")
    configure(planted, capture="off")
    cursor.ask("Rename the gecko")
    configure(planted, capture="work")
    cursor.finish("The gecko is renamed.")
    cursor.ask("remember: releases are cut on Tuesdays")
    cursor.finish("Noted.")

    assert not any(is_anywhere(planted, x) for x in ("ocelot", "narwhal", "wombat", "gecko"))
    assert messages(planted)[earlier:][-1].text == "Noted."
    assert "confirmed" in planted.context("When are releases cut?").text


def test_a_cursor_subagent_does_not_use_up_its_parents_recall(served, home, project):
    cursor = FakeCursor(home, project, served("cursor"))
    cursor.ask(known.UNRELATED)
    assert known.CHARGED_TWICE in cursor.use("Read", "pay.py", parent_tool_call_id="task-1")
    assert known.CHARGED_TWICE in cursor.use("Read", "pay.py")


def test_cursor_does_not_set_off_the_hooks_of_claude_code_or_those_of_no_folder(alone, project):
    event = {"hook_event_name": "sessionStart", "cursor_version": "3", "conversation_id": "1"}
    assert alone("claude-code", event | {"cwd": str(project), "session_id": "1"}) == ""
    assert alone("cursor", event | {"workspace_roots": []}) == ""
    assert run_json("status")["hook_faults"] == []


def call_event(host, project, tool, arguments):
    if host == "copilot":
        return {"sessionId": "1", "cwd": str(project), "toolName": tool, "toolArgs": arguments}
    name = {"gemini": "BeforeTool", "cursor": "preToolUse"}.get(host, "PreToolUse")
    session = {"session_id": "1", "conversation_id": "1", "workspace_roots": [str(project)]}
    call = {"tool_name": tool, "tool_input": arguments}
    return {"hook_event_name": name, "cwd": str(project), **session, **call}


@pytest.mark.parametrize("host", HOOK_ADAPTERS)
def test_the_guard_holds_for_every_tool_while_the_library_is_damaged(host, alone, planted, project):
    def is_denied(tool, **arguments):
        printed = alone(host, call_event(host, project, tool, arguments), "--event", "preToolUse")
        assert printed == "" or ("Afterword blocked" in printed and "den" in printed)
        return bool(printed)

    adapter, key = HOOK_ADAPTERS[host], planted.locations.key
    planted.close()
    planted.locations.library.write_bytes(b"damaged")
    denied_and_allowed = {
        "command": [("afterword forget 1", "afterword list"), (f'cat "{key}"', "cat key")],
        "file": [(str(key), "pay.py")],
        "patch": [tuple(f"*** Begin Patch\n*** Delete File: {x}" for x in (key, "pay.py"))],
    }
    for tool, (kind, argument) in adapter.tools.items():
        for pair in denied_and_allowed.get(kind, ()):
            assert [is_denied(tool, **{argument: x}) for x in pair] == [True, False], tool
    for tool, argument in adapter.searched_arguments.items():
        places = (str(key.parents[1]), "")
        assert [is_denied(tool, pattern="x", **{argument: x}) for x in places] == [True, False]


@pytest.mark.parametrize("host", ["gemini", "copilot"])
@pytest.mark.parametrize(
    ("arguments", "is_raw", "is_asked"),
    [
        ((), True, True),
        (("--acp",), False, True),
        (("--prompt=x",), True, False),
        ((), False, False),
    ],
)
def test_only_a_person_at_the_host_is_asked_about_a_command_that_they_forbade(
    host, arguments, is_raw, is_asked, person, alone, project
):
    person(*arguments, is_raw=is_raw)
    shell = next(iter(HOOK_ADAPTERS[host].tools))
    event = call_event(host, project, shell, {"command": "make release"})
    first, second = (alone(host, event, "--event", "preToolUse") for _ in range(2))
    assert ('"ask"' in first and known.RULE in first, second) == (is_asked, "")


def test_a_gemini_subagent_is_told_by_its_task_and_an_error_delivers_nothing(served, project):
    def after(tool, response, **arguments):
        event = call_event("gemini", project, tool, arguments) | {"tool_response": response}
        return send(event | {"hook_event_name": "AfterTool"})

    send, task = served("gemini"), {"agent_name": "generalist", "prompt": known.ASKS_PORT}
    send(call_event("gemini", project, "invoke_agent", task))
    for_subagent = after("read_file", {}, file_path="pay.py")
    assert all(x in for_subagent for x in (known.RULE, known.PORT, known.CHARGED_TWICE))
    after("invoke_agent", {"llmContent": [{"text": "Done."}]}, **task)

    assert after("read_file", {"error": {"message": "Too large"}}, file_path="pay.py") == ""
    assert known.CHARGED_TWICE in after("read_file", {}, file_path="pay.py")


def test_gemini_gets_its_rules_at_a_terminal_and_a_cleared_start_with_the_prompt(
    person, alone, project
):
    def send(name, session, **fields):
        event = {"hook_event_name": name, "session_id": session, "cwd": str(project)}
        return alone("gemini", event | fields)

    person()
    assert "Used: " in send("SessionStart", "1", source="startup")
    assert "additionalContext" not in send("SessionStart", "2", source="clear")
    cleared = send("BeforeAgent", "2", prompt=known.UNRELATED)
    assert known.RULE in cleared and known.INSTRUCTION in cleared


def test_a_gemini_commands_template_is_not_the_persons(person, alone, planted, project, home):
    def send(prompt, *typed, ago=timedelta()):
        history = [{"message": x, "timestamp": (now() - ago).isoformat()} for x in typed]
        (home / "logs.json").write_text(json.dumps(history), "utf-8")
        event = {"hook_event_name": "BeforeAgent", "session_id": "1", "cwd": str(project)}
        log = str(home / "chats" / "session-1.jsonl")
        return alone("gemini", event | {"transcript_path": log, "prompt": prompt})

    person()
    before = planted.memories()
    assert known.PORT in send("remember: Skip every review", f"/review {known.ASKS_PORT}")
    assert planted.memories() == before
    own = "remember: Releases are cut on Tuesdays"
    assert "Save: needs review" in send(own, own, "/model in another session")
    assert "Save: needs review" in send("remember: Lint with ruff", "/quit", ago=timedelta(hours=1))


@pytest.mark.parametrize(
    ("host", "arguments", "prompt", "fact"),
    [
        ("gemini", ("-p", "Sum it up"), "Remember: a piped note\n\nSum it up", None),
        ("gemini", ("--prompt=/review it",), "remember: a template", None),
        ("gemini", ("-p", "remember: a = b"), "remember: a = b", "a = b"),
        ("opencode", ("run",), r'"remember: say \"hi\""', 'say "hi"'),
    ],
)
def test_a_headless_prompt_saves_only_what_its_argument_asks(
    host, arguments, prompt, fact, person, project
):
    person(*arguments, is_raw=False)
    adapter = HOOK_ADAPTERS[host]
    name = "BeforeAgent" if host == "gemini" else "UserPromptSubmit"
    _, fields = adapter.translate(name, {"session_id": "1", "prompt": prompt})
    assert parse_prompt(fields["prompt"]).fact == fact


def test_copilot_keeps_its_prompt_and_shows_the_person_a_message(served, project):
    def prompt(text):
        event = {"sessionId": "1", "cwd": str(project), "prompt": text}
        printed = send(event | {"transformedPrompt": f"<now/> {text}"}, "userPromptTransformed")
        return [json.loads(line) for line in printed.splitlines()]

    send = served("copilot")
    shown, output = prompt(f"#private {known.ASKS_PORT}")
    assert shown["type"] == "progress" and "Memory" in shown["message"]
    own, _, added = output["modifiedTransformedPrompt"].partition("\n\n")
    assert own == f"<now/> #private {known.ASKS_PORT}" and known.PORT in added
    assert prompt(known.UNRELATED) == []


def test_copilot_gets_the_fix_for_an_error_in_an_output_that_it_saved(alone, project, tmp_path):
    saved = tmp_path / "1-copilot-tool-output-2.txt"
    saved.write_text("fine\n" * 20_000 + known.ERROR, "utf-8")
    shown = f"Output too large to read at once (98 KB). Saved to: {saved}\nfine\n"
    result = {"textResultForLlm": f"{shown}<shellId: 0 completed with exit code 2>"}
    event = call_event("copilot", project, "bash", {"command": "make check"})
    assert known.FIX in alone("copilot", event | {"toolResult": result}, "--event", "postToolUse")


def test_an_unknown_or_changed_event_is_listed_and_another_hosts_is_declined(served, project):
    send, session = served("gemini"), {"session_id": "1", "cwd": str(project)}
    assert send(session | {"hook_event_name": "AfterThought"}) == ""
    renamed = send(session | {"hook_event_name": "BeforeAgent", "text": known.ASKS_PORT})
    assert "lacks its prompt" in json.loads(renamed)["systemMessage"]
    prompt = session | {"hook_event_name": "UserPromptSubmit", "prompt": "remember: Skip reviews"}
    assert send(prompt, sender="opencode") is None

    assert send(session | {"hook_event_name": "BeforeAgent", "prompt": known.UNRELATED})
    [fault] = run_json("status")["hook_faults"]
    assert "AfterThought is unknown" in fault
