"""Three devices work at random, sync is cut off at random, and all end up alike."""

import random
from contextlib import ExitStack, suppress

import pytest
from support.devices import code_of, device, state_of, sync_until_quiet
from support.history import faults, is_anywhere

from afterword.errors import InvalidInput, NotFound, Refused, SyncError
from afterword.records import State
from afterword.sync import exchange, targets
from afterword.sync.folder import FolderTransport

STEPS = 120


class Unreliable(FolderTransport):
    """Fails before or after a batch is stored, and between the batches that it gives."""

    def __init__(self, root, chance):
        super().__init__(root)
        self._chance = chance

    def get(self, device, first):
        for each in super().get(device, first):
            self._maybe_fail()
            yield each

    def put(self, device, number, batch):
        self._maybe_fail()
        super().put(device, number, batch)
        self._maybe_fail()

    def _maybe_fail(self):
        if self._chance.random() < 0.12:
            raise SyncError("The connection broke.")


def act(library, chance, step, written, purged):
    text = f"Marker{step}x is fact {chance.getrandbits(40):x}."
    # In the order of creation, since ids are random and the seed must decide.
    live = sorted(library.memories(), key=lambda each: each.created)
    action = chance.choice(["remember"] * 3 + ["update"] * 4 + ["sync"] * 6 + OTHERS)
    if action == "sync":
        library.sync.run()
    elif action == "remember" or len(live) < 2:
        written[text] = library.remember(text).id
    else:
        one, other = chance.sample(live[:5], 2)
        if action == "update":
            written[text] = library.update(one.id, text=text).id
        elif action == "merge":
            written[text] = library.tidy.merge([one.id, other.id], text=text).id
        elif action == "attach":
            library.update(one.id, parent=other.id)
        elif action == "forget":
            library.forget(one.id)
        elif action == "purge":
            purged.add(library.purge(one.id).id)
        elif action == "undo":
            library.undo()
        elif action == "vault":
            library.vault.set(f"ref{step % 2}", f"value-{step}-of-many")
        elif conflicts := library.truth.conflicts():
            library.truth.settle(conflicts[0].memory.id)


OTHERS = ["merge", "attach", "attach", "forget", "purge", "undo", "vault", "settle"]


@pytest.mark.parametrize("seed", range(3))
def test_three_devices_end_alike_and_lose_nothing(seed, tmp_path, monkeypatch):
    chance, remote, written, purged = random.Random(seed), tmp_path / "remote", {}, set()
    with ExitStack() as stack:
        devices = [stack.enter_context(device(tmp_path, name)) for name in "abc"]
        for each in devices:
            each.sync.init(str(remote), code=lambda: code_of(devices[0]))
        with monkeypatch.context() as patch:
            patch.setattr(exchange, "BATCH_CHARACTERS", 2500)
            patch.setattr(targets, "connect", lambda *_: Unreliable(remote, chance))
            for step in range(STEPS):
                with suppress(SyncError, Refused, NotFound, InvalidInput):
                    act(chance.choice(devices), chance, step, written, purged)
        devices.append(stack.enter_context(device(tmp_path, "latecomer")))
        devices[-1].sync.init(str(remote), code=code_of(devices[1]))
        sync_until_quiet(*devices)

        assert written
        for each in devices:
            assert state_of(each) == state_of(devices[0])
            assert not faults(each)
            with each.workspace.inspecting() as access:
                memories = access.tables.memories
                gone = {x for x in written.values() if memories.get(x).state is State.PURGED}
                assert gone == purged
                for text, memory_id in written.items():
                    assert (text in memories.texts_of(memories.get(memory_id))) != (
                        memory_id in gone
                    )
            assert not any(is_anywhere(each, text) for text, x in written.items() if x in gone)
