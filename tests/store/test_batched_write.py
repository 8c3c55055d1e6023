"""Long writes, which let other writers in between their transactions and can be resumed."""

import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from support.devices import code_of, device, state_of, sync_until_quiet
from support.history import ago, faults, harvest, history, is_anywhere, sql
from support.library import configure, import_rows, message, texts

import afterword
from afterword.errors import Refused
from afterword.locations import Locations
from afterword.memory import purge_text
from afterword.runtime import resources
from afterword.store import batched_write, snapshots
from afterword.store.database import Database

NOTES = [f"The quokka of pen {name} eats at noon" for name in "ABCDE"]
SAID = [f"Where is the wombat of burrow {name} kept?" for name in "ABCDE"]


@pytest.fixture(autouse=True)
def filled(library):
    said = (message(x, time=ago(days=40 + n).isoformat()) for n, x in enumerate(SAID))
    import_rows(library, *({"text": x} for x in NOTES), *said)


@pytest.fixture
def between(monkeypatch):
    """Commit after every two records. Returns a list of what to do in each pause, in order."""
    actions = []
    monkeypatch.setattr(batched_write, "BATCH_SIZE", 2)
    monkeypatch.setattr(batched_write, "HOLD_SECONDS", 0)
    monkeypatch.setattr(batched_write, "yield_lock", lambda: actions and actions.pop(0)())
    return actions


@pytest.fixture
def other(project):
    """Another session in the same project, which does not wait for the lock."""
    with afterword.open(project) as opened, opened.workspace.runtime.database.busy_timeout(0):
        yield opened


def interrupt():
    raise KeyboardInterrupt


def skip():
    pass


def test_a_projects_forgetting_lets_others_write_and_is_undone_as_one(library, between, other):
    between.append(lambda: other.remember("I prefer tabs", personal=True))
    removal = library.history.forget(None)
    assert (removal.memories, removal.messages, between) == (5, 5, [])
    assert (texts(library.memories()), history(library)) == (["I prefer tabs"], [])
    assert len(library.undo()) == 10
    assert (len(library.memories()), sorted(history(library))) == (6, SAID)


def test_an_undo_that_is_interrupted_anywhere_is_finished_by_the_next(library, between):
    for pauses in range(100):
        library.history.forget(None)
        between += [skip] * pauses + [interrupt]
        try:
            library.undo()
        except KeyboardInterrupt:
            library.undo()
        assert (texts(library.memories()), sorted(history(library))) == (NOTES, SAID)
        if between:
            break
    assert (pauses > 6, faults(library)) == (True, [])


def test_an_undo_revives_nothing_that_was_purged_or_changed_meanwhile(library, between, other):
    *_, edited, purged = library.memories()
    library.history.forget(None)

    def once_it_has_begun():
        if not other.memories():
            return between.append(once_it_has_begun)
        other.purge(purged.id)
        other.restore(edited.id)
        return other.update(edited.id, text="It eats at dusk")

    between.append(once_it_has_begun)
    library.undo()
    assert texts(library.memories()) == [*NOTES[:3], "It eats at dusk"]
    assert (is_anywhere(library, "pen E"), faults(library)) == (False, [])


def test_a_long_undo_is_refused_whole(library, between):
    first, *_, last = library.memories()
    library.history.forget(None)
    library.restore(last.id)
    with pytest.raises(Refused, match="has changed since"):
        library.undo(first.id)
    assert (texts(library.memories()), history(library)) == ([last.text], [])


def test_a_projects_purge_takes_what_is_written_meanwhile(library, between, other):
    between.append(lambda: other.remember("A second quokka has arrived"))
    removal = library.history.purge(None)
    assert (removal.memories, removal.messages) == (6, 5)
    assert [is_anywhere(library, x) for x in ("quokka", "wombat")] == [False, False]
    assert faults(library) == []


@pytest.mark.parametrize("pauses", [0, 3])
def test_an_interrupted_deletion_is_finished_by_the_projects_name(library, between, home, pauses):
    library.projects.rename("marsupials")
    between += [skip] * pauses + [interrupt]
    with pytest.raises(KeyboardInterrupt):
        library.projects.delete()
    assert faults(library) == []
    with afterword.open(home) as elsewhere:
        elsewhere.projects.select("marsupials").delete(named="marsupials")
    assert not any(is_anywhere(library, x) for x in ("quokka", "wombat", "marsupials"))
    assert faults(library) == []


