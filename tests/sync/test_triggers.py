"""Triggers that two devices add to one memory make no conflict for the person."""

import json

import pytest
from support.devices import code_of, device, state_of, sync_until_quiet
from support.history import faults
from support.library import as_agent

from afterword.distill.request import label_of
from afterword.distill.trigger_phrases import TriggersTask
from afterword.errors import Refused

TEXT = "Staging listens on port 8443."


@pytest.fixture
def shared(tmp_path):
    """Two devices, and the id of a memory that both have."""
    with device(tmp_path, "laptop") as laptop, device(tmp_path, "desk") as desk:
        memory_id = laptop.remember(TEXT).id
        for each in (laptop, desk):
            each.sync.init(str(tmp_path / "remote"), code=lambda: code_of(laptop))
        yield laptop, desk, memory_id


def model_adds(library, trigger):
    (memory,) = library.memories()
    answer = json.dumps({"triggers": {label_of(memory): [trigger]}})
    assert TriggersTask(library.workspace.runtime, [memory]).store(answer) == 1


def settled(laptop, desk):
    sync_until_quiet(laptop, desk)
    assert state_of(laptop) == state_of(desk)
    assert not laptop.truth.conflicts()
    assert not faults(laptop)
    return laptop.memories()


def test_one_of_two_models_sets_of_triggers_is_kept(shared):
    laptop, desk, _ = shared
    model_adds(laptop, "connection refused")
    model_adds(desk, "which port")
    (memory,) = settled(laptop, desk)
    assert memory.triggers in {("connection refused",), ("which port",)}


@pytest.mark.parametrize("action", ["update", "forget"])
def test_a_models_later_triggers_yield_to_the_persons_change(shared, action):
    laptop, desk, memory_id = shared
    if action == "update":
        laptop.update(memory_id, text="Staging listens on port 9443.")
    else:
        laptop.forget(memory_id)
    for number in range(3):
        desk.forget(desk.remember(f"Filler {number} raises the clock.").id)
    model_adds(desk, "which port")
    texts = [x.text for x in settled(laptop, desk)]
    assert texts == ["Staging listens on port 9443."] * (action == "update")
    if action == "forget":
        with pytest.raises(Refused):
            as_agent(desk).remember(TEXT)


def test_a_models_triggers_do_not_hide_a_conflict_beneath_them(shared):
    laptop, desk, memory_id = shared
    desk.update(memory_id, text="Staging listens on port 1.")
    model_adds(desk, "which port")
    for port in (2, 3):
        laptop.update(memory_id, text=f"Staging listens on port {port}.")
    sync_until_quiet(laptop, desk)
    assert laptop.sync.run().conflicts == desk.sync.run().conflicts == 1


def test_the_persons_additions_and_removals_are_merged(shared):
    laptop, desk, memory_id = shared
    laptop.update(memory_id, triggers=["kept", "removed"])
    sync_until_quiet(laptop, desk)
    laptop.update(memory_id, triggers=["kept", "from the laptop"])
    desk.update(memory_id, triggers=["kept", "removed", "from the desk"])
    (memory,) = settled(laptop, desk)
    assert sorted(memory.triggers) == ["from the desk", "from the laptop", "kept"]
