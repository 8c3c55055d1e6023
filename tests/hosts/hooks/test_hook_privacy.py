"""What the person marks as private stays out of notes, replies and commands."""

from contextlib import closing
from dataclasses import replace

import pytest
from support.cli import run
from support.history import actions, harvest, is_anywhere, messages
from support.library import texts

from afterword.agent.backend import Backend
from afterword.api.library import Library
from afterword.errors import Refused
from afterword.hosts.mcp.service import Service
from afterword.records import Author, Caller

NOTE = "The company is buying Zorblat in March"
TAGGED = "Why does the invoice export fail for <private>Hildegard Quistorp</private>?"
PROCESS = "CLAUDE_CODE_MESSAGING_SOCKET"


def shell_of(host, library, session=None):
    caller = Caller(Author.AGENT, host.name, session)
    return Library(replace(library.workspace, caller=caller))


def save_over_mcp(host, text, thread=None):
    with closing(Service(Backend.open("engine"), host.cwd)) as service:
        service.identify_client(host.name)
        return service.call("memory_remember", {"text": text}, [], thread).answer.text


def notes(library):
    with library.workspace.read() as txn:
        return texts(txn.tables.memories.live(txn.view))


def test_an_agent_saves_nothing_until_the_next_ordinary_prompt(host, library):
    shell = shell_of(host, library, host.session)
    earlier = shell.remember("Invoices are rendered with Typst")
    host.ask("#private draft the memo")
    for save in (shell.remember, shell.suggest, lambda x: shell.update(earlier.id, text=x)):
        with pytest.raises(Refused, match="#private"):
            save(NOTE)
    with pytest.raises(Refused, match="#private"):
        save_over_mcp(host, NOTE)
    host.finish()
    with pytest.raises(Refused, match="#private"):
        shell.remember(NOTE)
    assert not is_anywhere(library, "Zorblat")
    host.ask("now the changelog")
    assert shell.remember("Releases are cut on Tuesdays").status == "stored"


def test_a_shell_that_names_no_session_is_refused_until_the_turn_stops(host, library, monkeypatch):
    host.ask("#private draft the memo")
    monkeypatch.setenv("CLAUDECODE" if host.name == "claude-code" else "CODEX_CI", "1")
    assert "#private" in run("remember", NOTE).err
    host.finish()
    assert run("remember", "Releases are cut on Tuesdays").code == 0


def test_what_the_person_saves_in_a_private_turn_stays(host, library):
    host.ask("remember: Releases are cut on Tuesdays #private")
    library.remember("Invoices are rendered with Typst")
    host.finish()
    assert len(notes(library)) == 2


def test_a_session_beside_a_private_one_still_saves(new_host, library, monkeypatch):
    private, other = new_host(), new_host()
    monkeypatch.setenv(PROCESS, "first")
    private.ask("#private draft the memo")
    monkeypatch.setenv(PROCESS, "second")
    other.ask("when do we release?")
    save_over_mcp(other, "Releases are cut on Tuesdays", other.session)
    private.finish()
    assert notes(library) == ["Releases are cut on Tuesdays"]


def test_an_interrupted_private_turn_does_not_outlast_a_clear(new_host, library, monkeypatch):
    monkeypatch.setenv(PROCESS, "first")
    new_host().ask("#private draft the memo")
    cleared = new_host()
    cleared.ask("when do we release?")
    save_over_mcp(cleared, "Releases are cut on Tuesdays", cleared.session)
    assert notes(library) == ["Releases are cut on Tuesdays"]


def test_notes_from_before_the_marker_are_undone(host, library):
    host.ask("when do we release?")
    host.use("memory_remember", save_over_mcp(host, "Releases are cut on Tuesdays"))
    host.finish()
    host.ask("draft the memo")
    host.use("memory_remember", save_over_mcp(host, NOTE))
    if host.name == "codex":
        host.say("user", "wait, this is #private")
    else:
        host.refuse("wait, this is #private")
    host.finish()
    assert notes(library) == ["Releases are cut on Tuesdays"]


def test_tagged_words_stay_out_of_the_rest_of_the_session(host, new_host, library):
    host.turn("who wrote the exporter?", "Hildegard did.")
    host.ask(TAGGED)
    host.command("grep -i hildegard_quistorp invoice.csv")
    host.finish("The invoice export fails because Ms Quistorp's account has no address.")
    host.turn("and then?", "Nothing else.")
    host.ask("fix it")
    with pytest.raises(Refused, match="<private>"):
        save_over_mcp(host, "Quistorp has no billing address", host.session)
    save_over_mcp(host, "The exporter needs a billing address", host.session)
    host.finish("I added one for HILDEGARD QUISTORP.")
    new_host().turn("who is on call?", "Hildegard is.")
    for _ in range(2):
        assert [x.text for x in messages(library) if x.role == "assistant"] == [
            "Hildegard did.",
            "The invoice export fails because Ms [redacted]'s account has no address.",
            "Nothing else.",
            "I added one for [redacted].",
            "Hildegard is.",
        ]
        assert [x.text for x in actions(library)] == ["grep -i [redacted] invoice.csv"]
        assert not is_anywhere(library, "Quistorp")
        harvest(library)
