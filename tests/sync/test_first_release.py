"""Libraries and remotes that the first release has broken are healed by syncing."""

import json
import tarfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import apsw
import pytest
from support.devices import code_of, deliver, device, id_of, state_of, sync_until_quiet
from support.history import faults
from support.library import texts

import afterword
from afterword.errors import SyncError
from afterword.store.keys.recovery import read_keys

STATES = Path(__file__).parents[1] / "fixtures" / "format-1-sync" / "states.tar.xz"
CONFLICT = "{stem} (laptop's conflicted copy){suffix}"


class State:
    """One of those that `make.py`, beside the archive, describes."""

    def __init__(self, root, stack):
        self.root, self._stack = root, stack
        self.remote, self.late = root / "remote", root / "late"
        self.written = json.loads((root / "written.json").read_bytes())

    def open(self, *names):
        return [self._stack.enter_context(self._open(self.root / name)) for name in names]

    def _open(self, home):
        (key,) = read_keys(home / "keys" / "library.key")
        with closing(apsw.Connection(str(home / "library" / "library.db"))) as connection:
            connection.execute("UPDATE remote SET target = ?", (str(self.remote),))
            connection.pragma("cipher", "chacha20")
            connection.pragma("rekey", "raw:" + key.database_key.hex())
            connection.pragma("journal_mode", "wal")
        return afterword.open(self.root, home=home)

    def assert_healed(self, *libraries, lost=()):
        """A new device can also read everything from the remote."""
        for each in libraries:
            with suppress(SyncError):
                each.sync.run()
        newcomer = self._stack.enter_context(device(self.root, "newcomer"))
        newcomer.sync.init(str(self.remote), code=code_of(libraries[-1]))
        sync_until_quiet(*libraries, newcomer)
        for each in (*libraries, newcomer):
            assert sorted(texts(each.memories())) == [x for x in self.written if x not in lost]
            assert state_of(each) == state_of(newcomer)
            assert not each.status().sync.warning
        assert not faults(libraries[0])
        assert len(set(map(id_of, libraries))) == len(libraries)


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERWORD_PROJECT", "shop")

    def unpacked(name):
        with tarfile.open(STATES) as archive:
            members = [x for x in archive if x.name.split("/")[0] == name]
            archive.extractall(tmp_path, members, filter="data")
        return State(tmp_path / name, stack)

    with ExitStack() as stack:
        yield unpacked


@pytest.mark.parametrize(
    ("name", "order"),
    [("rolled_back", ["laptop", "desk"]), ("remedy_followed", ["desk", "laptop"])],
)
def test_a_rolled_back_library_heals_with_every_write(unpack, name, order):
    state = unpack(name)
    state.assert_healed(*state.open(*order))


def test_conflict_copies_give_the_writes_of_a_copy_that_is_gone(unpack):
    state = unpack("same_numbers")
    deliver(state.remote, state.late, conflict=CONFLICT)
    deliver(state.late, state.remote)
    state.assert_healed(*state.open("clone"))


@pytest.mark.parametrize("winner", ["laptop", "clone"])
def test_overwritten_batches_are_sent_again(unpack, winner):
    state = unpack("same_numbers")
    if winner == "clone":
        deliver(state.remote, state.late)
    deliver(state.late, state.remote)
    state.assert_healed(*state.open("desk", "clone", "laptop"))


def test_sync_says_so_and_goes_on_if_no_device_has_what_was_overwritten(unpack):
    state = unpack("same_numbers")
    deliver(state.remote, state.late)
    deliver(state.late, state.remote)
    clone, desk = state.open("clone", "desk")
    with pytest.raises(SyncError, match="Batch 4 of device"):
        desk.sync.run()
    assert "cannot be read, from number 4 on" in " ".join(clone.sync.run().notes)
    state.assert_healed(clone, desk, lost=state.written[4:6])


def test_two_remotes_in_one_folder_join_if_the_devices_have_one_code(unpack):
    state = unpack("two_remotes_one_code")
    deliver(state.late, state.remote)
    state.assert_healed(*state.open("desk", "laptop"))


def test_two_remotes_in_one_folder_join_once_either_device_is_given_the_others_code(unpack):
    state = unpack("two_remotes")
    deliver(state.late, state.remote)
    laptop, desk = state.open("laptop", "desk")
    for each in (laptop, desk):
        assert f"afterword sync init {state.remote}" in each.sync.run().warning
    desk.sync.init(str(state.remote), code=code_of(laptop))
    state.assert_healed(laptop, desk)


def test_a_device_is_named_until_it_has_upgraded_and_synced(unpack):
    def lagging(library):
        return [x.detail for x in library.sync.run().gaps if x.kind == "upgrade"]

    state = unpack("rolled_back")
    desk, laptop = state.open("desk", "laptop")
    (named,) = lagging(desk)
    assert id_of(laptop)[:8] in named
    assert lagging(laptop) == []
    assert lagging(desk) == []
