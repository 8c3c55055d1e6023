"""The time of a first sync: sending a library to an empty remote, and taking it on a new device."""

import subprocess
import time

import afterword
from benchmarks import libraries, sandbox
from benchmarks.sandbox import BenchmarkError, Record
from benchmarks.workload import Size, Workload

SIZE = Size(0, 10_000)


def measure(workload: Workload, scale: float) -> Record:
    """Time a first sync. The model is off, since vectors are not synced."""
    figures = {}
    records = workload.memories(SIZE.times(scale))
    with libraries.holding(records, model=False) as first, sandbox.scratch() as folder:
        code, memories = first.workspace.runtime.database.recovery_code(), first.status().memories
        subprocess.run(
            ["git", "init", "-q", "--bare", "remote.git"], cwd=folder, check=True, timeout=30
        )
        for name, remote in (("folder", folder / "remote"), ("Git", folder / "remote.git")):
            started = time.perf_counter()
            first.sync.init(str(remote))
            sent = time.perf_counter()
            with afterword.open(libraries.PROJECT, home=folder / name) as second:
                second.sync.init(str(remote), code=code)
                received = time.perf_counter()
                if second.status().memories != memories:
                    raise BenchmarkError(f"Not all memories came through the {name} remote.")
            size = sum(x.stat().st_size for x in remote.rglob("*") if x.is_file())
            figures[name] = {
                "memories": memories,
                "send": sent - started,
                "receive": received - sent,
                "megabytes": size / 1e6,
            }
    return figures
