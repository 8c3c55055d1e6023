"""Undo and purge."""

import pytest
from support.library import import_rows, message, stored, texts

import afterword
from afterword.errors import NotFound, Refused

WORD = "zzyzxquux"


def test_undo_walks_back_one_change_at_a_time(library):
    note = library.remember("First wording")
    library.update(note.id, text="Second wording")
    library.forget(note.id)
    for expected in (["Second wording"], ["First wording"], []):
        library.undo()
        assert texts(library.memories()) == expected
    with pytest.raises(NotFound):
        library.undo()


def test_undo_stays_in_its_project_and_spares_later_changes(library, tmp_path):
    old = library.remember("Builds use Node 18")
    new = library.remember("Builds use Node 20", supersedes=old.id)
    library.update(new.id, tags=["ci"])
    with afterword.open(tmp_path) as elsewhere, pytest.raises(NotFound):
        elsewhere.undo()
    with pytest.raises(Refused, match="changed since"):
        library.undo(old.id)


def test_an_agent_undoes_only_its_own_changes(library, agent):
    library.remember("Staging uses port 8443")
    agent.remember("Fonts load from the CDN")
    agent.undo()
    with pytest.raises(Refused, match="person"):
        agent.undo()
    assert texts(library.memories()) == ["Staging uses port 8443"]


def test_undo_after_forgetting_history_brings_back_the_message(library):
    import_rows(library, message("The kiln is hot"))
    library.remember("Staging uses port 8443")
    library.forget(library.recall("kiln")[0].id)
    assert texts(library.undo()) == texts(library.recall("kiln")) == ["The kiln is hot"]
    assert len(library.memories()) == 1


def plain_pages(library):
    """Every page, free ones included, as someone who has the key can read them."""
    connection = library.workspace.runtime.database._connect()
    return connection.serialize("main")


def test_purge_leaves_the_text_nowhere(library, agent):
    import_rows(library, *({"text": f"Filler note {n}"} for n in range(100)))
    text = f"The door code is kept by {WORD}"
    library.forget(library.remember(text).id)
    note = library.remember(text, tags=[WORD])
    library.update(note.id, text=f"{WORD} " * 2000)
    library.update(note.id, text=text)
    agent.place(agent.remember(f"{text} too").id, "update", [note.id])
    library.reject(agent.forget(note.id).id)
    child = library.remember("A detail", parent=note.id)
    import_rows(library, message(f"Ask {WORD}"))
    said = next(hit for hit in library.recall(WORD) if hit.trust == "history")
    assert WORD.encode() in plain_pages(library)

    for record in (note, said):
        assert library.purge(record.id).text == ""

    # Not the whole word: the index drops the letters that a term shares with the one before.
    assert WORD[2:].encode() not in plain_pages(library)
    path = library.workspace.runtime.locations.library
    assert path.with_name("library.db-wal").stat().st_size == 0
    assert stored(library, child).parent is None
    assert all(check.is_healthy for check in library.doctor())
    for attempt in (library.undo, lambda: library.restore(note.id)):
        with pytest.raises(Refused):
            attempt()


def test_purging_a_proposal_spares_the_memory_that_it_is_about(library, agent):
    fact = library.remember("Staging uses port 8443")
    proposal = agent.forget(fact.id)
    library.forget(fact.id)
    library.purge(proposal.id)
    assert library.restore(fact.id).record.text == "Staging uses port 8443"


def test_purge_beats_importing_any_earlier_version(library, tmp_path):
    note = library.remember("First wording")
    import_rows(library, message("The kiln is hot"))
    library.export_file(tmp_path / "before.jsonl")
    library.update(note.id, text="Second wording", personal=True)
    library.purge(note.id)
    library.purge(library.recall("kiln")[0].id)
    assert library.import_file(tmp_path / "before.jsonl").imported == 0
    rows = ({"text": "First wording"}, {"text": "Second wording"}, message("The kiln is hot"))
    assert import_rows(library, *rows).imported == 0
    assert library.recall("wording kiln") == []


def test_after_an_undo_the_library_still_sees_other_writers(library, project):
    library.remember("Staging uses port 8443")
    library.remember("Fonts load from the CDN")
    library.undo()
    with afterword.open(project) as other:
        other.remember("Lint with ruff")
    assert len(library.memories()) == 2
    assert library.remember("Deploy on Mondays").status == "stored"


@pytest.mark.parametrize("personal", [True, False])
def test_a_change_of_scope_is_undone(library, personal):
    memory = library.remember("Answers should be short", personal=personal)
    library.update(memory.id, personal=not personal)
    library.undo()
    assert library.show(memory.id).record.project == memory.record.project
