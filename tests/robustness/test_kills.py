"""SIGKILL at random moments of each operation loses nothing that was acknowledged."""

import random
import time
from collections import Counter
from functools import partial

import pytest
from support.forks import SEED, STRESS, Fork, seconds_of
from support.history import faults
from support.library import texts
from support.operations import OPERATIONS, FirstWrite

from afterword.store import schema

KILLS = 35 if STRESS else 3
BEGUN, ENDED = "begun", "ended"


def victim(operation, tell):
    with operation.open() as library:
        if not isinstance(operation, FirstWrite):
            # Acknowledged, and still only in the write-ahead log when the kill comes.
            library.remember(f"Witness of round {operation.round}")
        tell(BEGUN)
        tell([ENDED, seconds_of(lambda: operation.run(library, tell))])


def play_round(operation, delay):
    """Kill one run after `delay`. Returns its stage, and its duration if it ran to the end."""
    operation.round += 1
    with operation.open() as library:
        operation.prepare(library)
    with Fork(partial(victim, operation)) as fork:
        fork.wait_for(BEGUN)
        if delay is not None:
            time.sleep(delay)
        _, *reported = fork.finish() if delay is None else fork.kill()
    seconds = reported.pop()[1] if reported and isinstance(reported[-1], list) else None
    with operation.open() as library:
        stage = operation.check(library, reported)
        if not isinstance(operation, FirstWrite):
            witnesses = {f"Witness of round {n + 1}" for n in range(operation.round)}
            assert witnesses <= set(texts(library.memories()))
        assert faults(library) == []
    return stage, seconds


@pytest.mark.timeout(1800 if STRESS else 300)
@pytest.mark.parametrize("kind", OPERATIONS)
def test_a_kill_loses_nothing_and_leaves_doctor_clean(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS)
    operation, rng, stages = kind(tmp_path), random.Random(SEED), Counter()
    _, span = play_round(operation, None)
    # One kill in each slice of the operation's time, so that even a few are spread over it.
    for part in rng.sample(range(KILLS), KILLS):
        share = (part + rng.random()) / KILLS
        for _ in range(30):
            stage, seconds = play_round(operation, span * share)
            if seconds is None:
                stages[stage] += 1
                span *= 1.05  # Or one quick run would keep the later kills from the end.
                break
            span, share = seconds, share * 0.95
    assert stages.total() == KILLS, "Too few kills landed inside the operation."
    late = operation.round - 1 - KILLS
    print(f"\n{kind.__name__}: {KILLS} inside, {late} too late, {dict(sorted(stages.items()))}")
