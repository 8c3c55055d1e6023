"""A request reads the settings and locates its project once, and still sees what it must."""

import asyncio
import json
import sys
import threading
from collections import Counter
from contextlib import closing, contextmanager

import httpx2
import pytest
from support.cli import run
from support.history import ago
from support.hooks import HookedHost
from support.library import configure, texts
from support.logs import Transcript

import afterword
from afterword.agent.backend import Backend
from afterword.errors import Refused
from afterword.hosts.mcp.service import Service
from afterword.locations import Locations
from afterword.records import now
from afterword.settings import SettingsLayers
from afterword.store.projects.locate import locate_project
from afterword.web.app import Site
from afterword.web.auth import PageCredentials

FACT, PROMPT = "The staging server listens on port 8443", "Which port does staging listen on?"
ONCE = (1, 1)


@pytest.fixture
def reads(library, monkeypatch):
    """Count one thread's (settings loads, project detections) during a call."""
    library.remember(FACT)
    counts = Counter()

    def counting(function):
        def counted(*arguments):
            counts[threading.current_thread().name, function.__name__] += 1
            return function(*arguments)

        return counted

    monkeypatch.setattr(SettingsLayers, "load", counting(SettingsLayers.load))
    counted_locate = counting(locate_project)
    for name, module in list(sys.modules.items()):
        if name.startswith("afterword.") and vars(module).get("locate_project") is locate_project:
            monkeypatch.setattr(module, "locate_project", counted_locate)

    def during(call, thread="MainThread"):
        counts.clear()
        call()
        return counts[thread, "load"], counts[thread, "locate_project"]

    return during


def edit_by_hand(text):
    path = Locations.find().settings
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def capture_in_force(library):
    with library.workspace.runtime.database.read() as tables:
        return tables.capture_timelines.of(None).at(now())


def test_the_harness_engine_reads_once_for_each_request(reads, chat):
    def handle(method, **params):
        params |= {"session": chat.session}
        return reads(lambda: chat.engine.handle(1, method, params))

    def prompt(turn):
        return handle("step", turn=turn, messages=[{"kind": "user", "id": "m", "text": PROMPT}])

    counts = {
        "first turn": prompt(1),
        "delivery": handle("delivered", request=1),
        "prompt": prompt(2),
        "search": handle("tool", name="memory_recall", arguments={"query": PROMPT}),
        "save": handle("tool", name="memory_remember", arguments={"text": "Deploys need a tag"}),
        "stop": handle("stopping", turn=2, used_tools=True),
        "turn end": handle("turn_end"),
    }
    assert counts == dict.fromkeys(counts, ONCE)
    assert reads(lambda: chat.engine.after_reply("step")) == (1, 0)


def test_a_hook_reads_once(reads, home, project, monkeypatch):
    # The deadline would end this process.
    monkeypatch.setattr("afterword.hosts.hooks.entry._Hook._arm", lambda *_: None)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    host = HookedHost("claude-code", home, project)

    def hook(name, **fields):
        event = json.dumps(host.event(name, **fields)).encode()
        return reads(lambda: succeed("hook", "claude-code", stdin=event))

    counts = {"start": hook("SessionStart", source="startup")}
    host.say("user", PROMPT)
    counts["prompt"] = hook("UserPromptSubmit", prompt=PROMPT)
    host.say("assistant", "8443.")
    counts["stop"] = hook("Stop", last_assistant_message="8443.")
    assert counts == dict.fromkeys(counts, ONCE)


def test_the_mcp_server_reads_once_for_each_call(reads, project):
    with closing(Service(Backend.open("engine"), project)) as service:
        counts = {
            "search": reads(lambda: service.call("memory_recall", {"query": PROMPT}, ())),
            "save": reads(
                lambda: service.call("memory_remember", {"text": "Deploys need a tag"}, ())
            ),
        }
        assert counts == dict.fromkeys(counts, ONCE)
        assert reads(service.after_call) == (1, 0)


