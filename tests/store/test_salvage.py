"""Damaged pages are detected, and `doctor --fix` salvages what can be read."""

import os
import random
import shutil
from pathlib import Path

import pytest
from support import damage
from support.cli import run, run_json
from support.damage import PAGE, PURGED, Original, change_bytes, pages_of, wipe
from support.devices import code_of, device, state_of, sync_until_quiet
from support.history import faults, harvest, history, is_anywhere, sql
from support.hooks import HookedHost
from support.library import configure, texts

import afterword
from afterword.errors import LibraryDamaged
from afterword.maintenance import daily_snapshot
from afterword.store.salvage import page_scan

FACT, TYPED = "Staging uses port 8443", "The wombat deploys on Fridays"


@pytest.fixture(scope="module")
def originals():
    return {}


@pytest.fixture
def original(originals, tmp_path_factory, home):
    """Made once, under the first test's home folder."""
    if not originals:
        root = tmp_path_factory.mktemp("original")
        (root / "project").mkdir()
        library = afterword.open(root / "project", home=root / "home")
        damage.fill(library, home, random.Random(1), 12)
        originals["one"] = Original.of(library)
    return originals["one"]


@pytest.fixture
def damaged(original, tmp_path):
    """Gives a copy of the original in which one page of a table or index is zeroed."""
    opened = []

    def make(name, kind, *, snapshot=False, at=0):
        opened.append(library := original.copy(tmp_path / "copy", snapshot=snapshot))
        page = pages_of(library, name, kind)[at]
        library.close()
        wipe(file_of(library), page)
        return library

    yield make
    for each in opened:
        each.close()


def file_of(library):
    return library.workspace.runtime.locations.library


def spoil(library, name, at=0):
    page = pages_of(library, name, "leaf")[at]
    sql(library, "PRAGMA wal_checkpoint(truncate)")
    library.close()
    wipe(file_of(library), page)


def salvaged(library):
    assert library.status().state == "corrupt"
    report = library.salvage()
    assert faults(library) == []
    assert not is_anywhere(library, PURGED)
    return report


@pytest.mark.parametrize(
    ("name", "kind", "at"),
    [
        ("messages", "internal", 0),
        ("ledger", "leaf", 0),
        ("log", "leaf", -1),
        ("projects", "leaf", 0),
        ("sessions", "leaf", 0),
        ("sqlite_schema", "leaf", 0),
    ],
)
def test_a_page_with_only_redundant_data_loses_no_record(original, damaged, name, kind, at):
    library = damaged(name, kind, at=at)
    assert salvaged(library).lost == ()
    assert original.lost_in(library) == set()


@pytest.mark.parametrize(("name", "kind"), [("bodies", "leaf"), ("messages", "overflow")])
def test_what_is_lost_is_named_and_a_snapshot_fills_it(original, damaged, name, kind):
    library = damaged(name, kind)
    named = {each for loss in salvaged(library).lost for each in loss.ids}
    lost = {record for _, record in original.lost_in(library)}
    assert lost and lost <= named
    library.close()
    library = damaged(name, kind, snapshot=True)
    assert "daily-" in salvaged(library).snapshot
    assert original.lost_in(library) == set()


def test_a_snapshot_revives_no_purged_message(original, damaged):
    library = damaged("messages", "leaf", snapshot=True)
    salvaged(library)
    assert original.lost_in(library) == set()


@pytest.mark.parametrize("table", ["bodies", "messages"])
@pytest.mark.parametrize("copy", ["snapshot", "backup"])
def test_a_redacted_record_is_filled_only_from_a_redacted_copy(
    library, past, tmp_path, table, copy
):
    library.remember(FACT)
    past.session(("Which port does staging use?", FACT))
    if copy == "backup":
        library.backups.write(tmp_path / "backup")
    else:
        daily_snapshot.take_daily(library.workspace.runtime)
    library.vault.set("port", "port 8443")
    before = texts(library.memories()), history(library)
    spoil(library, table)
    assert salvaged(library).snapshot
    assert not is_anywhere(library, "port 8443")
    assert (before == (texts(library.memories()), history(library))) == (copy == "snapshot")


