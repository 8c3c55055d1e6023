"""A restore does not bring back what was purged since the backup."""

import pytest
from support.cli import run, run_json
from support.devices import code_of, device, state_of, sync_until_quiet
from support.history import (
    TURNS,
    ago,
    faults,
    flat,
    harvest,
    history,
    host_log,
    is_anywhere,
    messages,
    sql,
)
from support.library import configure, import_rows, message, stored, texts

import afterword
from afterword.errors import LibraryError
from afterword.memory import purge_replay
from afterword.store.purge.collect_for_restore import ErasedCounts

FACT = "Staging listens on port 8443."
SECRET = "The quokka contract ends in March."
RULE = "From now on, never run quokka migrations against the production database without a backup."
PURGES = {
    "message": lambda library: library.purge(messages(library)[2].id),
    "memory": lambda library: library.purge(library.approve(library.pending()[0].id).id),
    "session": lambda library: library.history.purge("s1"),
    "project": lambda library: library.history.purge(None),
    "deletion": lambda library: library.projects.delete(),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "memory.backup"


@pytest.fixture
def pair(tmp_path):
    with device(tmp_path, "laptop") as laptop, device(tmp_path, "desk") as desk:
        laptop.remember(FACT)
        laptop.sync.init(str(tmp_path / "remote"), history=True)
        desk.sync.init(str(tmp_path / "remote"), code=code_of(laptop), history=True)
        yield laptop, desk


def restore(library, file):
    return library.backups.restore(file, lambda: pytest.fail("This machine's key opens it."))


@pytest.mark.parametrize("is_in_backup", [True, False])
@pytest.mark.parametrize("what", PURGES)
def test_purged_text_is_nowhere_and_is_not_harvested_again(
    library, project, home, file, what, is_in_backup
):
    configure(library, capture="raw")
    library.remember(FACT, personal=True)
    library.backups.write(file)
    host_log(home, project, [TURNS[0], (RULE, "Understood.")])
    harvest(library)
    if is_in_backup:
        library.backups.write(file)
    PURGES[what](library)
    left = history(library)
    erased = restore(library, file).purged
    assert erased == ErasedCounts(0, 4 - len(left) if is_in_backup else 0)
    assert not is_anywhere(library, "quokka")
    harvest(library)
    assert not is_anywhere(library, "quokka")
    assert history(library) == left
    assert faults(library) == []


@pytest.mark.parametrize("what", ["project", "deletion"])
def test_the_unread_logs_of_a_later_project_stay_out_only_until_its_purge(
    library, home, file, tmp_path, what
):
    library.remember(FACT)
    library.backups.write(file)
    (folder := tmp_path / "later").mkdir()
    host_log(home, folder, [(RULE, "Understood.")])
    with afterword.open(folder) as later:
        later.remember(SECRET)
        PURGES[what](later)
        host_log(home, folder, TURNS[:1], session="s2", start=ago(seconds=0))
        restore(library, file)
        harvest(later)
        assert history(later) == flat(TURNS[:1])
    assert not is_anywhere(library, "quokka")
    assert faults(library) == []


@pytest.mark.parametrize("mode", ["off", "on"])
def test_a_later_project_keeps_its_settings_and_the_time_that_it_was_off(
    library, file, tmp_path, mode
):
    library.remember(FACT)
    library.backups.write(file)
    (folder := tmp_path / "later").mkdir()
    with afterword.open(folder) as later:
        configure(later, for_project=True, mode="off")
        configure(later, for_project=True, mode=mode)
        restore(library, file)
        assert later.workspace.settings().mode == mode
        with later.workspace.read_unchecked() as txn:
            assert "off" in txn.tables.capture_timelines.of(txn.view.project).modes
    assert faults(library) == []


def test_every_text_of_a_purged_memory_stays_blocked_and_the_answer_says_so(
    library, file, monkeypatch
):
    monkeypatch.chdir(library.workspace.cwd)
    parent = library.remember(SECRET)
    child = library.remember(FACT, parent=parent.id)
    library.backups.write(file)
    library.update(parent.id, text="The quokka contract ends in April.")
    library.purge(parent.id)
    answer = run("backup", "--restore", file).out
    assert "left out: 1 memory and 0 messages" in " ".join(answer.split())
    assert stored(library, child).parent is None
    rows = ({"text": SECRET}, {"text": "The quokka contract ends in April."})
    assert import_rows(library, *rows).imported == 0
    assert texts(library.memories()) == [FACT]
    assert run_json("backup", "--restore", file)["purged"] == {"memories": 1, "messages": 0}
    assert not is_anywhere(library, "quokka")


def test_a_purged_merge_gives_its_other_originals_back(library, file):
    originals = [library.remember(text).id for text in (SECRET, FACT)]
    library.tidy.merge(originals, f"{SECRET} {FACT}")
    library.backups.write(file)
    library.purge(originals[0])
    assert restore(library, file).purged == ErasedCounts(2, 0)
    assert texts(library.memories()) == [FACT]


def test_pruned_history_stays_out(library, file):
    import_rows(library, message(SECRET))
    library.backups.write(file)
    configure(library, history_days=1)
    harvest(library)
    assert history(library) == []
    assert restore(library, file).purged == ErasedCounts(0, 1)
    assert (history(library), faults(library)) == ([], [])


def test_a_removed_vault_value_stays_removed(library, file):
    library.vault.set("gone", "plum-orchard")
    library.vault.set("kept", "pear-orchard")
    token = library.vault.entry("gone").token
    library.backups.write(file)
    library.vault.set("gone", "fig-orchard")
    library.vault.remove("gone")
    restore(library, file)
    assert library.vault.refs() == ["kept"]
    assert (is_anywhere(library, token), faults(library)) == (False, [])


def test_going_back_and_forth_spares_what_a_deleted_project_was_given_later(library, file):
    library.remember(SECRET)
    library.backups.write(file)
    library.projects.delete()
    library.remember(FACT)
    name = library.status().project
    kept = restore(library, file).kept
    assert library.memories() == [] and not is_anywhere(library, f'"name": "{name}"')
    assert restore(library, kept).purged == ErasedCounts(0, 0)
    assert (texts(library.memories()), library.status().project) == ([FACT], name)
    assert faults(library) == []


def test_a_restore_that_fails_while_purging_leaves_the_library_as_it_was(
    library, file, monkeypatch
):
    def fail(*_):
        raise OSError("No space left on device")

    secret = library.remember(SECRET)
    library.backups.write(file)
    library.purge(secret.id)
    library.remember(FACT)
    monkeypatch.setattr(purge_replay, "replay", fail)
    with pytest.raises(LibraryError):
        restore(library, file)
    assert texts(library.memories()) == [FACT]
    assert not list(library.workspace.runtime.locations.snapshots.glob(".*.part*"))


@pytest.mark.parametrize("table", ["session_notes", "tombstones"])
def test_a_damaged_library_gives_its_purges(library, file, monkeypatch, table):
    monkeypatch.chdir(library.workspace.cwd)
    secret = library.remember(SECRET)
    library.backups.write(file)
    library.purge(secret.id)
    ((page,),) = sql(library, "SELECT rootpage FROM sqlite_schema WHERE name = ?", table)
    library.close()
    with library.workspace.runtime.locations.library.open("r+b") as damaged:
        damaged.seek((page - 1) * 4096 + 200)
        damaged.write(b"\xff" * 64)
    assert "Purged since, and so left out" in run("backup", "--restore", file).out
    assert not is_anywhere(library, "quokka")
    assert faults(library) == []


@pytest.mark.parametrize("was_sent", [True, False])
@pytest.mark.parametrize("is_in_backup", [True, False])
@pytest.mark.parametrize("what", ["records", "deletion"])
def test_devices_agree_on_the_purge_afterwards(pair, file, what, is_in_backup, was_sent):
    laptop, desk = pair
    laptop.backups.write(file)
    secret = laptop.remember(SECRET)
    import_rows(laptop, message("We ate quokka-shaped biscuits."))
    sync_until_quiet(laptop, desk)
    if is_in_backup:
        laptop.backups.write(file)
    if what == "deletion":
        laptop.projects.delete()
    else:
        laptop.purge(secret.id)
        laptop.purge(messages(laptop)[0].id)
    if was_sent:
        sync_until_quiet(laptop, desk)
    restore(laptop, file)
    laptop.sync.run()
    assert not is_anywhere(laptop, "quokka")
    sync_until_quiet(laptop, desk)
    assert state_of(laptop) == state_of(desk)
    for each in pair:
        assert texts(each.memories()) == ([] if what == "deletion" else [FACT])
        assert not is_anywhere(each, "quokka")
        assert faults(each) == []


def test_a_tombstone_in_a_project_that_was_never_sent_can_be_synced(pair, file, tmp_path):
    laptop, desk = pair
    laptop.backups.write(file)
    (folder := tmp_path / "later").mkdir()
    with afterword.open(folder, home=tmp_path / "laptop" / "home") as later:
        later.purge(later.remember(SECRET).id)
    restore(laptop, file)
    sync_until_quiet(laptop, desk)
    assert state_of(laptop) == state_of(desk)


def test_another_devices_backup_loses_only_the_records_that_were_purged_here(pair, file):
    laptop, desk = pair
    secret = laptop.remember(SECRET)
    sync_until_quiet(laptop, desk)
    desk.remember("Deploys need a ticket.")
    desk.backups.write(file)
    laptop.purge(secret.id)
    assert laptop.backups.restore(file, lambda: code_of(desk)).purged == ErasedCounts(1, 0)
    assert texts(laptop.memories()) == [FACT, "Deploys need a ticket."]
    assert not is_anywhere(laptop, "quokka")