def test_devices_converge_although_each_long_write_is_interrupted(between, tmp_path):
    with device(tmp_path, "laptop") as laptop, device(tmp_path, "desk") as desk:
        import_rows(laptop, *({"text": x} for x in NOTES), *map(message, SAID))
        laptop.sync.init(str(tmp_path / "remote"), history=True)
        desk.sync.init(str(tmp_path / "remote"), code=lambda: code_of(laptop), history=True)

        def interrupted(write, pauses):
            between[:] = [skip] * pauses + [interrupt]
            with pytest.raises(KeyboardInterrupt):
                write()
            sync_until_quiet(laptop, desk)

        def finished(write):
            write()
            sync_until_quiet(laptop, desk)
            assert state_of(laptop) == state_of(desk)
            assert faults(laptop) == faults(desk) == []

        finished(lambda: laptop.history.forget(None))
        interrupted(laptop.undo, pauses=6)
        assert 0 < len(desk.memories()) < len(NOTES)
        finished(laptop.undo)
        assert (texts(desk.memories()), sorted(history(desk))) == (NOTES, SAID)
        interrupted(laptop.projects.delete, pauses=1)
        finished(laptop.projects.delete)
        assert not any(is_anywhere(x, y) for x in (laptop, desk) for y in ("quokka", "wombat"))


def test_pruning_much_history_lets_others_write(library, between, other, monkeypatch):
    monkeypatch.setattr("afterword.history.retention._MAX_PRUNED_SINGLY", 0)
    configure(library, history_days=30)
    between.append(lambda: other.remember("I prefer tabs"))
    harvest(library)
    assert (history(library), between, len(library.memories())) == ([], [], 6)
    assert faults(library) == []


def test_a_tool_outwaits_a_rewrite_of_the_file(monkeypatch, request):
    monkeypatch.setattr(resources, "_HOST_LOCK_WAIT_SECONDS", 0)
    chat, has_lock, is_waiting = request.getfixturevalue("chat"), *(threading.Event() for _ in "ab")

    def rewrite():
        with closing(Database(Locations.find())) as database, database.write():
            has_lock.set()
            is_waiting.wait(30)

    holder = threading.Thread(target=rewrite)
    holder.start()
    assert has_lock.wait(30)
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: is_waiting.set())
    monkeypatch.setattr("afterword.store.cipher.time", clock)
    answer = chat.tool("memory_remember", text="The gateway listens on port 8443")
    is_waiting.set()
    holder.join()
    assert answer.startswith("Stored")


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_purge_of_text_takes_what_is_written_after_its_scan(
    library, other, monkeypatch, tmp_path, is_restored
):
    scan_ahead = purge_text.scan_ahead
    library.backups.write(tmp_path / "backup.db")
    library.remember("The pen has no code")

    def scan_and_write(*arguments):
        prescan = scan_ahead(*arguments)
        if is_restored:
            # The next revision then has the row number of one that was scanned.
            other.backups.restore(tmp_path / "backup.db", str)
        other.remember("The pen opens with bandicoot")
        import_rows(other, message("Is it still bandicoot?"))
        sql(other, "UPDATE messages SET metadata = json_object('branch', 'bandicoot')")
        return prescan

    monkeypatch.setattr(purge_text, "scan_ahead", scan_and_write)
    assert len(library.purge_text("bandicoot").erased) >= 7
    assert not is_anywhere(library, "bandicoot")


def test_a_restore_keeps_what_is_written_after_its_first_copy(
    library, other, monkeypatch, tmp_path
):
    library.backups.write(tmp_path / "backup.db")
    write_copy = snapshots.write_copy

    def copy_and_write(source, *rest):
        write_copy(source, *rest)
        if source == library.locations.library:
            monkeypatch.setattr(snapshots, "write_copy", write_copy)
            other.remember("I prefer tabs")

    monkeypatch.setattr(snapshots, "write_copy", copy_and_write)
    kept = library.backups.restore(tmp_path / "backup.db", str).kept
    assert texts(library.memories()) == NOTES
    library.backups.restore(kept, str)
    assert texts(library.memories()) == [*NOTES, "I prefer tabs"]