def test_another_device_joins_a_library_that_lost_its_whole_revision_log(tmp_path):
    with device(tmp_path, "a") as ours, device(tmp_path, "b") as theirs:
        ours.remember(FACT)
        roots = sql(ours, "SELECT rootpage FROM sqlite_schema WHERE tbl_name = 'log'")
        ours.close()
        for (page,) in roots:
            wipe(file_of(ours), page)
        salvaged(ours)
        for each in (ours, theirs):
            each.sync.init(str(tmp_path / "remote"), code=code_of(ours))
        assert state_of(ours) == state_of(theirs)
        assert texts(ours.memories()) == texts(theirs.memories()) == [FACT]


@pytest.mark.parametrize(("spoilt", "left"), [(b"wombat", [FACT]), (b"evidence", [FACT, TYPED])])
def test_changed_bytes_cost_only_the_text_that_they_lie_in(library, spoilt, left):
    library.remember(FACT)
    typed = library.remember(TYPED, pinned=True)
    (page,) = pages_of(library, "bodies", "leaf")
    content = library.workspace.runtime.database._connect().serialize("main")[(page - 1) * PAGE :]
    # Cells fill a page from its end, so the first text there is the later memory's.
    at = content.index(spoilt, content.index(b'"text"'))
    library.close()
    change_bytes(file_of(library), (page - 1) * PAGE + at, random.Random(1))
    assert [x.ids for x in salvaged(library).lost] == [(typed.id,)]
    assert [(x.text, x.pinned) for x in library.memories()] == [(x, x == TYPED) for x in left]


