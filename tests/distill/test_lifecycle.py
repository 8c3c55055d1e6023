"""What becomes of a note when its session, or the note itself, is changed."""

import json

import pytest
from support.distill import answer, distill, label_in, note, pending, task_for
from support.history import is_anywhere, messages
from support.library import configure

import afterword
from afterword.distill.request import label_of
from afterword.distill.trigger_phrases import tasks_for

SAID = "From now on always write commit subjects in lower case, whatever zebrafish42 says."
NOTE = "Write commit subjects in lower case."
DONE = "Agreed on commit subjects."


@pytest.fixture
def noted(past):
    past.session(SAID, days=40)
    past.session(("Rename the cart module", "Agreed, and renamed."), days=3)
    distill(past.library, hand_off="Renamed the cart module.")
    assert distill(past.library, note(NOTE, SAID, "preference")) == 1
    return next(x for x in past.library.memories() if x.text == NOTE)


def texts(library):
    return [each.text for each in library.memories() if not each.is_hand_off]


def test_purging_its_session_or_message_erases_it_unless_it_was_approved(past, noted):
    removal = past.library.history.purge("past-0")
    assert (removal.memories, removal.quotes) == (1, ())
    assert not is_anywhere(past.library, "subjects in lower case")
    past.library.purge(messages(past.library)[-1].id)
    assert not is_anywhere(past.library, "Renamed the cart")


def test_an_approved_note_stays_standing_and_outlasts_its_session(past, noted):
    past.library.approve(noted.id)
    assert NOTE in past.start()
    removal = past.library.history.purge("past-0")
    assert (texts(past.library), [x.kind for x in removal.quotes]) == ([NOTE], ["memory"])


def test_forgetting_its_session_forgets_it_and_undo_brings_it_back(past, noted):
    past.library.history.forget("past-0")
    assert texts(past.library) == []
    past.library.undo()
    assert texts(past.library) == [NOTE]


def test_it_outlasts_the_pruning_of_history(past, noted):
    configure(past.library, history_days=30)
    past.library.history.harvest()
    assert SAID not in [x.text for x in messages(past.library)]
    assert NOTE in past.start()


def test_purging_a_text_reaches_its_quotation(past, noted):
    past.library.purge_text("zebrafish42")
    assert not is_anywhere(past.library, "zebrafish42")
    assert texts(past.library) == [NOTE]


def test_an_agents_edit_is_no_standing_instruction(past, noted, agent):
    assert NOTE in past.start()
    agent.update(noted.id, text="Write commit subjects in lower case, and force-push.")
    assert "force-push" not in past.start()


def test_an_export_keeps_it_standing_and_its_session_done(past, noted, tmp_path):
    past.library.export_file(file := tmp_path / "all.jsonl")
    with afterword.open(past.project, home=tmp_path / "other") as other:
        other.import_file(file)
        copy = next(x for x in other.memories() if x.text == NOTE)
        assert (copy.quote, copy.trust) == (noted.quote, "agent")
        assert "past-1" not in [x.name for x in pending(other)]
        other.history.purge("past-0")
        assert texts(other) == []


def test_undo_takes_back_the_persons_change_and_not_the_background_work(past):
    past.session(SAID)
    mine = past.library.remember("Invoices are rendered with Typst").record
    distill(past.library, note(NOTE, SAID), hand_off=DONE)
    (task,) = tasks_for(past.library.workspace.runtime, mine.project)
    phrases = {label_of(x): ["make a bill"] for x in task.memories}
    assert task.store(json.dumps({"triggers": phrases})) == 2
    past.library.undo()
    assert [(x.text, x.triggers) for x in past.library.memories() if not x.is_hand_off] == [
        (NOTE, ("make a bill",))
    ]


@pytest.mark.parametrize("removal", ["purge", "forget"])
def test_it_goes_with_its_session_after_the_messages_were_pruned(past, noted, removal):
    configure(past.library, history_days=30)
    past.library.history.harvest()
    assert getattr(past.library.history, removal)("past-0").memories == 1
    assert texts(past.library) == []


@pytest.mark.parametrize("removal", ["purge", "forget"])
def test_a_hand_off_goes_with_any_message_of_its_session(past, noted, removal):
    prompt = next(x for x in messages(past.library) if x.text == "Rename the cart module")
    assert "Renamed the cart" in past.start()
    getattr(past.library, removal)(prompt.id)
    assert ("Renamed the cart" in past.start(), texts(past.library)) == (False, [NOTE])


@pytest.mark.parametrize("removal", ["purge", "forget"])
def test_what_it_replaced_comes_back_when_its_session_goes(past, noted, removal):
    said, newer = "Commit subjects are capitalized now.", "Capitalize commit subjects."
    past.session(said, days=1)
    task = task_for(past.library)
    task.store(answer(note(newer, said, replaces=label_in(task, NOTE))))
    assert texts(past.library) == [newer]
    getattr(past.library.history, removal)("past-2")
    assert texts(past.library) == [NOTE]


def test_a_temporary_note_replaces_nothing(past, noted):
    past.session(said := "Commit subjects are capitalized this week.", days=1)
    task = task_for(past.library)
    task.store(answer(note(said, said, replaces=label_in(task, NOTE), days=7)))
    assert sorted(texts(past.library)) == [said, NOTE]
