"""A memory's revision log, reverting, and point-in-time search."""

import pytest
from support.library import configure, import_rows, message, stored, texts

from afterword.errors import InvalidInput, NotFound, Refused
from afterword.records import now

OLD, NEW = "The queue runs on RabbitMQ.", "The queue runs on Kafka."


@pytest.fixture
def changed(library):
    """A memory that was reworded, and a moment before that."""
    memory = library.remember(OLD)
    then = now()
    library.update(memory.id, text=NEW, tags=["infra"])
    return memory, then


def test_the_log_shows_what_each_revision_changed(library, changed):
    first, second = library.truth.log(changed[0].id)
    assert (first.text, first.changes) == (OLD, ())
    differences = {x.field: (x.before, x.after) for x in second.changes}
    assert (differences["text"], differences["tags"]) == ((OLD, NEW), ("", "infra"))


def test_reverting_adds_a_revision(library, changed):
    memory, _ = changed
    record = library.truth.revert(memory.id, 1).record
    assert (record.text, record.title, record.tags) == (OLD, OLD, ())
    assert library.truth.revert(memory.id, 1).status == "unchanged"
    assert library.truth.revert(memory.id).record.text == NEW
    assert [x.action for x in library.truth.log(memory.id)][2:] == ["revert", "revert"]
    with pytest.raises(NotFound, match="afterword log"):
        library.truth.revert(memory.id, 9)


def test_an_agents_revert_of_a_confirmed_memory_is_a_proposal(library, agent, changed):
    proposal = agent.truth.revert(changed[0].id, 1)
    assert (proposal.status, stored(library, changed[0]).text) == ("pending", NEW)
    assert library.approve(proposal.id).text == OLD


def test_an_agent_never_sees_the_text_that_was_only_proposed(library, agent):
    proposal = library.suggest(OLD)
    then = now()
    library.update(proposal.id, text=NEW)
    library.approve(proposal.id)
    assert "RabbitMQ" not in repr(agent.truth.log(proposal.id))
    assert agent.recall("queue", as_of=then) == library.recall("queue", as_of=then) == []
    with pytest.raises(NotFound):
        agent.truth.revert(proposal.id, 1)


def test_the_past_is_searched_by_the_words_of_its_time(library, changed):
    _, then = changed
    library.remember("The RabbitMQ queue was shut down.")
    (hit,) = library.recall("rabbitmq", as_of=then)
    assert (hit.text, hit.marks) == (OLD, ("since changed",))
    assert library.recall("kafka", as_of=then) == library.recall("queue", as_of="2020-01-01") == []
    assert library.recall("queue", as_of=then, scope="personal") == []
    assert texts(library.recall("kafka", as_of="today")) == [NEW]


def test_what_is_forgotten_is_past_for_the_person_alone_and_purged_for_nobody(
    library, agent, changed
):
    memory, then = changed
    library.forget(memory.id)
    assert library.recall("queue", as_of=then)[0].marks == ("since forgotten",)
    assert agent.recall("queue", as_of=then) == []
    for attempt in (agent.truth.log, agent.truth.revert):
        with pytest.raises((NotFound, Refused), match="forgotten"):
            attempt(memory.id)
    library.purge(memory.id)
    assert library.recall("queue", as_of=then) == []
    with pytest.raises(NotFound, match="erased"):
        library.truth.log(memory.id)


def test_words_that_were_purged_as_another_memory_stay_hidden(library, changed):
    memory, then = changed
    library.purge(library.remember(OLD).id)
    assert "RabbitMQ" not in repr(
        [library.truth.log(memory.id), library.recall("queue", as_of=then)]
    )


def test_strict_hides_unreviewed_notes_of_the_past(library, agent):
    agent.remember(OLD)
    then = now()
    assert texts(agent.recall("queue", as_of=then)) == [OLD]
    configure(library, strict="true")
    assert agent.recall("queue", as_of=then) == []


def test_imported_records_go_by_their_own_dates(library):
    import_rows(
        library,
        {"id": "a", "text": OLD, "created": "2024-01-10"},
        {"id": "b", "text": NEW, "created": "2024-06-10", "supersedes": "a"},
        {"text": "The queue is frozen.", "created": "2024-01-10", "expires": "2024-02-01"},
        message("Is the queue down?", time="2024-05-01T10:00:00Z"),
    )
    assert set(texts(library.recall("queue", as_of="2024-01-10"))) == {OLD, "The queue is frozen."}
    assert texts(library.recall("queue", as_of="2024-03")) == [OLD]
    assert texts(library.recall("queue", as_of="2024-07-01")) == [NEW, "Is the queue down?"]


@pytest.mark.parametrize("options", [{"as_of": "soonish"}, {"as_of": "today", "deep": True}])
def test_an_unclear_request_for_the_past_is_refused(library, options):
    with pytest.raises(InvalidInput, match="as_of"):
        library.recall("queue", **options)


@pytest.mark.usefixtures("with_model")
def test_with_the_model_a_replaced_text_is_still_found(library, changed):
    library.remember("Invoices are printed on Mondays.")
    assert texts(library.recall("rabbitmq queue", as_of=changed[1])) == [OLD]
    assert texts(library.recall("which message broker", 1, as_of=now())) == [NEW]
