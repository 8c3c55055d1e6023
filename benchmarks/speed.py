"""Latency and memory in a large library. Times are in milliseconds."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import afterword
from benchmarks import engine, libraries, sandbox, timing
from benchmarks.engine import Engine
from benchmarks.libraries import PROJECT
from benchmarks.sandbox import BenchmarkError, Record
from benchmarks.timing import milliseconds, seconds
from benchmarks.workload import FULL, Size, Workload

ENCODER = "afterword.embedding"
HARVESTER = "afterword.history"
IDLE_SECONDS = 5
STARTS = 3

# Keeps the work that an engine does after a reply out of the next turn's time, as a person would.
_PAUSE_SECONDS = 0.02
_LONG_PAUSE_SECONDS = 0.15


@dataclass(frozen=True)
class Run:
    """One library size, and the prompts and counts for timing it."""

    workload: Workload
    size: Size
    scale: float

    def count(self, full: int) -> int:
        return max(5, round(full * min(1, self.scale * 10)))

    def prompts(self, full: int, seed: str) -> list[str]:
        return self.workload.short_prompts(self.size, self.count(full), seed)


def measure(workload: Workload, scale: float, *, fresh: bool) -> Record:
    """Return the figures by the library's size."""
    figures = {}
    for size in (FULL.times(scale / 10), FULL.times(scale)):
        built = libraries.synthetic(workload, size, fresh=fresh)
        sandbox.note(f"Timing {size}")
        figures[str(size)] = _measure(built, Run(workload, size, scale))
    return figures


def _measure(built: Path, run: Run) -> Record:
    figures = {"disk_mb": sum(file.stat().st_size for file in built.rglob("*.db*")) / 2**20}
    with libraries.copy_of(built, model=True):
        figures |= _one_shots(run) | _in_process(run)
        load_seconds = figures["first_api_recall"] / 1000
        figures |= _without_model(run) | _starts(run, load_seconds)
        return figures | _warm(run, load_seconds)


def _one_shots(run: Run) -> Record:
    prompts, commands = run.prompts(15, "cold"), ("recall", "context")
    heavy = {name for command in commands for name in timing.heavy_imports(command, prompts[0])}
    return {
        **{f"cold_{c}": milliseconds(timing.cold_seconds(c, prompts), 50) for c in commands},
        "cold_heavy_imports": len(heavy),
    }


def _in_process(run: Run) -> Record:
    first, *prompts = run.prompts(100, "api")
    memories = run.workload.writer("writes").memories(run.count(40))
    with afterword.open(PROJECT) as library:
        load = seconds(library.recall, first)
        libraries.require_vectors(library)
        explicit = [seconds(library.recall, prompt) for prompt in prompts]
        writes, after = [], []
        for note, prompt in zip(memories, run.prompts(40, "after"), strict=True):
            writes.append(seconds(library.remember, note["text"]))
            after.append(seconds(library.context, prompt))
    return {
        "first_api_recall": 1000 * load,
        **_spread("explicit", explicit),
        **_spread("api_write", writes),
        **_spread("after_write", after),
    }


def _without_model(run: Run) -> Record:
    with engine.running(AFTERWORD_MODEL="none") as started:
        started.hello()
        _settle(started, run, 0)
        waits, sizes = _turns(started, run.prompts(50, "keyword"))
    return {**_spread("keyword", waits), "mb_without_model": max(sizes)}


def _starts(run: Run, load_seconds: float) -> Record:
    prompts = cycle(run.prompts(400, "starts"))
    hellos, firsts, loading = [], [], []
    for _ in range(STARTS):
        began = time.perf_counter()
        with engine.running() as started:
            started.hello()
            hellos.append(time.perf_counter() - began)
            firsts.append(started.turn(next(prompts)))
            loading += _turns(started, _for_a_while(prompts, load_seconds))[0]
    return {
        "first_turn": milliseconds(firsts, 50),
        "start_and_first_turn": milliseconds([*map(sum, zip(hellos, firsts, strict=True))], 50),
        "longest_while_loading": milliseconds(loading, 100),
    }


def _warm(run: Run, load_seconds: float) -> Record:
    prompts = run.prompts(200, "warm")
    pastes = run.workload.writer("long").long_prompts(run.count(40))
    memories = run.workload.writer("saves").memories(run.count(40))
    with engine.running(AFTERWORD_MODEL_IDLE_SECONDS=str(IDLE_SECONDS)) as started:
        started.hello()
        _settle(started, run, load_seconds)
        started.found = 0
        short, sizes = _turns(started, prompts)
        found = started.found
        long, more_sizes = _turns(started, pastes)
        if not started.has_child(ENCODER):
            raise BenchmarkError("The engine ran without its model.")
        writes = []
        for note in memories:
            time.sleep(_LONG_PAUSE_SECONDS)
            writes.append(started.save(note["text"]))
        started.wait_for_end_of(ENCODER, IDLE_SECONDS + 5)
        idle = started.megabytes()
    return {
        **_spread("short", short),
        "short_found_percent": 100 * found / len(prompts),
        **_spread("long", long),
        **_spread("write", writes),
        "mb_with_model": max(sizes + more_sizes),
        "mb_idle": idle,
    }


def _settle(started: Engine, run: Run, load_seconds: float) -> None:
    """Use the engine until the model has loaded and the catch-up from logs has ended."""
    _turns(started, _for_a_while(cycle(run.prompts(100, "settle")), load_seconds))
    started.wait_for_end_of(HARVESTER, IDLE_SECONDS / 2)


def _for_a_while(prompts: Iterator[str], load_seconds: float) -> Iterator[str]:
    """Yield prompts for longer than a model load takes, since the engine does not signal it."""
    deadline = time.monotonic() + 1.5 * load_seconds + 0.5
    while time.monotonic() < deadline:
        yield next(prompts)


def _turns(started: Engine, prompts: Iterable[str]) -> tuple[list[float], list[float]]:
    """Each turn's wait, and the engine's memory after it."""
    waits, sizes = [], []
    for prompt in prompts:
        time.sleep(_PAUSE_SECONDS)
        waits.append(started.turn(prompt))
        sizes.append(started.megabytes())
    return waits, sizes


def _spread(name: str, samples: list[float]) -> Record:
    return {f"{name}_p{percentile}": milliseconds(samples, percentile) for percentile in (50, 95)}
