"""Forgetting, purging and pruning history."""

import json
import random
import shutil

import pytest
from support.history import (
    TURNS,
    ago,
    faults,
    flat,
    harvest,
    history,
    host_log,
    is_anywhere,
    log_bytes,
    messages,
    sql,
)
from support.library import configure
from support.logs import harness_log

import afterword
from afterword.errors import NotFound, Refused
from afterword.store.search_index import StoredVector

RULE = "From now on, never run quokka migrations against the production database without a backup."


def read_again(library, home):
    shutil.copytree(home / ".claude", home / "copy", dirs_exist_ok=True)
    return library.import_file(home / "copy").imported


def test_a_forgotten_message_stays_gone_when_its_log_is_read_again(library, project, home):
    host_log(home, project)
    harvest(library)
    hit = library.recall("quokka")[0]
    library.forget(hit.short_id)
    assert read_again(library, home) == 0
    assert hit.id not in [each.id for each in library.recall("quokka")]
    with pytest.raises(NotFound):
        library.forget("0123456789ab")
    library.restore(hit.id)
    assert history(library) == flat(TURNS)


@pytest.mark.parametrize("session", ["s1", None])
def test_forgetting_a_session_or_the_project_can_be_undone(library, project, home, session):
    library.remember("Staging uses port 8443")
    host_log(home, project, [(RULE, "Understood.")])
    host_log(home, project, session="s2")
    harvest(library)
    removal = library.history.forget(session)
    assert (removal.memories, removal.messages) == ((0, 2) if session else (1, 8))
    assert (len(history(library)), library.pending()) == (8 - removal.messages, [])
    assert read_again(library, home) == 0
    library.undo()
    assert [len(x) for x in (history(library), library.memories(), library.pending())] == [8, 1, 1]


def test_an_agent_cannot_remove_sessions(agent):
    for remove in (agent.history.forget, agent.history.purge):
        with pytest.raises(Refused):
            remove("s1")


@pytest.mark.parametrize("what", ["message", "memory", "session", "project"])
def test_purged_text_is_nowhere_and_does_not_come_back(library, project, home, what):
    configure(library, capture="raw")
    turns = [TURNS[0], (RULE, "Understood.")]
    host_log(home, project, turns)
    harvest(library)
    (candidate,), message = library.pending(), messages(library)[2]
    with library.workspace.write() as txn:
        index = txn.tables.messages.index
        index.add_vectors(
            "test", [StoredVector(doc, b"\x01" * 48) for doc in index.unembedded("test")]
        )
    if what in ("message", "memory"):
        library.purge(message.id if what == "message" else library.approve(candidate.id).id)
    else:
        library.history.purge("s1" if what == "session" else None)
    assert log_bytes(library) == 0
    assert not is_anywhere(library, "quokka")
    assert sql(library, "SELECT count(*) FROM message_vectors") == [(len(history(library)),)]
    host_log(home, project, [*turns, TURNS[2]])
    assert harvest(library).messages == (2 if what in ("message", "memory") else 0)
    assert read_again(library, home) == 0
    assert not is_anywhere(library, "quokka")
    assert faults(library) == []


@pytest.mark.parametrize("turns", [40, 510])
@pytest.mark.no_cover
def test_a_purge_in_bulk_leaves_no_scrap_in_any_page(library, project, home, turns):
    def words(ending, number):
        return " ".join(f"{number * 20 + each:05}{ending}" for each in range(20))

    # Each purged term sorts beside one that stays, so some of them begin a page of the index.
    for session, ending in (("purged", "quokkz"), ("kept", "quokk")):
        said = [(words(ending, 2 * n), words(ending, 2 * n + 1)) for n in range(turns)]
        host_log(home, project, said, session=session)
    harvest(library)
    sql(library, "INSERT INTO message_terms (message_terms) VALUES ('optimize')")
    assert library.history.purge("purged").messages == 2 * turns
    assert not is_anywhere(library, "quokkz")
    assert library.recall("00007quokk")
    assert faults(library) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_purge_leaves_no_stale_copy_of_a_row_that_was_moved(library, project, home, seed):
    length = random.Random(seed).randrange
    sessions = {
        name: [(word * length(1, 90), word * length(1, 200)) for _ in range(60)]
        for name, word in zip("abcd", ["wombat ", "quokka "] * 2, strict=True)
    }
    # Sessions that grow side by side make SQLite move rows between pages.
    for turns in range(6, 61, 6):
        for name, said in sessions.items():
            host_log(home, project, said[:turns], session=name)
        harvest(library)
    for name in "bd":
        library.history.purge(name)
    assert not is_anywhere(library, "quokka")


