"""The hook as a process: it never blocks the person, and leaves nothing behind."""

import json
import os
import subprocess
import sys

from support.cli import run, run_json
from support.damage import pages_of, wipe
from support.history import repository
from support.hooks import HOOK, context_of

from afterword.locations import Locations

FACT = "Staging listens on port 8443"
QUESTION = "Which port does staging listen on?"
COMMAND = (sys.executable, "-m", "afterword", "hook")


def test_text_survives_a_legacy_code_page(host):
    event = host.event("UserPromptSubmit", prompt="remember: 发布 → 完成 ✅")
    assert "发布 → 完成 ✅" in context_of(host.run(event, env={"PYTHONIOENCODING": "cp1252"}))


def test_a_damaged_library_blocks_nothing_and_status_shows_it(host, library):
    host.turn("Hello")
    library.close()
    Locations.find().library.write_bytes(b"not a library" * 1000)
    for name in ("SessionStart", "UserPromptSubmit", "Stop"):
        output = host.run(host.event(name, prompt=QUESTION, stop_hook_active=True))
        assert "Memory: unavailable" in output.pop("systemMessage")
        assert list(output) == ["hookSpecificOutput"] * (name != "Stop")
    status = run_json("status", code=1)
    assert (status["state"], len(status["hook_faults"])) == ("corrupt", 3)


def test_bad_input_is_silent_and_in_status_until_a_hook_works(host, library):
    library.remember(FACT)
    assert host.run(b"") == {}
    (fault,) = run_json("status")["hook_faults"]
    assert "standard input" in fault
    event = host.event("UserPromptSubmit", prompt=QUESTION)
    assert FACT in context_of(host.run(event, "--no-such-flag", command=COMMAND))
    assert run_json("status")["hook_faults"] == []
    host.name = "no-such-host"
    assert host.run(event, command=COMMAND) == {}
    assert "claude-code, codex, gemini, cursor, opencode or copilot" in host.stderr


def test_what_a_closed_stdout_did_not_get_is_not_counted_as_shown(host, library):
    library.remember(FACT)
    reader, writer = os.pipe()
    os.close(reader)
    event = json.dumps(host.event("UserPromptSubmit", prompt=QUESTION)).encode()
    done = subprocess.run([*HOOK, host.name], input=event, stdout=writer, timeout=90)
    os.close(writer)
    assert done.returncode == 0
    assert FACT in host.ask(QUESTION)


def test_a_typed_fact_is_queued_even_if_the_damage_is_met_first(host, library):
    library.remember(FACT)
    page = pages_of(library, "sqlite_autoindex_aliases_1", "leaf")[0]
    library.workspace.runtime.database.close()
    wipe(library.workspace.runtime.locations.library, page)
    output = host.run(host.event("UserPromptSubmit", prompt="remember: Releases are on Tuesdays"))
    assert "queued" in output["systemMessage"]
    run("doctor", "--fix")
    assert sorted(x.text for x in library.memories()) == ["Releases are on Tuesdays", FACT]


def test_a_locked_library_ends_at_the_deadline(host, library):
    library.remember(FACT)
    event = host.event("UserPromptSubmit", prompt="remember: Releases are cut on Tuesdays")
    with library.workspace.runtime.database.write() as tables:
        # Against readers too. Behind a writer alone, the save is queued, often in time.
        tables.connection.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
    library.remember("Builds run on the big runner")
    output = host.run(event, env={"AFTERWORD_RECALL_TIMEOUT": "0.1"})
    library.workspace.runtime.database.close()
    assert "longer than 0.1 s" in output["systemMessage"]
    assert "may not be saved" in output["systemMessage"]
    assert "longer than 0.1 s" in run_json("status")["hook_faults"][0]


def test_a_cold_prompt_imports_little_and_downloads_and_starts_nothing(host, library, home):
    library.remember(FACT)
    event = host.event("UserPromptSubmit", prompt=QUESTION)
    output = host.run(event, command=COMMAND, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in host.stderr.splitlines()}
    heavy = {"typer", "rich", "numpy", "huggingface_hub", "afterword.api.library"}
    assert FACT in context_of(output)
    assert "afterword.api.reader" in imported
    # With neither of the last two, it can leave no process and open no port.
    assert not imported & {*heavy, "subprocess", "socket"}
    assert not (home / ".cache").exists()


def test_a_session_leaves_the_repository_clean(host, project):
    repository(project)
    host.start()
    host.turn(f"remember: {FACT}")
    assert [path.name for path in project.iterdir()] == [".git"]
