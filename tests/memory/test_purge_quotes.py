"""A purge names what still quotes the text, and a session's takes what was typed in it."""

from support.cli import run, run_json
from support.history import faults, is_anywhere, messages

import afterword
from afterword.web.actions import ACTIONS
from afterword.web.params import RequestParams

SAID = "The staging cluster is reached through the marmot gateway on the second floor"


def named(quotes):
    return {(each["kind"], each["name"], each["project"]) for each in quotes}


def test_purging_a_message_names_the_echo_and_the_memory(past, library, monkeypatch, tmp_path):
    monkeypatch.chdir(past.project)
    past.session(
        (f"{SAID}, and its door is w0mbat77 in rack42b", "Fine, I will type w0mbat77 there."),
        ("Which one?", "The one with the label rack42b, as you said."),
        ("And the other cluster?", "That is reached through another gateway."),
    )
    prompt, screened, _, echo, *_ = messages(library)
    assert screened.text == "Fine, I will type [redacted] there."
    (tmp_path / "other").mkdir()
    with afterword.open(tmp_path / "other") as other:
        memory = other.remember("Ann says it is reached through the marmot gateway on the left")
        other.update(memory.id, text="Ann knows the way")
    quotes = run_json("purge", prompt.id, "--yes")["quotes"]
    assert named(quotes) == {
        ("message", echo.id[:8], "project"),
        ("memory", memory.id[:8], "other"),
    }


def test_purging_a_session_or_a_project_names_what_is_left(past, library, monkeypatch):
    monkeypatch.chdir(past.project)
    past.session(("Where is staging?", SAID), ("please continue now", "Done."))
    past.session(("Where was it?", f"As I said: {SAID}."), ("please continue now", "Done."))
    personal = library.remember(f"{SAID}, for every client", personal=True)
    echo = next(each for each in messages(library) if each.text.startswith("As I said"))
    quotes = run_json("purge", "--session", "past-0", "--yes")["quotes"]
    assert named(quotes) == {("message", echo.id[:8], "project"), ("memory", personal.id[:8], None)}
    assert f"also in {personal.id[:8]}" in run("purge", "--project", "--yes").out


def test_purging_a_session_takes_what_was_typed_after_remember(past, library):
    host = past.host()
    host.turn("remember: the quokka service listens on 8443", "Stored.")
    kept = library.remember("Builds use Node 20")
    assert len(library.memories()) == 2
    assert library.history.purge(host.session).memories == 1
    assert [each.id for each in library.memories()] == [kept.id]
    assert not is_anywhere(library, "quokka")
    assert faults(library) == []


def test_deleting_a_project_on_the_page_names_what_is_left(library):
    library.remember(SAID)
    personal = library.remember(f"{SAID}, for every client", personal=True)
    done = ACTIONS["delete"].execute(library, RequestParams({"name": "project"}))
    assert done["note"] == f"Some of its text is also in: {personal.id[:8]}"
