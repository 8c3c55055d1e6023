"""Each operation runs out of space at many points, on a file system that is really full."""

import random
from collections import Counter

import pytest
from support.confinement import MIB, fill, mount_small_disk, own_mounts, require_own_mounts
from support.forks import SEED, STRESS, apart
from support.history import faults
from support.operations import OPERATIONS

from afterword.errors import AfterwordError

PAGE = 4096
STEP = 1.5 if STRESS else 4


def attempt(operation, disk, free, *, is_open):
    """Run the operation with `free` bytes left, and return whether it succeeded.

    With `is_open` the library is open already, as an engine's is. A command must first open it.
    """
    operation.round += 1
    with operation.open() as library:
        operation.prepare(library)
    reported, failure = [], None
    with operation.open() as library:
        if is_open:
            library.memories()
        ballast = fill(disk, free)
        try:
            operation.run(library, reported.append)
        except AfterwordError as error:
            failure = str(error)
    ballast.unlink()
    assert failure is None or "space" in failure, failure
    with operation.open() as library:
        stage = operation.check(library, reported)
        if stage.startswith("new code") and failure:
            assert "has the new recovery code" in failure, failure
        assert faults(library) == []
    return failure is None


@pytest.mark.timeout(1800 if STRESS else 300)
@pytest.mark.parametrize("kind", OPERATIONS)
def test_running_out_of_space_is_reported_and_damages_nothing(kind, tmp_path):
    def sweep():
        own_mounts()
        mount_small_disk(tmp_path, 64 * MIB)
        operation, rng, outcomes, free = kind(tmp_path), random.Random(SEED), Counter(), 0
        while not outcomes["worked"]:
            assert free < 64 * MIB, "It never worked."
            for is_open in (False, True) if STRESS or not free else [rng.random() < 0.5]:
                worked = attempt(operation, tmp_path, free, is_open=is_open)
                outcomes["worked" if worked else "refused"] += 1
            free = int((free + PAGE * rng.uniform(1, 2)) * STEP)
        return outcomes

    require_own_mounts()
    outcomes = apart(sweep)
    assert outcomes.get("refused", 0) >= 2
    print(f"\n{kind.__name__}: {outcomes}")
