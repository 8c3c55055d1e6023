"""With an unusable library, each front end says why and harms nothing, and the turn goes on."""

import json
import os
import re
import shutil
import subprocess
from contextlib import closing, contextmanager

import pytest
from support import cli, confinement
from support.forks import STRESS, apart
from support.harness import ENGINE, wait_until
from support.history import faults, host_log
from support.hooks import HookedHost, context_of
from support.library import texts
from support.mcp_client import wire

import afterword
from afterword.agent.backend import Backend
from afterword.hosts.dsh.engine import Engine
from afterword.locations import Locations
from afterword.maintenance import launcher, queue_when_busy
from afterword.runtime.resources import Runtime
from afterword.store import schema

FACT, QUESTION, NEW = "Staging uses port 8443", "Which port does staging use?", "Lint with ruff"
LATER = "Deploy on Tuesdays"


@contextmanager
def full_disk(locations):
    ballast = confinement.fill(locations.data_dir)
    yield "space"
    ballast.unlink()


@contextmanager
def read_only_disk(locations):
    with confinement.read_only(locations.data_dir):
        yield "permissions"


@contextmanager
def read_only_folder(locations):
    confinement.drop_privileges()
    folders = (locations.data_dir, locations.library.parent, locations.key.parent)
    for folder in folders:
        folder.chmod(0o500)
    yield "permissions"
    for folder in folders:
        folder.chmod(0o700)


def truncated(keep):
    @contextmanager
    def fault(locations):
        whole = locations.library.read_bytes()
        os.truncate(locations.library, keep(len(whole)))
        yield "doctor --fix"
        # In place, since the process that stores queued saves may have the file open.
        with locations.library.open("r+b") as file:
            file.write(whole)

    return fault


@contextmanager
def missing_key(locations):
    aside = locations.key.rename(locations.data_dir / "aside")
    yield "key import"
    aside.rename(locations.key)