def test_the_api_and_the_command_read_once_for_each_call(reads, library, project, monkeypatch):
    monkeypatch.chdir(project)
    counts = {
        "recall": reads(lambda: library.recall(PROMPT)),
        "context": reads(lambda: library.context(PROMPT)),
        "remember": reads(lambda: library.remember("Deploys need a tag")),
        "afterword recall": reads(lambda: succeed("recall", PROMPT)),
        "afterword context": reads(lambda: succeed("context", PROMPT)),
        "afterword remember": reads(lambda: succeed("remember", "Logs rotate weekly")),
    }
    assert counts == dict.fromkeys(counts, ONCE)


def test_the_page_reads_once_for_each_request(reads, library):
    entry = PageCredentials(8400)
    with Site(library, entry) as site, asyncio.Runner() as runner:
        client = httpx2.AsyncClient(
            transport=httpx2.ASGITransport(site.app),
            base_url=f"{entry.origin}{entry.root}here/",
            headers={"Origin": entry.origin},
        )
        runner.run(client.get(entry.link))

        def ask(request):
            return reads(lambda: runner.run(request).raise_for_status(), "afterword-page_0")

        counts = {
            "view": ask(client.get("review")),
            "action": ask(client.post("act/remember", json={"text": "Deploys need a tag"})),
        }
        runner.run(client.aclose())
    assert counts == dict.fromkeys(counts, ONCE)


def succeed(*arguments, stdin=b""):
    result = run(*arguments, stdin=stdin)
    assert (result.code, result.err) == (0, "")


@contextmanager
def begun_request(library):
    """A request that has already taken its snapshot."""
    with library.workspace.runtime.request():
        library.recall(PROMPT)
        yield


def test_an_edit_counts_from_the_next_request_also_after_a_failed_one(library):
    library.remember(FACT)
    with pytest.raises(ZeroDivisionError), begun_request(library):
        edit_by_hand('mode = "off"')
        assert FACT in library.context(PROMPT).text
        raise ZeroDivisionError
    assert library.context(PROMPT).status == "off"
    assert capture_in_force(library) == "off"


def test_a_write_is_judged_under_the_projects_settings_at_the_lock(library, project):
    library.remember(FACT)
    with begun_request(library), afterword.open(project) as other:
        configure(other, for_project=True, mode="read-only")
        with pytest.raises(Refused, match="read-only"):
            library.remember("Deploys need a tag")


def test_a_request_sees_its_own_new_project_and_setting(library):
    with begun_request(library):
        library.remember(FACT)
        assert texts(library.recall(PROMPT)) == [FACT]
        configure(library, auto_recall=False)
        assert library.context(PROMPT).status == "off"


def test_an_old_snapshot_does_not_turn_capture_on_again(library, project):
    library.remember(FACT)
    with begun_request(library), afterword.open(project) as other:
        configure(other, capture="off")
        library.workspace.runtime.record_capture_settings()
    assert capture_in_force(library) == "off"


def test_a_harvest_inside_a_request_follows_the_settings_file(library, home, project):
    library.history.allow(["claude-code"])
    log = Transcript(project, "past", ago(days=1))
    log.turn(PROMPT, FACT)
    log.write(home)
    limits = []

    def edit_and_look(*_):
        library.workspace.settings()
        edit_by_hand("recall_limit = 7")
        limits.append(library.workspace.settings().recall_limit)

    with begun_request(library):
        library.history.harvest(progress=edit_and_look)
        limits.append(library.workspace.settings().recall_limit)
    assert len(limits) > 1
    assert set(limits) == {7}


def test_a_sync_inside_a_request_follows_the_settings_file(library, tmp_path):
    library.remember(FACT)
    library.sync.init(str(tmp_path / "remote"))
    with begun_request(library):
        edit_by_hand("recall_limit = 7")
        library.sync.run()
        assert library.workspace.settings().recall_limit == 7


def test_reads_share_their_tables_only_until_a_commit(library, project):
    library.remember(FACT)
    database = library.workspace.runtime.database

    def tables():
        with database.read() as current:
            return current

    first = tables()
    assert tables() is first
    with afterword.open(project) as other:
        configure(other, for_project=True, mode="off")
    assert (second := tables()) is not first
    assert library.context(PROMPT).status == "off"
    with database.write(durable=False) as written:
        written.session_state.put("session", {"prompts": 1})
    assert tables() is not second
    with database.write() as written:
        assert written.connection.pragma("synchronous") == 2
        assert written.session_state.get("session") == {"prompts": 1}
