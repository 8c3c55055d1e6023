"""The vault and a locked library, as seen by the person and by a running engine."""

import json
import subprocess
import sys
import time

import pytest
from support.cli import run, run_json
from support.harness_chat import history
from support.library import configure, import_rows, message
from support.locking import PASSPHRASE

from afterword.agent.jobs.harvest import HarvestJob
from afterword.errors import LibraryDamaged, LibraryLocked, NotFound, Refused, SecretRefused
from afterword.history import harvest, harvest_permissions

VALUE = 'plum "orchard" 月光'
REF = "测试/db"


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def dump(library):
    return library.workspace.runtime.database._connect().serialize("main")


def test_the_commands_keep_a_value_as_it_was_given(library):
    pem = "line one\n line two \n"
    assert run_json("vault", "set", REF, stdin=f"{pem}\n".encode())["status"] == "stored"
    assert run("vault", "get", f"→ vault:{REF}").out == f"{pem}\n"
    assert run_json("vault", "list") == {"refs": [REF]}
    assert b"line two" not in dump(library)
    run_json("vault", "remove", REF)
    assert run_json("vault", "get", REF, code=1)["type"] == "NotFound"


@pytest.mark.parametrize("given", [b"", b" \n", b"a\0b", b"\xff", b"x" * 70_000], ids=len)
def test_an_unusable_value_is_refused(library, given):
    assert run_json("vault", "set", REF, stdin=given, code=1)["type"] == "InvalidInput"
    assert library.vault.refs() == []


def test_a_value_in_the_arguments_is_refused_and_not_repeated():
    result = run("vault", "set", REF, "--plum-orchard")
    assert result.code == 2
    assert "plum" not in result.out + result.err


def test_run_hands_a_value_to_a_process_and_exits_as_it_does(library):
    library.vault.set(REF, VALUE)
    script = "import os, sys; print(os.environ['DB'], sys.argv[1:]); sys.exit(7)"
    words = ["vault", "run", f"DB={REF}", "--", sys.executable, "-c", script, "--", "-h"]
    child = subprocess.run(
        [sys.executable, "-m", "afterword", *words], capture_output=True, encoding="utf-8"
    )
    assert (child.returncode, child.stdout) == (7, f"{VALUE} ['--', '-h']\n")
    assert run("vault", "run", f"DB={REF}", "true").code == 2


