"""Copied and rolled-back libraries, folders that arrive late, and remotes that lose batches."""

import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest
from sqlalchemy import delete, update
from support.devices import clone, code_of, deliver, device, id_of, state_of, sync_until_quiet
from support.history import TURNS, faults, git, harvest, history, host_log, is_anywhere, messages
from support.library import import_rows, message, texts
from support.relay import Relay

from afterword.errors import InvalidInput, SyncError
from afterword.relay import tables
from afterword.sync.relay_logins import LoginStore, RelayLogin


class Scene:
    def __init__(self, root, stack):
        self.root, self.stack, self.folder = root, stack, root / "remote"
        self.target, self.relay = str(self.folder), None

    def use(self, transport):
        if transport == "git":
            git(self.root, "init", "--bare", self.folder.name)
        elif transport == "relay":
            self.relay = Relay(str(self.root / "relay.db"), self.stack)
            self.target = self.relay.replica()

    def device(self, name, *, code=None):
        library = self.stack.enter_context(device(self.root, name))
        if code:
            library.workspace.runtime.database.import_key(code)
        if self.relay:
            grant = self.relay.issue_token(device=name)
            login = RelayLogin(self.target, "ada", grant.id, grant.token)
            LoginStore(library.workspace.runtime.locations).save(login)
        library.remember(f"Known on the {name}.")
        return library

    def clone(self, library, name="copy"):
        return self.stack.enter_context(clone(library, self.root / name))

    def join(self, *libraries):
        for each in libraries:
            each.sync.init(self.target, code=code_of(libraries[0]), history=True)
        sync_until_quiet(*libraries)

    def hide(self):
        """Empty the folder, and return where its files are until they arrive."""
        late = self.folder.rename(self.root / f"late{len(list(self.root.iterdir()))}")
        self.folder.mkdir()
        return late


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.setattr("afterword.relay.passwords._MEMORY_KIB", 64)
    with ExitStack() as stack:
        yield Scene(tmp_path, stack)


def work(library, line):
    library.remember(f"Written by {line}.")
    library.vault.set(line, f"password of {line}")
    library.reject(library.suggest(f"Rejected by {line}.").id)
    library.purge(library.remember(f"Purged by {line}.").id)
    import_rows(library, message(f"Said to {line}.", session=line))


def assert_alike(*libraries, lines=()):
    sync_until_quiet(*libraries)
    for each in libraries:
        assert state_of(each) == state_of(libraries[0])
        assert not each.status().sync.warning
        for line in lines:
            assert f"Written by {line}." in texts(each.memories())
            assert each.vault.get(line) == f"password of {line}"
            assert f"Said to {line}." in history(each)
            assert not is_anywhere(each, f"Purged by {line}")
    assert not faults(libraries[0])


@pytest.mark.parametrize("transport", ["folder", "git", "relay"])
def test_a_rolled_back_library_takes_a_new_id_and_gets_its_lost_writes_back(scene, transport):
    scene.use(transport)
    laptop, desk = scene.device("laptop"), scene.device("desk")
    scene.join(laptop, desk)
    restored = scene.clone(laptop)
    work(laptop, "before")
    laptop.sync.run()
    work(restored, "after")

    (note,) = restored.sync.run().notes
    assert "copied or rolled back" in note
    assert id_of(restored) != id_of(laptop)
    assert_alike(restored, desk, lines=["before", "after"])


def test_what_was_purged_or_forgotten_before_a_rollback_is_not_harvested_again(scene, home):
    laptop = scene.device("laptop")
    laptop.sync.init(scene.target)
    host_log(home, laptop.workspace.cwd)
    restored = scene.clone(laptop)
    harvest(laptop)
    ids = {each.text: each.id for each in messages(laptop)}
    laptop.purge(ids[TURNS[0][1]])
    laptop.forget(ids[TURNS[1][1]])
    laptop.sync.run()

    restored.sync.run()
    harvest(restored)
    assert history(restored) == history(laptop)
    assert not is_anywhere(restored, TURNS[0][1])
    assert restored.show(ids[TURNS[1][1]]).record.state == "forgotten"
    assert not faults(restored)


