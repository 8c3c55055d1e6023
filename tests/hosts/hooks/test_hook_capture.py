"""What a stop takes into history, and what a later harvest then finds."""

import os
import time

import pytest
from support.history import harvest, history, is_anywhere, messages
from support.hooks import HookedHost
from support.library import configure

from afterword.history.harvest import harvest_in_background
from afterword.history.logs import log_source, tail
from afterword.history.logs.reader import header_of


def history_after_harvest(library):
    before = history(library)
    harvest(library)
    assert history(library) == before
    return before


def test_turns_are_captured_without_tool_output_and_a_harvest_adds_nothing(host, library):
    host.start()
    host.turn("Run it", "Done.", tools=["Bash"])
    host.ask("An interrupted one")
    host.turn("Run it", "Done.")
    assert history_after_harvest(library) == [
        *("Run it", "Done."),
        "An interrupted one",
        *("Run it", "Done."),
    ]


def test_a_reply_that_is_not_logged_yet_is_captured_once(host, library):
    host.ask("First")
    host.lags = True
    host.say("assistant", "Looking.")
    host.finish("Found it.")
    assert history(library) == ["First", "Found it."]
    host.flush()
    host.turn("Second")
    assert history_after_harvest(library) == ["First", "Found it.", "Looking.", "Second", "Done."]


def test_a_turn_that_is_not_logged_yet_is_captured_at_the_next_stop(host, library):
    host.start()
    host.turn("First", "One.")
    host.lags = True
    host.turn("Second", "Two.")
    host.flush()
    host.turn("Third", "Three.")
    assert history_after_harvest(library) == ["First", "One.", "Second", "Two.", "Third", "Three."]


@pytest.mark.parametrize("lags", [False, True])
def test_a_private_turn_stays_out_with_its_reply(host, library, lags):
    host.start()
    host.ask("An interrupted one")
    host.lags = lags
    host.turn("#private about the quokka", "The quokka is fine.")
    host.flush()
    host.turn("Next")
    assert history_after_harvest(library) == ["An interrupted one", "Next", "Done."]
    assert not is_anywhere(library, "quokka")


def test_what_was_said_while_capture_was_off_is_never_filled_in(host, library):
    host.start()
    configure(library, capture="off")
    host.turn("The quokka")
    host.ask("An interrupted quokka")
    configure(library, capture="conversation")
    host.turn("Next")
    assert history_after_harvest(library) == ["Next", "Done."]


def test_that_also_applies_when_it_was_off_for_one_process(host, library, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("AFTERWORD_CAPTURE", "off")
        host.start()
        host.turn("The quokka")
        host.ask("An interrupted quokka")
    host.start("resume")
    host.turn("Next")
    assert history_after_harvest(library) == ["Next", "Done."]


def test_what_a_resumed_session_said_before_the_hooks_needs_a_harvest(host, library):
    host.say("user", "Long ago")
    host.start("resume")
    host.turn("Now")
    assert history(library) == ["Now", "Done."]
    assert harvest(library).messages == 1


def test_only_the_end_of_a_long_transcript_is_read(host, monkeypatch):
    monkeypatch.setattr(log_source, "_BLOCK_BYTES", 64)
    monkeypatch.setenv("AFTERWORD_MODE", "off")
    for number in range(20):
        host.ask(f"Step {number}")
        host.use(f"tool{number}", "x" * 1000)
    with host.log.open("ab") as file:
        file.write(b'{"type": "half a ro')
    header = header_of(host.log)
    end = tail.read_tail(host.log, header, float("inf"))
    assert ([x.text for (x,) in end.turns], end.tools) == (["Step 19"], ["tool19"])
    assert not end.mentions("tool18")
    assert len(tail.read_tail(host.log, header, 0).turns) == 20
    monkeypatch.setattr(tail, "MAX_TAIL_BYTES", 100)
    assert tail.read_tail(host.log, header, 0).turns == []


def test_a_stop_without_a_transcript_still_settles_holds(host, library):
    host.ask("remember: Releases are cut on Tuesdays")
    assert host.send("Stop", transcript_path=None, last_assistant_message=None) == {}
    assert len(library.recall("releases")) == 1


def test_the_person_is_told_that_a_turn_stays_out(host):
    told = host.send("UserPromptSubmit", prompt="are #private fields slow?")
    assert "stays out of history" in told["systemMessage"]
    assert "systemMessage" not in host.send("UserPromptSubmit", prompt="is this.#private slow?")


def test_a_hosts_sentence_is_no_prompt(host, library):
    library.remember("Another session is active on staging")
    assert "staging" in host.ask("Is another session active?")
    host.start("clear")
    assert host.ask("Operation stopped by hook: another session is active.") == ""


def test_a_stop_marks_turns_that_were_rewound_from_further_back(host, library):
    host.start()
    for prompt in ("One", "Two", "Three", "Four"):
        host.turn(prompt)
    host.rewind(3)
    host.turn("Instead")
    rewound = [x.text for x in messages(library) if x.metadata.is_rewound and x.role == "user"]
    assert rewound == ["Two", "Three", "Four"]


def test_actions_that_one_process_did_not_keep_are_never_filled_in(host, library, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("AFTERWORD_CAPTURE", "conversation")
        host.start()
        host.ask("First")
        host.command("make quokka")
        host.finish()
    host.start("resume")
    host.ask("Second")
    host.command("make")
    host.finish()
    live = messages(library)
    assert [action.text for x in live for action in x.metadata.actions] == ["make"]
    harvest(library)
    assert messages(library) == live


def test_a_session_without_the_hooks_is_harvested_only_when_asked(host, library, home):
    host.start()
    host.ask("An interrupted one")
    unhooked = HookedHost(host.name, home, host.cwd)
    unhooked.say("user", "While the hooks are off")
    unhooked.flush()
    # A file's time can lag the clock by a tick.
    for each in (host, unhooked):
        os.utime(each.log, (time.time() + 1,) * 2)
    harvest_in_background(library.workspace.runtime)
    assert history(library) == ["An interrupted one"]
    assert library.history.harvest().messages == 1