def test_an_agents_shell_can_only_add(library, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    assert run("vault", "set", REF, stdin=VALUE.encode()).code == 0
    for words in (["set", REF], ["get", REF], ["remove", REF], ["run", f"A={REF}", "--", "x"]):
        assert "person" in run("vault", *words, stdin=b"other value").err
    assert library.vault.get(REF) == VALUE


def test_replacing_and_removing_erase_tokens_and_are_not_undone(library):
    fact = library.remember("Staging listens on port 8443")
    tokens = []
    for value in (VALUE, "quince meadow"):
        library.vault.set(REF, value)
        tokens.append(library.vault.entry(REF).token.encode())
    library.vault.remove(REF)
    assert not any(token in dump(library) for token in tokens)
    assert [each.id for each in library.undo()] == [fact.id]
    with pytest.raises(NotFound):
        library.vault.get(REF)
    assert run("doctor").code == 0


def test_a_damaged_entry_is_reported_and_stops_nothing_else(library):
    library.vault.set(REF, VALUE)
    connection = library.workspace.runtime.database._connect()
    connection.execute("UPDATE keys SET secret = zeroblob(32) WHERE purpose = 'vault'")
    with pytest.raises(LibraryDamaged, match=REF):
        library.vault.check()
    assert library.remember("Deploys go out on Tuesdays").status == "stored"


def test_a_memory_can_hold_only_the_pointer(library, agent):
    library.vault.set(REF, VALUE)
    for fields in ({"text": f"Log in with {VALUE}"}, {"text": "Log in", "tags": [VALUE]}):
        with pytest.raises(SecretRefused, match=f"→ vault:{REF}"):
            agent.remember(**fields)
    assert agent.remember(f"The database password: → vault:{REF}").status == "stored"
    with pytest.raises(Refused):
        agent.vault.get(REF)


def test_an_agent_sees_only_the_refs_that_its_memories_point_to(library, agent):
    library.vault.set(REF, VALUE)
    library.vault.set("other/token", "plum orchard")
    library.remember(f"The database password: → vault:{REF}")

    assert agent.vault.refs() == [REF]
    assert library.vault.refs() == sorted([REF, "other/token"])


def test_earlier_copies_are_named_and_stay_out_of_exports(library, project):
    earlier = library.remember(f"Log in with {VALUE}")
    assert library.vault.set(REF, VALUE, erase=False).copies == (earlier.id[:8],)
    run_json("export", project / "out.jsonl")
    assert "orchard" not in (project / "out.jsonl").read_text(encoding="utf-8")
    library.forget(earlier.id)


def test_imports_lose_the_value(library):
    library.vault.set(REF, VALUE)
    import_rows(library, {"text": f"Log in with {VALUE}"}, message(f"Try {VALUE} there"))
    assert history(library) == ["Try [redacted] there"]
    assert b"orchard" not in dump(library)


def test_neither_history_nor_raw_evidence_keeps_a_value(library, record):
    configure(library, capture="raw")
    chat = record(tools="all")
    chat.say(f"Keep {VALUE} for me")
    chat.event("tool/call", name="memory_vault_set", arguments=json.dumps({"value": VALUE}))
    assert f"→ vault:{REF}" in chat.tool("memory_vault_set", ref=REF, value=VALUE)
    chat.answer(f"I kept {VALUE}.")
    chat.command("/memory list")
    chat.write_log()
    harvest.harvest(library.workspace.runtime)
    assert history(library) == ["Keep [redacted] for me", "I kept [redacted]."]
    with library.workspace.read_unchecked() as txn:
        assert txn.tables.evidence.raw() == []
    assert b"orchard" not in dump(library)


def test_the_tool_reveals_only_what_the_person_approved(library, start):
    chat = start(tools="all")

    def get(ref, approved=None):
        return chat.send("tool", name="memory_vault_get", arguments={"ref": ref}, approved=approved)

    library.vault.set(REF, "an earlier one")
    library.vault.set("other", "quince meadow")
    stale = get(REF)["ask"]["token"]
    library.vault.set(REF, VALUE)
    for token in (None, stale, get("other")["ask"]["token"]):
        answer = get(REF, token)
        assert "nothing is revealed" in answer["text"]
        assert "orchard" not in str(answer)
    assert get(REF, answer["ask"]["token"])["text"] == VALUE


def test_a_running_engine_misses_nothing_to_a_lock(library, record, runtime_folder):
    chat = record()
    chat.converse("Before the lock")
    run_json("lock", stdin=PASSPHRASE.encode())
    with pytest.raises(LibraryLocked):
        chat.say("Where does staging listen?")
    for number, prompt in enumerate(["While locked", "#private not this", "Nor this", "But this"]):
        run_json("config", "set", "capture", "off" if prompt == "Nor this" else "conversation")
        said = {"source": {"kind": "user"}, "content": [{"type": "text", "text": prompt}]}
        # Only in the log, as with a host that has no engine.
        for kind, data in (("turn/start", {}), ("user/message", {"id": f"m{number}", **said})):
            chat.rows.append({"type": kind, "seq": 0, "time": time.time() * 1000, "data": data})
    chat.write_log()
    run_json("unlock", stdin=PASSPHRASE.encode())
    chat.converse("After the lock")
    said = [text for text in history(library) if text != "OK."]
    assert said == ["Before the lock", "While locked", "But this", "After the lock"]


def test_an_engine_that_started_locked_harvests_once_it_can(
    library, start, runtime_folder, monkeypatch
):
    started = []
    monkeypatch.setattr(HarvestJob, "start", lambda *_: started.append(True))
    library.remember("Staging listens on port 8443")
    library.key_manager.set_passphrase(PASSPHRASE)
    chat = start()
    assert "locked" in chat.tool("memory_recall", query="staging")
    library.key_manager.unlock(PASSPHRASE)
    library.key_manager.rotate(lambda code: None, PASSPHRASE)
    assert "8443" in chat.tool("memory_recall", query="staging")
    assert (started, list(harvest_permissions.allowed_since(library.workspace.runtime))) == (
        [True],
        ["dsh"],
    )
