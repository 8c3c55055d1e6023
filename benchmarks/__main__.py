"""Measures quality and speed, prints Markdown tables, and keeps the figures as JSON."""

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import time
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import psutil

from afterword.errors import AfterwordError
from benchmarks import (
    candidates,
    cold_hooks,
    commands,
    corpora,
    footprint,
    harvest,
    page,
    plot,
    quality,
    relay,
    report,
    sandbox,
    secrets,
    speed,
    sync,
)
from benchmarks.peers import quality as peers_quality
from benchmarks.peers import speed as peers_speed
from benchmarks.replay import each_host, first_moves, latency, sessions, stories
from benchmarks.replay.product import PEER_OPTION, Product
from benchmarks.replay.repository import CHECKPOINTS
from benchmarks.replay.story import stories_in
from benchmarks.sandbox import BenchmarkError, Record
from benchmarks.workload import Workload

PARTS = ("quality", "peers", "gate", "speed", "hooks", "versus", "harvest", "candidates")
PARTS += ("relay", "sync", "page", "secrets", "stories", "sessions", "moves", "cold", "footprint")
PARTS += ("commands", "triggers", "notes", "hosts", "clients")
PLOT = sandbox.ROOT / "docs" / "contributing" / "benchmarks.svg"
_HARVEST_SECONDS = 3600


