"""Three devices work at random, are copied and rolled back, and all converge.

Each has its own copy of a shared folder, whose files arrive late, out of order and in part.
"""

import random
import shutil
from contextlib import ExitStack, suppress

import pytest
from support.devices import clone, code_of, deliver, device, home_of, state_of, sync_until_quiet
from support.forks import SEED, STRESS
from support.history import faults, is_anywhere, sql
from support.library import import_rows, message

import afterword
from afterword.errors import InvalidInput, NotFound, Refused, SyncError
from afterword.records import State
from afterword.sync import sync_run, targets
from afterword.sync.folder_transport import FolderTransport

STEPS = 120 if STRESS else 80
MOST_MACHINES = 5
WRITES = ["remember"] * 3 + ["update"] * 4 + ["say"] * 2 + ["attach"] * 2
WRITES += ["merge", "forget", "purge", "undo", "vault", "settle", "judge", "unsay", "project"]
WRITES += ["leak", "purge text"]
EVENTS = ["sync"] * 9 + ["deliver"] * 7 + ["roll back"] * 2 + ["snapshot", "clone"]


class Unreliable(FolderTransport):
    """Fails before or after a batch is stored, and between the batches that it gives."""

    def __init__(self, root, world):
        super().__init__(root)
        self._world = world

    def read(self, slots):
        for each in super().read(slots):
            self._maybe_fail()
            yield each

    def put(self, device, number, batch):
        self._maybe_fail()
        stored = super().put(device, number, batch)
        self._maybe_fail()
        return stored

    def _maybe_fail(self):
        if self._world.is_unreliable and self._world.accidents.random() < 0.06:
            raise SyncError("The connection broke.")


class World:
    def __init__(self, root, seed, stack):
        self.root, self.stack = root, stack
        # Two sources, since how many files there are depends on random ids.
        self.chance, self.accidents = random.Random(seed), random.Random(seed)
        self.is_unreliable = False
        self.machines, self.snapshots, self.folders = [], {}, {}
        self.written, self.purged, self.said, self.unsaid = {}, set(), set(), set()
        self.judged, self.projects, self.leaked, self.barred = {}, {}, {}, set()

    def connect(self, _target, workspace):
        return Unreliable(self.folders[workspace.runtime.locations.data_dir], self)

    def add(self, library, folder=None):
        """Give it a copy of the shared folder with the contents of `folder`."""
        self.stack.enter_context(library)
        own = self.folders[home_of(library)] = self.root / f"folder{len(self.folders)}"
        own.mkdir()
        if folder:
            deliver(folder, own)
        return library

    def folder_of(self, library):
        return self.folders[home_of(library)]

    def init(self, library, code):
        return library.sync.init(str(self.root / "shared"), code=code, history=True)

    def copy(self, library):
        copied = clone(library, self.root / f"home{len(self.folders)}")
        return self.add(copied, self.folder_of(library))

    def trickle(self, library):
        """Some files of any copy of the folder, even a vanished machine's, and some cut short."""
        source, own = self.chance.choice(list(self.folders.values())), self.folder_of(library)
        for path in sorted(x for x in source.rglob("*") if x.is_file()):
            to, content = own / path.relative_to(source), path.read_bytes()
            if self.accidents.random() < 0.15:
                content = content[: self.accidents.randrange(len(content) + 1)]
            if self.accidents.random() < 0.8:
                _extend(to, content)

    def deliver_all(self):
        folders = list(self.folders.values())
        for source, targets_ in ((folders, folders[:1]), (folders[:1], folders)):
            for each in source:
                for path in [x for x in each.rglob("*") if x.is_file()]:
                    for target in targets_:
                        _extend(target / path.relative_to(each), path.read_bytes())

    def happen(self, event, at):
        library = self.machines[at]
        if event == "sync":
            library.sync.run()
        elif event == "deliver":
            for _ in range(3):
                self.trickle(library)
        elif event == "snapshot":
            self.snapshots[at] = self.copy(library)
        elif event == "clone" and len(self.machines) < MOST_MACHINES:
            self.snapshots[len(self.machines)] = self.snapshots[at]
            self.machines.append(self.copy(library))
        elif event == "roll back":
            # What a machine has not sent when it is rolled back exists nowhere.
            with suppress(SyncError):
                library.sync.run()
            if not library.status().sync.waiting:
                self.machines[at] = self.copy(self.snapshots[at])

    def write(self, action, library, step):
        chance = self.chance
        text = f"Marker{step}x is fact {chance.getrandbits(40):x}."
        # In the order of creation, since ids are random and the seed must decide.
        live = sorted(library.memories(), key=lambda each: each.created)
        if action == "say":
            import_rows(library, message(text, session=f"s{step}"))
            self.said.add(text)
        elif action == "unsay":
            for message_id, said in sql(
                library, "SELECT id, min(text) FROM messages WHERE text > ''"
            ):
                if message_id:
                    library.purge(message_id)
                    self.unsaid.add(said)
        elif action == "judge":
            verdict = chance.choice([library.approve, library.reject])
            self.judged[text] = verdict(library.suggest(text).id).id
        elif action == "leak":
            word = f"zebra{step}quartz"
            self.leaked[word] = library.remember(f"Gate {step} opens to {word}.").id
        elif action == "purge text" and self.leaked:
            library.purge_text(word := chance.choice(list(self.leaked)))
            self.barred.add(word)
        elif action == "project":
            (folder := self.root / f"project{step % 3}").mkdir(exist_ok=True)
            with afterword.open(folder, home=home_of(library)) as elsewhere:
                elsewhere.remember(text)
            self.projects[text] = folder
        elif action == "remember" or len(live) < 2:
            self.written[text] = library.remember(text).id
        else:
            self.change(action, library, *chance.sample(live[:5], 2), text, step)

    def change(self, action, library, one, other, text, step):
        if action == "update":
            self.written[text] = library.update(one.id, text=text).id
        elif action == "merge":
            self.written[text] = library.tidy.merge([one.id, other.id], text=text).id
        elif action == "attach":
            library.update(one.id, parent=other.id)
        elif action == "forget":
            library.forget(one.id)
        elif action == "purge":
            self.purged.add(library.purge(one.id).id)
        elif action == "undo":
            library.undo()
        elif action == "vault":
            library.vault.set(f"ref{step % 2}", f"value-{step}-of-many")
        elif conflicts := library.truth.conflicts():
            library.truth.settle(conflicts[0].memory.id)

    def settle(self):
        """Everything is delivered, and all sync, until nothing more is sent."""
        for _ in range(8):
            self.deliver_all()
            before = sum(1 for x in self.folders.values() for _ in x.rglob("*"))
            for each in self.machines:
                with suppress(SyncError):
                    each.sync.run()
            if before == sum(1 for x in self.folders.values() for _ in x.rglob("*")):
                return
        raise AssertionError("The devices never fell silent.")


