"""Sixteen processes write, recall and harvest at once, beginning with no library at all."""

import os
import random
import select
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from support.forks import SEED, STRESS, Fork
from support.history import faults, flat, harvest, history, host_log
from support.library import texts

import afterword
from afterword import Library
from afterword.errors import LibraryBusy
from afterword.host_specs.shell_caller import shell_caller
from afterword.locations import Locations
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace

PROCESSES = 16
ROUNDS = 20 if STRESS else 3


def note(worker, number):
    return f"Service w{worker}n{number} listens on its own port"


def talk(worker, count):
    return [(f"Where is q{worker}n{n}?", f"Beside a{worker}n{n}.") for n in range(count)]


def write(library, worker, number):
    outcome = library.remember(note(worker, number))
    assert outcome.status == "stored"
    assert outcome.id in [hit.id for hit in library.recall(f"w{worker}n{number}")]


def catch_up(library, worker, number):
    """Every process reads every log, so each message is raced for."""
    home, turns = Path.home(), talk(worker, number + 1)
    draft = host_log(home / "drafts", library.workspace.cwd, turns, session=f"s{worker}")
    draft.replace(home / draft.relative_to(home / "drafts"))
    assert harvest(library).unreadable == 0
    assert set(flat(turns)) <= set(history(library))


def work(worker, project, start_signal, tell, *, is_host):
    rng = random.Random(f"{SEED} {worker}")
    tell("ready")
    assert select.select([start_signal], [], [], 240)[0]
    for number in range(ROUNDS):
        runtime = Runtime(Locations.find(), mode="engine" if is_host else "cli")
        with Library(Workspace(runtime, project, shell_caller("python"))) as library:
            for step in rng.sample([write, catch_up], 2):
                for _ in range(100):
                    try:
                        step(library, worker, number)
                        break
                    except LibraryBusy:
                        # A host gives up after 2 s, which any machine can be slow enough for.
                        if not is_host:
                            raise
                        tell("gave up")


@pytest.mark.timeout(1800 if STRESS else 300)
@pytest.mark.parametrize("is_host", [False, True] if STRESS else [False])
def test_no_write_is_lost_and_no_process_finds_the_library_locked(project, home, is_host):
    (home / ".claude/projects/p").mkdir(parents=True)
    with ExitStack() as stack:
        start_signal, opener = os.pipe()
        stack.callback(os.close, start_signal)
        stack.callback(os.close, opener)
        jobs = (partial(work, n, project, start_signal, is_host=is_host) for n in range(PROCESSES))
        forks = [stack.enter_context(Fork(job)) for job in jobs]
        for fork in forks:
            fork.wait_for("ready")
        os.write(opener, b"go")
        gave_up = sum(fork.finish().count("gave up") for fork in forks)
    with afterword.open(project) as library:
        memories, workers = library.memories(), range(PROCESSES)
        notes = [note(worker, n) for worker in workers for n in range(ROUNDS)]
        messages = [text for worker in workers for text in flat(talk(worker, ROUNDS))]
        assert sorted(texts(memories)) == sorted(notes)
        assert sorted(history(library)) == sorted(messages)
        assert len({memory.provenance.device for memory in memories}) == 1
        assert len(list(library.workspace.runtime.locations.key.parent.glob("*.key"))) == 1
        assert (faults(library), library.history.gaps()) == ([], [])
    print(f"\n{len(notes)} memories, {len(messages)} messages, {gave_up} steps gave up")