class Bench:
    """The benchmark's parts, each a method that returns its figures."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._scale, self._fresh = options.scale, options.fresh
        self._data, self._repositories = options.data, options.sessions
        self._peers, self._copies = [Product(*x) for x in options.peer], options.copies
        self._shared = corpora.shared_sets(options.data)
        self._sets = self._shared | corpora.own_sets()
        if options.sets:
            self._sets = {
                name: each for name, each in self._sets.items() if name.startswith(options.sets)
            }

    @cached_property
    def _workload(self) -> Workload:
        return Workload(self._shared)

    def quality(self) -> Record | None:
        if not self._sets:
            return None
        return quality.measure(self._sets) | peers_quality.measure_baseline(self._sets)

    def peers(self) -> Record | None:
        return peers_quality.measure(self._sets, fresh=self._fresh) if self._sets else None

    def gate(self) -> Record | None:
        if quality.GATE_SET not in self._shared:
            return None
        return quality.measure(quality.gate_variants(self._shared, self._scale))

    def triggers(self) -> Record | None:
        variants = quality.trigger_variants(self._sets, self._shared, self._scale)
        return quality.measure(variants) if variants else None

    def speed(self) -> Record:
        return speed.measure(self._workload, self._scale, fresh=self._fresh)

    def hooks(self) -> Record | None:
        if not self._repositories:
            return None
        turns = math.ceil(latency.TURNS * self._scale)
        return latency.measure(
            self._repositories, self._peers, self._copies, turns, fresh=self._fresh
        )

    def moves(self) -> Record | None:
        return first_moves.measure(self._sets) or None

    def cold(self) -> Record:
        return cold_hooks.measure(self._workload, self._scale, fresh=self._fresh)

    def footprint(self) -> Record:
        return footprint.measure(self._workload, self._scale, fresh=self._fresh)

    def versus(self) -> Record:
        return peers_speed.measure(self._workload, self._scale, fresh=self._fresh)

    def harvest(self) -> Record:
        # A child's peak memory starts at its parent's, and this process has grown large.
        size = round(harvest.LOG_BYTES * self._scale)
        command = [sys.executable, "-m", "benchmarks.harvest", str(size)]
        command += [folder.resolve() for folder in self._repositories]
        output = subprocess.check_output(command, cwd=sandbox.ROOT, timeout=_HARVEST_SECONDS)
        return json.loads(output)

    def stories(self) -> Record | None:
        return stories.measure(self._data) or None

    def notes(self) -> Record:
        return stories.measure_with_notes()

    def hosts(self) -> Record:
        return each_host.scores(stories_in(stories.OWN_HELD_OUT))

    def clients(self) -> Record:
        return each_host.times(stories_in(stories.OWN_FITTING)[0])

    def sessions(self) -> Record | None:
        return sessions.measure(self._repositories) if self._repositories else None

    def relay(self) -> Record | None:
        return relay.measure(self._scale)

    def sync(self) -> Record:
        return sync.measure(self._workload, self._scale)

    def page(self) -> Record:
        return page.measure(self._workload, self._scale, fresh=self._fresh)

    def commands(self) -> Record:
        return commands.measure(self._workload, self._scale, fresh=self._fresh)

    def secrets(self) -> Record:
        return secrets.measure(self._shared)

    def candidates(self) -> Record:
        files = sorted(candidates.DATA.glob("*.jsonl"))
        return {file.stem: candidates.measure(file) for file in files}


def main() -> None:
    options = _options()
    os.environ.update(sandbox.NO_TELEMETRY)
    is_whole = bool(options.data) and options.scale == 1 and not options.sets
    # A trial never replaces the figures or the plot of a whole run.
    folder = sandbox.CACHE / ("figures" if is_whole else "trial")
    folder.mkdir(parents=True, exist_ok=True)
    bench, machine, systems = Bench(options), _machine(), {}
    print(f"{machine}\n")
    if not options.data:
        print(
            "Without --data, the five shared sets and the gate in other libraries are skipped, and "
            "the speed runs draw their text from the project's own small sample.\n"
        )
    for part in options.only:
        started = time.monotonic()
        figures = getattr(bench, part)()
        if figures is None:
            print(f"Skipped {part}: it has no data.\n")
            continue
        sandbox.note(f"{part} took {time.monotonic() - started:.0f} s")
        saved = json.dumps({"machine": machine, "figures": figures}, indent=1)
        (folder / f"{part}.json").write_text(saved, encoding="utf-8")
        if part not in ("quality", "peers"):
            print(getattr(report, part)(figures), flush=True)
            continue
        # The two share a table.
        systems |= figures
        if part == "peers" or "peers" not in options.only:
            print(report.quality(systems), flush=True)
    sandbox.note(f"The figures are in {folder}")
    if {"quality", "peers", "versus"} & {*options.only}:
        _draw(folder, PLOT if is_whole else folder / PLOT.name)


def _draw(folder: Path, file: Path) -> None:
    """Plot the latest saved figures of each part, so that the parts can be run one at a time."""
    saved = {
        each.stem: json.loads(each.read_text(encoding="utf-8"))["figures"]
        for each in folder.glob("*.json")
    }
    if saved.keys() >= {"quality", "peers"}:
        image = plot.draw(saved["quality"] | saved["peers"], saved.get("versus"))
        file.write_text(image, encoding="utf-8")
        sandbox.note(f"The plot is {file}")


def _machine() -> str:
    processor, listing = platform.machine(), Path("/proc/cpuinfo")
    for line in listing.read_text(encoding="utf-8").splitlines() if listing.exists() else ():
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    return (
        f"{datetime.now(UTC):%Y-%m-%d}, {platform.system()}, {processor}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, Python {platform.python_version()}, "
        f"load {psutil.getloadavg()[0]:.1f} at the start."
    )


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that holds recall/ and stories/")
    parser.add_argument(
        "--sessions",
        nargs="+",
        type=Path,
        default=[],
        metavar="FOLDER",
        help=f"Git repositories with real sessions on the branch {CHECKPOINTS}",
    )
    parser.add_argument("--peer", action="append", default=[], **PEER_OPTION)
    parser.add_argument(
        "--copies",
        nargs="+",
        type=int,
        default=latency.COPIES,
        help="the sizes of history at which hooks are timed, as multiples of the real sessions",
    )
    parser.add_argument("--only", type=_words, default=PARTS, help=f"any of {','.join(PARTS)}")
    parser.add_argument("--sets", type=_words, help="only the sets whose names begin like these")
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks what is generated")
    parser.add_argument(
        "--fresh", action="store_true", help="rebuild the libraries and the peers' kept results"
    )
    options = parser.parse_args()
    if unknown := {*options.only} - {*PARTS}:
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if not 0 < options.scale <= 10:
        parser.error("--scale must be above 0 and at most 10")
    options.only = [part for part in PARTS if part in options.only]
    return options


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split(","))


if __name__ == "__main__":
    try:
        main()
    except (AfterwordError, BenchmarkError, subprocess.SubprocessError) as error:
        sys.exit(f"benchmarks: {error}")