def test_half_a_file_is_filled_from_the_snapshot(original, tmp_path):
    with original.copy(tmp_path / "copy", snapshot=True) as library:
        os.truncate(file_of(library), file_of(library).stat().st_size // 2 + 1)
        assert salvaged(library).snapshot
        assert sum("early" in x.tags for x in library.memories()) == 12


def test_recall_goes_on_without_the_index_state(library):
    library.remember(FACT)
    spoil(library, "index_state")
    assert texts(library.memories()) == [FACT]
    assert texts(library.recall("staging port")) == [FACT]
    assert salvaged(library).lost == ()


def test_a_lost_setting_leaves_capture_off(damaged):
    library = damaged("switches", "leaf")
    assert [x.ids for x in salvaged(library).lost] == [("project",)]
    assert not library.workspace.settings().captures


def test_lost_keys_are_replaced_and_named(damaged):
    library = damaged("keys", "leaf")
    assert ("late", "early") in [x.ids for x in salvaged(library).lost]
    library.close()
    assert salvaged(damaged("keys", "leaf", snapshot=True)).lost == ()


def test_a_harvest_brings_lost_messages_back(library, past):
    past.session(*((f"Question {n} " * 40, f"Answer {n} " * 40) for n in range(20)))
    said = history(library)
    spoil(library, "messages", at=1)
    (loss,) = salvaged(library).lost
    assert len(history(library)) == len(said) - loss.count
    harvest(library)
    assert (sorted(history(library)), faults(library)) == (sorted(said), [])


def test_from_damage_to_a_valid_library_as_a_user_meets_it(
    library, project, home, chat, tmp_path, monkeypatch
):
    monkeypatch.chdir(project)
    fact = library.remember(FACT)
    assert FACT in chat.tool("memory_recall", query="staging")
    spoil(library, "outbox")
    commands = (["status"], ["remember", TYPED], ["backup", tmp_path / "backup"])
    for result in (run(*command) for command in commands):
        assert (result.code, "doctor --fix" in " ".join(result.err.split())) == (1, True), result
    host = HookedHost("claude-code", home, project)
    answer = host.ask("Which port does staging use?")
    assert FACT in answer and answer.count("doctor --fix") == 1
    assert "Save: queued" in host.ask(f"remember: {TYPED}")
    assert "doctor --fix" in chat.tool("memory_remember", text="Lint with ruff")
    report = run_json("doctor", "--fix")
    assert report["ok"] and sorted(texts(library.memories())) == [FACT, TYPED]
    chat.tool("memory_remember", text="Lint with ruff")
    assert len(library.memories()) == 3 and faults(library) == []
    copies = run_json("purge", fact.id, "--yes")["copies"]
    assert [(x["place"], x["kind"]) for x in copies] == [(report["salvaged"]["kept"], "damaged")]


def test_a_rotation_reaches_the_kept_file(damaged):
    library = damaged("sqlite_schema", "internal")
    kept, database = Path(salvaged(library).kept), library.workspace.runtime.database
    old = database.working_key()
    library.key_manager.rotate(lambda _: None)
    assert page_scan.scan(kept, database.working_key, None).damaged == [1]
    assert len(page_scan.scan(kept, lambda: old, None).damaged) == kept.stat().st_size // PAGE


@pytest.mark.parametrize("fault", ["first page", "gone"])
def test_a_restore_over_a_lost_library_revives_nothing(library, tmp_path, fault):
    secret = library.remember(PURGED)
    library.backups.write(tmp_path / "backup")
    library.purge(secret.id)
    configure(library, for_project=True, capture="off")
    library.close()
    file_of(library).unlink() if fault == "gone" else wipe(file_of(library), 1)
    library.backups.restore(tmp_path / "backup", str)
    assert not is_anywhere(library, PURGED) and faults(library) == []
    assert fault == "gone" or not library.workspace.settings().captures


def test_a_library_of_the_first_format_is_salvaged(library, monkeypatch):
    fixture = Path(__file__).parents[1] / "fixtures" / "format-1"
    file_of(library).parent.mkdir(parents=True)
    shutil.copyfile(fixture / "library.db", file_of(library))
    assert run("key", "import", stdin=(fixture / "recovery-code.txt").read_bytes()).code == 0
    wipe(file_of(library), 1)
    monkeypatch.setenv("AFTERWORD_PROJECT", "shop")
    assert salvaged(library).lost == ()
    assert (len(library.memories()), library.vault.get("db")) == (8, "a made-up password")


def test_an_intact_file_that_is_copied_back_takes_writes(library):
    library.remember(FACT)
    library.close()
    sound = file_of(library).read_bytes()
    spoil(library, "outbox")
    assert library.status().state == "corrupt"
    with pytest.raises(LibraryDamaged):
        daily_snapshot.take_daily(library.workspace.runtime)
    library.close()
    file_of(library).write_bytes(sound)
    assert library.remember(TYPED).status == "stored"


def test_status_says_how_much_it_had_no_time_for(library):
    library.remember(FACT)
    library.close()
    database = library.workspace.runtime.database
    assert page_scan.scan(file_of(library), database.working_key, -1).unchecked > 100
    assert library.status().unchecked_pages == 0


def test_a_page_whose_write_never_arrived_is_salvaged(library):
    library.remember(FACT)
    page = pages_of(library, "memories", "leaf")[0]
    library.close()
    old = file_of(library).read_bytes()[(page - 1) * PAGE :][:PAGE]
    library.remember(TYPED)
    library.close()
    with file_of(library).open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(old)
    assert faults(library)
    salvaged(library)
    assert texts(library.memories()) == [FACT, TYPED]


def test_another_librarys_file_is_left_alone(library):
    library.remember(FACT)
    library.close()
    file_of(library).write_bytes(noise := random.Random(1).randbytes(8 * PAGE))
    with pytest.raises(LibraryDamaged, match="key import"):
        library.salvage()
    assert file_of(library).read_bytes() == noise


@pytest.mark.parametrize("table", ["log", "bodies"])
@pytest.mark.parametrize("was_sent", [True, False])
def test_devices_converge_after_a_salvage(tmp_path, table, was_sent):
    with device(tmp_path, "a") as ours, device(tmp_path, "b") as theirs:
        ours.remember(FACT)
        for each in (ours, theirs):
            each.sync.init(str(tmp_path / "remote"), code=code_of(ours))
        ids = [ours.remember(f"Service {n} has its own queue").id for n in range(20)]
        for n, each in enumerate(ids):
            ours.update(each, text=f"Service {n} shares the kiln")
        if was_sent:
            sync_until_quiet(ours, theirs)
        before = set(texts(ours.memories()))
        spoil(ours, table, at=-2)
        salvaged(ours)
        ours.remember(TYPED)
        theirs.remember("Lint with ruff")
        sync_until_quiet(ours, theirs)
        assert state_of(ours) == state_of(theirs)
        assert faults(ours) == faults(theirs) == []
        assert not state_of(ours)["forks"]
        assert (before <= set(texts(ours.memories()))) == (was_sent or table == "log")
        assert len(ours.recall("kiln", 30)) == sum("kiln" in x.text for x in ours.memories())
