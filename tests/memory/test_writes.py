"""Remembering, updating, forgetting, and the limits on them."""

from datetime import timedelta

import pytest
from support.library import configure, import_rows, stored, texts

from afterword.errors import AmbiguousId, InvalidInput, NotFound, Refused, SecretRefused
from afterword.records import local_day, now


def test_a_write_records_who_made_it(library, agent):
    persons = library.remember("Staging uses port 8443").record
    agents = agent.remember("Fonts load from the CDN").record
    assert (persons.trust, persons.provenance.author) == ("confirmed", "person")
    assert (agents.trust, agents.provenance.session) == ("agent", "session-1")
    assert persons.provenance.device == agents.provenance.device != ""


def test_an_exact_duplicate_returns_the_existing_memory(library, agent):
    first = library.remember("Staging uses port 8443")
    for caller in (library, agent):
        again = caller.remember("  Staging uses\nport 8443 ")
        assert (again.status, again.id) == ("duplicate", first.id)
    assert len(library.show(first.id).revisions) == 1


def test_a_person_who_repeats_or_edits_a_note_confirms_it(library, agent):
    agent.remember("Staging uses port 8443")
    other = agent.remember("Fonts load from the CDN")
    assert library.remember("Staging uses port 8443").record.trust == "confirmed"
    assert library.update(other.id, tags=["web"]).record.trust == "confirmed"


def test_only_the_last_correction_is_recalled_and_show_leads_to_all(library):
    ids = [library.remember("Builds use Node 18").id]
    for version in (20, 22):
        ids.append(library.remember(f"Builds use Node {version}", supersedes=ids[-1]).id)
    assert texts(library.recall("Node")) == ["Builds use Node 22"]
    for each in ids:
        assert [memory.id for memory in library.show(each).lineage] == ids
    with pytest.raises(Refused, match=ids[1][:8]):
        library.update(ids[0], text="Builds use Node 19")


def test_a_contradiction_is_stored_and_ranks_first(library):
    first = library.remember("Squash merges are allowed")
    second = library.remember("Squash merges are not allowed")
    assert (second.status, [hit.id for hit in second.similar]) == ("stored", [first.id])
    assert [hit.id for hit in library.recall("squash merges")] == [second.id, first.id]


def test_an_old_memory_is_shown_with_its_date(library):
    then = now() - timedelta(days=200)
    import_rows(library, {"text": "CLI is at 1.4", "created": then.isoformat()})
    library.update(library.memories()[0].id, tags=["release"])
    assert local_day(then) in library.context("Which version is the CLI at? 1.4?").text
    assert library.recall("CLI")[0].date == local_day(then)


def test_a_forgotten_memory_takes_no_result_slot_and_can_be_restored(library):
    best = library.remember("Redis eviction is allkeys-lru")
    library.remember("Sessions live in Redis")
    library.forget(best.id)
    assert texts(library.recall("Redis eviction", limit=1)) == ["Sessions live in Redis"]
    assert [memory.id for memory in library.memories(retired=True)] == [best.id]
    assert library.restore(best.id).status == "restored"
    assert library.recall("Redis eviction", limit=1)[0].id == best.id


def test_an_expired_memory_is_not_recalled_until_restored(library):
    past = library.remember("The freeze is on", expires=now() - timedelta(seconds=1))
    library.remember("The freeze ends tonight", expires=now().astimezone().date() + timedelta(1))
    assert texts(library.recall("freeze")) == texts(library.memories())
    assert texts(library.memories()) == ["The freeze ends tonight"]
    assert library.restore(past.id).record.expires is None


def test_an_update_adds_a_revision_on_top_of_the_last(library):
    note = library.remember("Staging uses port 8443")
    assert library.update(note.id[:6], text="Staging uses nginx").record.title.endswith("nginx")
    assert library.update(note.id, text="Staging uses nginx").status == "unchanged"
    first, second = library.show(note.id).revisions
    assert second.parents == (first.id,)
    assert library.recall("8443") == []


def test_ids_must_name_one_record(library):
    import_rows(library, *({"id": "abcd0123" + x * 24, "text": f"note {x}"} for x in "12"))
    with pytest.raises(AmbiguousId, match="abcd01231, abcd01232"):
        library.forget("abcd0123")
    for unknown in ("ffff", "abc", "%", ""):
        with pytest.raises(NotFound):
            library.forget(unknown)


@pytest.mark.parametrize("field", ["text", "title", "tags", "ref"])
def test_a_secret_is_refused_and_pointed_to_the_vault(library, field):
    with pytest.raises(SecretRefused, match="vault") as refusal:
        library.remember(**{"text": "Note", field: "export DB_PASSWORD=made-up-value-91"})
    assert "made-up" not in str(refusal.value)
    assert library.memories() == []


@pytest.mark.parametrize(
    "fields",
    [{"text": " "}, {"text": 5}, {"kind": "wish"}, {"colour": "red"}, {"expires": "01/02/2026"}],
)
def test_bad_fields_are_refused(library, fields):
    with pytest.raises(InvalidInput):
        library.remember(**{"text": "Note", **fields})


def test_broken_unicode_is_stored_and_searchable(library):
    library.remember("Latin \udce9 and NUL \0 bytes")
    assert texts(library.recall("bytes \udce9")) == ["Latin \ufffd and NUL \ufffd bytes"]


def test_a_task_narrows_what_is_written_and_seen(library, agent, monkeypatch):
    library.remember("Deploys need a ticket")
    monkeypatch.setenv("AFTERWORD_TASK", "billing")
    narrow = agent.remember("Invoice deploys wait for finance approval on Fridays")
    assert len(agent.recall("deploys")) == 2
    monkeypatch.setenv("AFTERWORD_TASK", "search")
    assert texts(agent.recall("deploys")) == ["Deploys need a ticket"]
    with pytest.raises(NotFound):
        agent.forget(narrow.id)
    assert len(library.memories()) == 2


@pytest.mark.parametrize("for_project", [False, True])
@pytest.mark.parametrize("mode", ["read-only", "off"])
def test_modes_stop_writes_but_a_person_can_still_tidy(library, agent, mode, for_project):
    note = agent.remember("Staging uses port 8443")
    configure(library, mode=mode, for_project=for_project)
    for write in (lambda: library.remember("New"), lambda: agent.forget(note.id), agent.undo):
        with pytest.raises(Refused, match=mode):
            write()
    if mode == "off":
        assert agent.context("staging port").status == "off"
        with pytest.raises(Refused):
            agent.recall("staging")
    else:
        assert agent.context("staging port").status == "found"
    library.forget(note.id)
    assert stored(library, note).state == "forgotten"


def test_the_periods_without_memory_are_recorded(library):
    library.remember("Staging uses port 8443")
    for mode in ("off", "off", "on"):
        configure(library, mode=mode)
    connection = library.workspace.runtime.database._connect()
    assert connection.execute("SELECT value FROM switches ORDER BY n").get == ['"off"', '"on"']