def test_a_purged_session_may_go_on(library, project, home):
    host_log(home, project, TURNS[:1])
    harvest(library)
    library.history.purge(messages(library)[0].id)
    host_log(home, project, TURNS[1:2], start=ago(minutes=-5))
    harvest(library)
    assert history(library) == flat(TURNS[1:2])


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.zstd"])
def test_purging_a_memory_erases_the_raw_evidence_that_contains_it(library, project, home, name):
    configure(library, capture="raw")
    text = 'The "quokka" key 在保险箱里'
    memory, folder = library.remember(text), home / ".dsh/sessions"
    call = json.dumps({"text": text})
    harness_log(folder / name, TURNS[:1], cwd=project, tool_output=call)
    harness_log(folder / f"b{name}", TURNS[:1], cwd=project, session="unrelated")
    harvest(library)
    library.purge(memory.id)
    harness_log(folder / name, TURNS[::2], cwd=project, tool_output=call)
    assert harvest(library).messages == 2
    assert [path.name for path in library.history.export_raw(home / "out")] == [f"00001-b{name}"]


def test_another_projects_message_loses_only_the_words_of_a_purged_personal_memory(
    library, home, tmp_path
):
    memory = library.remember("Always use pnpm for the quokka", personal=True)
    (folder := tmp_path / "other").mkdir()
    said = "Always use pnpm for the quokka. Also, we decided to drop the Kafka bridge."
    host_log(home, folder, [(said, "Understood.")])
    harvest(library)
    library.purge(memory.id)
    with afterword.open(folder) as other:
        assert history(other)[0] == "[redacted]. Also, we decided to drop the Kafka bridge."
    assert not is_anywhere(library, "quokka")
    assert faults(library) == []


def test_a_purged_personal_memory_leaves_every_projects_history(library, home):
    memory = library.remember("My quokka is called Bert", personal=True)
    host_log(home, home, [("My quokka is called Bert, you know.", "Fine.")])
    harvest(library)
    library.purge(memory.id)
    assert not is_anywhere(library, "quokka")


@pytest.mark.parametrize("for_project", [False, True])
def test_history_days_prunes_old_history_but_no_memory(library, project, home, for_project):
    host_log(home, project, [(RULE, "A wombat.")], session="old", start=ago(days=40))
    host_log(home, project, TURNS[:1], start=ago(days=2))
    host_log(home, home, TURNS[2:], session="elsewhere", start=ago(days=40))
    harvest(library)
    library.approve(library.pending()[0].id)
    configure(library, for_project=for_project, history_days=30)
    harvest(library)
    assert history(library) == flat(TURNS[:1])
    assert not is_anywhere(library, "wombat")
    assert (len(library.memories()), faults(library)) == (1, [])
    with afterword.open(home) as other:
        assert bool(history(other)) is for_project


@pytest.mark.parametrize("for_project", [False, True])
def test_lifting_history_days_reads_what_it_had_excluded(library, project, home, for_project):
    configure(library, for_project=for_project, history_days=30)
    host_log(home, project, start=ago(days=40))
    assert harvest(library).messages == 0
    configure(library, for_project=for_project, history_days=None)
    assert harvest(library).messages == 6
