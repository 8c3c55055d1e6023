"""A tried prompt says why each near memory is left out."""

import pytest
from support.history import harvest, host_log
from support.library import configure, import_rows

import afterword
from afterword.api.trial import THRESHOLD_SCORE, Reason

PORT, ASKS = "The staging server listens on port 8443.", "Which port does the staging server use?"


def reasons(library, prompt=ASKS):
    return {x.hit.text: x.reason for x in library.explore.try_prompt(prompt).left_out}


def replaced(library):
    library.remember("It has moved to the gateway.", supersedes=library.remember(PORT).id)


def of_another_task(library):
    configure(library, for_project=True, task="one")
    library.remember(PORT)
    configure(library, for_project=True, task="two")


def overridden(library):
    library.remember("Here it is 9000.", supersedes=library.remember(PORT, personal=True).id)


@pytest.mark.parametrize(
    ("prepare", "reason"),
    [
        (lambda x: x.suggest(PORT), Reason.WAITING),
        (lambda x: import_rows(x, {"text": PORT, "expires": "2020-01-01"}), Reason.EXPIRED),
        (lambda x: x.forget(x.remember(PORT).id), Reason.FORGOTTEN),
        (replaced, Reason.REPLACED),
        (of_another_task, Reason.OTHER_TASK),
        (overridden, Reason.OVERRIDDEN),
    ],
)
def test_each_state_is_named(library, prepare, reason):
    library.remember("Invoices are rounded half up.")
    prepare(library)
    assert reasons(library) == {PORT: reason}
    assert reasons(library, "Explain how quicksort partitions an array") == {}


def test_a_match_past_the_limit_is_over_the_budget(library):
    import_rows(library, {"text": PORT}, {"text": "The staging server has a spare port, 9443."})
    configure(library, recall_limit=1)
    assert [*reasons(library).values()] == [Reason.OVER_BUDGET]


def test_a_note_waits_under_strict(library, agent):
    agent.remember(PORT)
    assert reasons(library) == {}
    configure(library, strict=True)
    assert reasons(library) == {PORT: Reason.WAITING}


def test_another_projects_memory_is_named_only_while_it_is_live(library, tmp_path):
    (tmp_path / "shop").mkdir()
    with afterword.open(tmp_path / "shop") as other:
        port = other.remember(PORT).id
        [missed] = library.explore.try_prompt(ASKS).left_out
        assert (missed.reason, missed.project_name) == (Reason.OTHER_PROJECT, "shop")
        other.forget(port)
    assert reasons(library) == {}


def test_a_weak_match_has_a_score_below_the_threshold(library):
    import_rows(library, *({"text": f"Switch {n} has a spare port"} for n in range(30)))
    trial = library.explore.try_prompt("Rewrite the billing report, and mail it to the port office")
    missed, _, _ = trial.left_out
    assert (trial.context.hits, missed.reason) == ((), Reason.BELOW_THRESHOLD)
    assert 0 <= missed.score < THRESHOLD_SCORE


def test_a_memory_that_shares_no_word_is_still_offered(library, with_model):
    backups = library.remember("Nightly backups go to the glacier bucket.").record
    prompt = "I deleted a customer row by accident, help"
    assert reasons(library, prompt) == {backups.text: Reason.BELOW_THRESHOLD}
    library.update(backups.id, triggers=[prompt])
    assert [hit.id for hit in library.context(prompt).hits] == [backups.id]


def test_small_talk_does_not_crowd_out_the_rest(library, home, project):
    said = "Look at the quokka limiter in the gateway"
    host_log(home, project, [(said, "Done."), *[("ok quokka", "Done.")] * 6])
    harvest(library)
    assert reasons(library, "quokka") == {said: Reason.HISTORY}


def test_a_private_prompt_is_offered_as_no_trigger(library):
    library.remember(PORT)
    assert library.explore.try_prompt(ASKS).trigger == ASKS
    assert library.explore.try_prompt(f"#private {ASKS}").trigger == ""
    assert library.explore.try_prompt(f"{ASKS} <private>zebra</private>").trigger == ASKS