FAULTS = {
    "full disk": full_disk,
    "read-only disk": read_only_disk,
    "read-only folder": read_only_folder,
    "half a library": truncated(lambda size: size // 2),
    "a library less one byte": truncated(lambda size: size - 1),
    "missing key": missing_key,
}
READABLE = ("full disk", "read-only disk", "read-only folder")


# A host's process takes a second to start, and to a host these two are like their neighbours.
ALIKE = () if STRESS else ("read-only disk", "a library less one byte")
for_hosts = pytest.mark.parametrize("fault", [x for x in FAULTS if x not in ALIKE])


@pytest.fixture
def under_fault(fault, project, tmp_path, monkeypatch):
    """Runs `trial(remedy)` with the failure injected, and then removes it.

    `queues` says that the trial leaves NEW in the queue of saves, from where it must be stored.
    """
    disk = tmp_path / "disk"
    disk.mkdir()
    monkeypatch.setenv("AFTERWORD_HOME", str(disk))
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")
    monkeypatch.chdir(project)
    confinement.require_own_mounts()

    def precious(locations):
        # The index of the write-ahead log contains no data, and a lock file is empty.
        files = [*locations.library.parent.glob("library.db*"), *locations.key.parent.iterdir()]
        return {x: x.read_bytes() for x in files if x.stat().st_size and x.suffix != ".db-shm"}

    def is_queue_stored(locations):
        # A background process may be at it too.
        queue_when_busy.store_all(locations, 30)
        return not launcher.has_queued_saves(locations)

    def run(trial, queues):
        confinement.own_mounts()
        confinement.mount_small_disk(disk, 8 * confinement.MIB)
        assert cli.run("remember", FACT).code == 0
        locations = Locations.find()
        with FAULTS[fault](locations) as remedy:
            before = precious(locations)
            trial(re.compile(remedy))
            assert precious(locations) == before
        wait_until(lambda: is_queue_stored(locations), "the queued saves")
        with afterword.open(project) as library:
            assert sorted(texts(library.memories())) == ([NEW, FACT] if queues else [FACT])
            assert library.remember(LATER).status == "stored"
            assert sorted(texts(library.memories())) == [LATER, *[NEW] * queues, FACT]
            assert faults(library) == []

    return lambda trial, queues=False: apart(lambda: run(trial, queues))


@pytest.mark.parametrize("fault", FAULTS)
def test_each_command_names_the_remedy(under_fault, fault, project, home, tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text(json.dumps({"text": NEW}), encoding="utf-8")
    commands = [
        ["remember", NEW],
        ["import", rows],
        ["import", host_log(home, project)],
        ["sync", "init", tmp_path / "remote"],
        ["key", "rotate"],
        ["doctor"],
    ]
    reading = [
        ["recall", QUESTION],
        ["export", tmp_path / "export.jsonl"],
        ["backup", tmp_path / "backup.db"],
        ["sync"],
    ]
    commands += reading * (fault not in READABLE) + [["doctor", "--fix"]] * ("library" not in fault)

    def trial(remedy):
        for command in commands:
            result = cli.run(*command)
            assert result.code == 1, (command, result)
            assert remedy.search(" ".join((result.out + result.err).split())), (command, result)

    under_fault(trial)


@pytest.mark.parametrize("fault", READABLE)
def test_reading_needs_no_write(under_fault, tmp_path):
    def trial(_):
        for command in (["recall", QUESTION], ["context", QUESTION], ["list"], ["tree"]):
            result = cli.run(*command)
            assert (result.code, FACT in result.out) == (0, True), (command, result)
        for command in ("brief", "graph", "sessions", "audit", "gaps"):
            assert (result := cli.run(command)).code == 0, (command, result)
        assert "can be read, but not written" in cli.run_json("status")["read_only"]
        for command in ("export", "backup"):
            assert (result := cli.run(command, tmp_path / command)).code == 0, result
        assert FACT in (tmp_path / "export").read_text(encoding="utf-8")

    under_fault(trial)


def test_a_read_only_copy_is_read_with_its_write_ahead_log(library, project, tmp_path):
    library.remember(FACT)
    locations, copy = library.workspace.runtime.locations, tmp_path / "copy"
    shutil.copytree(
        locations.library.parent, copy / "library", ignore=lambda *_: ["library.db-shm"]
    )
    shutil.copytree(locations.key.parent, copy / "keys")
    library.close()

    def run():
        confinement.own_mounts()
        with confinement.read_only(copy), afterword.open(project, home=copy) as other:
            return texts(other.recall(QUESTION))

    confinement.require_own_mounts()
    assert apart(run) == [FACT]


def test_a_read_only_library_of_an_older_format_is_read(library, project, monkeypatch):
    library.remember(FACT)
    library.close()
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "CREATE TABLE later (x);"))

    def run():
        confinement.own_mounts()
        with confinement.read_only(Locations.find().data_dir), afterword.open(project) as other:
            return texts(other.recall(QUESTION))

    confinement.require_own_mounts()
    assert apart(run) == [FACT]


@for_hosts
def test_the_engine_answers_every_request(under_fault, fault, project):
    common = {"protocol": 1, "session": {"id": "s", "cwd": str(project)}, "turn": 1}
    requests = [
        ("hello", {}),
        ("step", {"messages": [{"id": "1", "kind": "user", "text": QUESTION}]}),
        ("tool", {"name": "memory_remember", "arguments": {"text": NEW}}),
        ("step", {"messages": [{"id": "2", "kind": "user", "text": f"remember: {NEW}"}]}),
        ("stopping", {"used_tools": True}),
        ("turn_end", {}),
        ("check", {}),
    ]
    lines = [{"id": n, "method": x, "params": common | y} for n, (x, y) in enumerate(requests)]

    def trial(remedy):
        given = "".join(json.dumps(line) + "\n" for line in lines)
        done = subprocess.run(
            ENGINE, input=given, capture_output=True, encoding="utf-8", timeout=120, check=True
        )
        replies = [json.loads(line) for line in done.stdout.splitlines()]
        assert [reply["id"] for reply in replies] == list(range(len(requests)))
        hello, recall, tool, save, *_, check = replies
        assert hello["result"]["tools"]
        assert tool["result"]["failed"]
        assert (FACT in json.dumps(recall)) == (fault in READABLE)
        for reply in (tool, save, *(() if fault in READABLE else (recall, check))):
            assert remedy.search(json.dumps(reply)), reply
        assert "Internal error" not in done.stdout
        assert "Traceback" not in done.stderr

    under_fault(trial, queues="library" in fault)


