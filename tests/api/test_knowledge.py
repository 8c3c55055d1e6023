"""What a person is told that Afterword knows: only what recall would give."""

import pytest
from support.history import harvest, host_log

from afterword.api.knowledge import MAY_BE_OUTDATED, Category
from afterword.errors import InvalidInput
from afterword.recall.excerpts import reversals

RULE = "From now on, always use pnpm in this repository, never npm."


def texts(library, limit=3):
    groups = library.knowledge(limit).groups
    return {x.category: [item.hit.text for item in x.items] for x in groups}


def test_an_empty_library_knows_nothing_and_is_not_created(library):
    assert library.knowledge().groups == []
    assert not library.locations.library.exists()


def test_memories_are_grouped_by_kind_and_limited(library, agent):
    library.remember("Never push to main.", kind="rule")
    agent.remember("We chose Postgres for its row locks.", kind="decision")
    library.remember("Bumping the heap did not cure the crash.", kind="failure")
    library.remember("Migrate the invoices table.", kind="next")
    for text in ("Staging is on 8443.", "Logs go to Loki."):
        library.remember(text)

    assert texts(library, 1) == {
        Category.INSTRUCTIONS: ["Never push to main."],
        Category.DECISIONS: ["We chose Postgres for its row locks."],
        Category.FIXES: ["Bumping the heap did not cure the crash."],
        Category.PROGRESS: ["Migrate the invoices table."],
        Category.FACTS: ["Logs go to Loki."],
    }
    assert [x.category for x in library.knowledge(1).groups if x.has_more] == [Category.FACTS]
    with pytest.raises(InvalidInput):
        library.knowledge(0)


def test_a_decision_is_a_round_in_which_the_person_chose(past):
    chosen = "For the queue, let's use Valkey rather than Redis"
    reason = "I switched the queue to Valkey, because the licence of Redis forbids hosting it."
    past.session((chosen, reason))
    past.session(("Commit and open a PR", "Opened, since the linter and the suite both pass now."))
    known = texts(past.library)
    known.pop(Category.PROGRESS, None)
    assert [chosen in text for found in known.values() for text in found] == [True]


def test_a_reversed_instruction_is_left_out(past):
    later = "From now on, always use npm in this repository, never pnpm."
    past.session((RULE, "Understood."), days=9)
    past.session((later, "Understood."))
    assert texts(past.library)[Category.INSTRUCTIONS] == [later]


def test_an_instruction_that_is_only_suspected_of_a_reversal_is_marked(past, monkeypatch):
    past.session((RULE, "Understood."), days=9)
    past.session(("Why is the pnpm install slow?", "Because the pnpm store is on a network disk."))
    monkeypatch.setattr(reversals, "STEP_THRESHOLDS", (-99.0,))
    [item] = past.library.knowledge().groups[0].items
    assert (item.hit.text, item.hit.marks) == (RULE, (MAY_BE_OUTDATED,))


def test_an_instruction_from_history_has_its_evidence_until_it_is_rejected(library, home, project):
    host_log(home, project, [(RULE, "Understood.")])
    harvest(library)

    group = library.knowledge().groups[0]
    [item] = group.items
    assert (group.category, item.hit.text) == (Category.INSTRUCTIONS, RULE)
    assert RULE in [x.text for x in item.evidence]

    library.reject(item.hit.id)
    assert Category.INSTRUCTIONS not in texts(library)