def test_a_candidate_that_was_rejected_before_a_rollback_stays_rejected(scene):
    laptop = scene.device("laptop")
    with laptop.workspace.write(adds=True) as txn:
        found = replace(txn.draft("Never deploy on Fridays."), score=0.9)
        candidate = txn.propose(found, "it was found").id
    laptop.sync.init(scene.target)
    restored = scene.clone(laptop)
    laptop.reject(candidate)
    sync_until_quiet(laptop, restored)
    for each in (laptop, restored):
        assert each.show(candidate).record.state == "rejected"
        assert not each.truth.conflicts()


def test_an_excerpt_that_was_rejected_before_a_rollback_stays_out(scene):
    laptop, desk = scene.device("laptop"), scene.device("desk")
    import_rows(laptop, message("From now on, always use pnpm in this repo, never npm."))
    laptop.rebuild()
    for each in (laptop, desk):
        each.sync.init(scene.target, code=code_of(laptop))
    restored = scene.clone(laptop)
    (hit,) = (x for x in laptop.brief().hits if x.kind == "instruction")
    laptop.forget(hit.id)
    assert "pnpm" in restored.brief().text
    sync_until_quiet(laptop, restored, desk)
    assert "pnpm" not in restored.brief().text
    assert not is_anywhere(desk, "pnpm")


def test_a_library_that_was_copied_before_its_first_sync_joins_its_original(scene):
    laptop = scene.device("laptop")
    copy = scene.clone(laptop)
    work(laptop, "one")
    work(copy, "other")
    scene.join(copy, laptop)
    assert id_of(copy) != id_of(laptop)
    assert_alike(laptop, copy, lines=["one", "other"])


def test_two_copies_send_one_number_and_neither_overwrites_the_other(scene):
    laptop, desk = scene.device("laptop"), scene.device("desk")
    scene.join(laptop, desk)
    restored, early = scene.clone(laptop), shutil.copytree(scene.folder, scene.root / "early")
    work(laptop, "before")
    sync_until_quiet(laptop, desk)
    late = scene.hide()
    deliver(early, scene.folder)
    work(restored, "after")
    assert not restored.sync.run().notes
    deliver(late, scene.folder)
    assert_alike(restored, desk, lines=["before", "after"])


@pytest.mark.parametrize(
    ("what", "name"),
    [
        ("batches/*/*", "{0.stem}.sync-conflict-20260305-100000-ABCDEFG.batch"),
        ("batches/*/*", "{0.name}.conflict1"),
        ("batches/*", "{0.name} (conflicted copy)"),
        ("*", "{0.name} 2"),
    ],
)
def test_conflict_copies_of_files_and_folders_are_read(scene, what, name):
    laptop, desk = scene.device("laptop"), scene.device("desk")
    scene.join(laptop)
    (batch,) = scene.folder.rglob("*-*.batch")
    batch.with_name("0000000002.batch.partial").write_bytes(batch.read_bytes()[:100])
    for path in list(scene.folder.glob(what)):
        path.rename(path.with_name(name.format(path)))
    desk.sync.init(scene.target, code=code_of(laptop))
    assert len(desk.memories()) == 2


def test_a_relay_that_was_rolled_back_with_a_device_is_filled_again(scene):
    scene.use("relay")
    laptop, desk = scene.device("laptop"), scene.device("desk")
    scene.join(laptop, desk)
    restored, heads = scene.clone(laptop), scene.relay.rows(tables.streams)
    work(laptop, "before")
    sync_until_quiet(laptop, desk)
    with scene.relay.engine.begin() as connection:
        for row in heads:
            newer = tables.batches.c.number > row.head
            connection.execute(delete(tables.batches).filter_by(device=row.device).where(newer))
            connection.execute(
                update(tables.streams).filter_by(device=row.device).values(head=row.head)
            )
    work(restored, "after")
    restored.sync.run()
    work(desk, "desk")
    assert_alike(desk, restored, lines=["before", "after", "desk"])