@for_hosts
def test_a_hook_exits_with_0_and_blocks_nothing(under_fault, fault, project, home):
    host = HookedHost("claude-code", home, project)
    host.say("user", QUESTION)
    host.say("assistant", "It is 8443.")

    def trial(remedy):
        answer = host.run(host.event("UserPromptSubmit", prompt=QUESTION))
        if fault in READABLE:
            assert FACT in context_of(answer)
        else:
            assert "Memory: unavailable" in context_of(answer)
            assert remedy.search(context_of(answer)), answer
        for name in ("SessionStart", "Stop"):
            assert "decision" not in answer | host.run(host.event(name))
            assert remedy.search(host.stderr), (name, host.stderr)

    under_fault(trial)


@for_hosts
def test_the_mcp_server_starts_and_reports_an_error(under_fault, fault, project):
    def trial(remedy):
        with wire(project) as server:
            assert server.request("tools/list")["tools"]
            save = server.call("memory_remember", text=NEW)
            recall = server.call("memory_recall", query=QUESTION)
            assert (FACT in recall["content"][0]["text"]) == (fault in READABLE)
            for answer in [save] if fault in READABLE else [save, recall]:
                assert answer["isError"]
                assert remedy.search(answer["content"][0]["text"]), answer

    under_fault(trial)


@pytest.mark.parametrize("fault", [full_disk, missing_key])
def test_a_running_engine_outlives_the_fault(fault, project, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    monkeypatch.setenv("AFTERWORD_HOME", str(disk))

    def run():
        confinement.own_mounts()
        confinement.mount_small_disk(disk, 8 * confinement.MIB)
        with closing(Runtime(Locations.find(), mode="engine")) as runtime:
            engine = Engine(Backend(runtime))

            def handle(method, **params):
                session = {"id": "s", "cwd": str(project)}
                reply = engine.handle(1, method, {"session": session, "turn": 1, **params})
                engine.after_reply(method)
                return reply

            def save(text):
                return handle("tool", name="memory_remember", arguments={"text": text})

            assert not save(FACT)["failed"]
            with fault(runtime.locations) as remedy:
                refusal = save(NEW)
                assert refusal["failed"]
                assert re.search(remedy, refusal["text"]), refusal
                if fault is full_disk:
                    question = {"id": "1", "kind": "user", "text": QUESTION}
                    assert "Memory: " in handle("step", messages=[question])["notices"][0]["text"]
                    found = handle("tool", name="memory_recall", arguments={"query": QUESTION})
                    assert FACT in found["text"]
            assert not save(NEW)["failed"]
            engine.close()
        with afterword.open(project) as library:
            assert (sorted(texts(library.memories())), faults(library)) == ([NEW, FACT], [])

    confinement.require_own_mounts()
    apart(run)


def test_what_is_written_beside_the_library_fails_as_clearly(library, project, tmp_path):
    """The library itself is intact, but an export, backup, setting or lock cannot be written."""
    library.remember(FACT)
    library.sync.init(str(tmp_path / "remote"))
    library.remember(NEW)
    library.close()
    locations, disk = library.workspace.runtime.locations, tmp_path / "disk"
    disk.mkdir()

    def assert_refused(cause, *command):
        result = cli.run(*command)
        assert (result.code, bool(re.search(cause, result.err))) == (1, True), (command, result)

    def run():
        os.chdir(project)
        confinement.own_mounts()
        confinement.mount_small_disk(disk, confinement.MIB)
        ballast = confinement.fill(disk)
        for command in ("export", "backup"):
            assert_refused("space", command, disk / "copy")
        assert list(disk.iterdir()) == [ballast]
        with confinement.read_only(tmp_path / "remote"):
            assert_refused("writable", "sync")
        with confinement.read_only(locations.config_dir):
            assert_refused("Read-only", "config", "set", "strict", "true")
            assert_refused("permissions", "key", "rotate")
        confinement.drop_privileges()
        (locations.data_dir / "sync.lock").unlink(missing_ok=True)
        locations.data_dir.chmod(0o500)
        try:
            assert_refused("permissions", "sync")
        finally:
            locations.data_dir.chmod(0o700)
        assert [cli.run(command).code for command in ("sync", "doctor")] == [0, 0]

    confinement.require_own_mounts()
    apart(run)