def _extend(path, content):
    """A file only grows. No two machines may give one name to different contents."""
    had = path.read_bytes() if path.exists() else None
    assert had is None or had.startswith(content) or content.startswith(had)
    if had is None or len(content) > len(had):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


@pytest.mark.parametrize("seed", range(SEED, SEED + (200 if STRESS else 2)))
def test_three_devices_end_alike_and_lose_nothing(seed, tmp_path, monkeypatch):
    with ExitStack() as stack:
        world, has_one_code = World(tmp_path, seed, stack), seed % 2
        chance, machines = world.chance, world.machines
        monkeypatch.setattr(sync_run, "BATCH_CHARACTERS", 2500)
        monkeypatch.setattr(targets, "connect", world.connect)
        for name in "abc":
            machines.append(each := world.add(device(tmp_path, name)))
            if name != "a" and has_one_code:
                each.workspace.runtime.database.import_key(code_of(machines[0]))
            # Otherwise it starts a second remote in the folder.
            if chance.random() < 0.6:
                deliver(world.folder_of(machines[0]), world.folder_of(each))
            world.init(each, lambda: code_of(machines[0]))
        world.snapshots = dict(enumerate(map(world.copy, machines)))
        world.is_unreliable = True
        for step in range(STEPS):
            action, at = chance.choice(WRITES + EVENTS), chance.randrange(len(machines))
            with suppress(SyncError, Refused, NotFound, InvalidInput):
                if action in EVENTS:
                    world.happen(action, at)
                else:
                    world.write(action, machines[at], step)
        world.is_unreliable = False
        world.settle()
        for each in machines[1:3] * (not has_one_code):
            with suppress(SyncError):
                world.init(each, code_of(machines[0]))
        world.settle()
        check(world)
        assert sql(machines[0], "SELECT 1 FROM log WHERE instr(device, '~')") or STRESS

        # The remote loses some of its files for good, and a new device still gets everything.
        shared = world.folder_of(machines[0])
        for path in world.accidents.sample(sorted(shared.rglob("*-*.batch")), 2):
            path.unlink()
        for each in set(world.folders.values()) - {shared}:
            shutil.rmtree(each)
        machines[0].sync.run()
        machines.append(world.add(device(tmp_path, "latecomer")))
        world.folders = dict.fromkeys(world.folders, shared)
        world.init(machines[-1], code_of(machines[1]))
        check(world)
        assert not any(map(faults, machines))


def check(world):
    assert not any(each.sync.run().warning for each in world.machines)
    assert world.written
    sync_until_quiet(*world.machines)
    wanted = state_of(world.machines[0])
    for each in world.machines:
        assert state_of(each) == wanted
        history = {text for (text,) in sql(each, "SELECT text FROM messages WHERE text > ''")}
        assert history == world.said - world.unsaid
        with each.workspace.read_unchecked() as txn:
            memories, written = txn.tables.memories, world.written | world.judged
            ids = [*written.values(), *world.leaked.values()]
            gone = {x for x in ids if memories.get(x).state is State.PURGED}
            assert gone == world.purged
            for text, memory_id in written.items():
                assert (text in memories.texts_of(memories.get(memory_id))) != (memory_id in gone)
            homes = {(x, memories.with_text(text)[0].project) for text, x in world.projects.items()}
            assert len(homes) == len(dict(homes))
        erased = world.unsaid | world.barred | {x for x in written if written[x] in gone}
        assert not any(is_anywhere(each, text) for text in erased)