@pytest.mark.parametrize("harm", ["lost", "damaged"])
def test_a_device_that_has_a_harmed_batch_sends_its_changes_again(scene, harm):
    laptop, desk, third = map(scene.device, ("laptop", "desk", "third"))
    work(laptop, "laptop")
    scene.join(laptop, desk)
    first = min((scene.folder / "batches" / id_of(laptop)).iterdir())
    if harm == "lost":
        first.unlink()
    else:
        first.write_bytes(first.read_bytes()[:-1])
    desk.sync.run()
    third.sync.init(scene.target, code=code_of(desk))
    assert_alike(third, desk, lines=["laptop"])


def test_a_device_that_starts_before_the_files_arrive_joins_if_it_has_the_code(scene):
    laptop = scene.device("laptop")
    scene.join(laptop)
    late, desk = scene.hide(), scene.device("desk", code=code_of(laptop))
    work(desk, "desk")
    scene.join(desk)
    deliver(late, scene.folder)
    assert_alike(laptop, desk, lines=["desk"])


def test_without_the_code_both_go_on_and_say_how_to_join(scene):
    laptop, desk = scene.device("laptop"), scene.device("desk")
    scene.join(laptop)
    late = scene.hide()
    scene.join(desk)
    deliver(late, scene.folder)
    for line, each in (("laptop", laptop), ("desk", desk)):
        work(each, line)
        assert f"`afterword sync init {scene.target} --history`" in each.sync.run().warning
        assert not each.status().sync.waiting
    assert "afterword key export" in laptop.status().sync.summary
    assert "a key that this one does not have" in faults(laptop)[0]

    desk.sync.init(scene.target, code=code_of(laptop), history=True)
    assert_alike(laptop, desk, lines=["laptop", "desk"])


@pytest.mark.parametrize("first", ["keyrings", "0000000001", "0000000002"])
def test_a_half_delivered_folder_says_to_wait_and_goes_on(scene, first):
    laptop = scene.device("laptop")
    scene.join(laptop)
    work(laptop, "laptop")
    laptop.sync.run()
    late, desk = scene.hide(), scene.device("desk", code=code_of(laptop))
    deliver(late, scene.folder, only=lambda path: first in str(path.relative_to(late)))
    if first == "keyrings":
        deliver(late, scene.folder, only=lambda path: path.name.startswith("0000000002"))
    with pytest.raises(SyncError, match="being copied, wait"):
        desk.sync.init(scene.target)
    deliver(late, scene.folder)
    assert_alike(desk, laptop, lines=["laptop"])


def test_files_of_a_former_remote_do_not_open_the_new_one_to_a_lost_device(scene):
    laptop, desk, lost = map(scene.device, ("laptop", "desk", "lost"))
    scene.join(laptop, desk, lost)
    old_code, old = code_of(laptop), scene.hide()
    laptop.key_manager.rotate(lambda _: None)
    scene.join(laptop, desk)
    deliver(old, scene.folder)
    work(desk, "desk")
    sync_until_quiet(laptop, desk, lost)
    assert "Written by desk." in texts(laptop.memories())
    scene.device("thief").sync.init(scene.target, code=old_code)
    sync_until_quiet(laptop, desk, lost)
    assert not is_anywhere(lost, "by desk")


def test_a_rotated_code_is_shut_out_after_the_device_has_taken_a_new_id(scene):
    laptop = scene.device("laptop")
    scene.join(laptop)
    restored, old_code = scene.clone(laptop), code_of(laptop)
    work(laptop, "before")
    laptop.sync.run()
    restored.sync.run()
    restored.key_manager.rotate(lambda _: None)
    restored.sync.run()
    with pytest.raises(InvalidInput, match="does not open"):
        scene.device("desk").sync.init(scene.target, code=old_code)
