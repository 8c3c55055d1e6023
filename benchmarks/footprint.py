"""The memory of several sessions in one large library, and the speed of its embedding backlog."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import cycle
from pathlib import Path

import psutil

import afterword
from afterword.api.library import Library
from afterword.recall.semantic import RECORD_TOKENS
from benchmarks import libraries, sandbox, timing
from benchmarks.replay.host import CLAUDE_CODE, FAULT, Host
from benchmarks.replay.machine import Machine
from benchmarks.replay.product import THIS_INSTALLATION
from benchmarks.replay.servers import wait_until_idle, with_children
from benchmarks.replay.transcript import Transcript
from benchmarks.sandbox import BenchmarkError, Record
from benchmarks.speed import ENCODER
from benchmarks.workload import FULL, Workload

SESSIONS = 5
TURNS = 12
BACKLOG = 2000

_BETWEEN_PROMPTS_SECONDS = 0.5
_BACKLOG_SECONDS = 600


def measure(workload: Workload, scale: float, *, fresh: bool) -> Record:
    size = FULL.times(scale)
    built = libraries.synthetic(workload, size, fresh=fresh)
    first, later = (workload.short_prompts(size, SESSIONS * TURNS, x) for x in ("turns", "busy"))
    backlog = list(workload.writer("backlog").messages(BACKLOG))
    timing.compile_package()
    with machine_with(built) as machine:
        figures = memory(machine, first, SESSIONS) | embedding(machine, later, backlog)
    return {"size": str(size), **figures}


@contextmanager
def machine_with(built: Path) -> Iterator[Machine]:
    """Yield a machine with the hooks installed, whose project has a copy of the built library."""
    with sandbox.scratch() as folder:
        shutil.copytree(built, folder, dirs_exist_ok=True)
        machine = Machine(folder.resolve(), THIS_INSTALLATION)
        machine.env["AFTERWORD_HOME"] = str(machine.home / "afterword")
        with _library_of(machine) as library:
            library.projects.link(library.projects.listing().projects[0].id)
        machine.install(CLAUDE_CODE)
        yield machine


def memory(machine: Machine, prompts: Sequence[str], count: int) -> Record:
    """Play the prompts in `count` sessions at once, and return the most memory after any turn."""
    with ExitStack() as stack:
        sessions = [stack.enter_context(closing(_Session(machine))) for _ in range(count)]
        pids = [pid for session in sessions for pid in session.host.pids]
        samples = []
        for number, prompt in enumerate(prompts):
            sessions[number % count].turn(prompt, searches=number // count % 3 == 1)
            wait_until_idle(pids)
            samples.append(_megabytes(pids))
    if not samples[-1]["model_pss"]:
        raise BenchmarkError("The sessions ran without the model.")
    return {key: max(each[key] for each in samples) for key in samples[0]}


def embedding(machine: Machine, prompts: Sequence[str], backlog: Sequence[Record]) -> Record:
    """Import messages without vectors, and prompt in a session until its server has them all."""
    texts = cycle(prompts)
    with _library_of(machine) as library:
        libraries.load(library, backlog)
        last = _vector_counts(library)[0] + len(backlog)
        with closing(_Session(machine)) as session:
            session.prompt(next(texts))
            began, before, waits = time.perf_counter(), _vector_counts(library), []
            # Messages are embedded last.
            while (after := _vector_counts(library))[0] < last:
                if time.perf_counter() - began > _BACKLOG_SECONDS:
                    raise BenchmarkError("The backlog was not embedded in time.")
                time.sleep(_BETWEEN_PROMPTS_SECONDS)
                waits.append(timing.seconds(session.prompt, next(texts)))
            elapsed = time.perf_counter() - began
            calm = [timing.seconds(session.prompt, next(texts)) for _ in waits]
    return {
        "records_per_second": (after[1] - before[1]) / elapsed,
        "messages_per_second": (after[0] - before[0]) / elapsed,
        **{f"busy_p{p}": timing.milliseconds(waits, p) for p in (50, 95)},
        **{f"calm_p{p}": timing.milliseconds(calm, p) for p in (50, 95)},
    }


class _Session:
    """A Claude Code session with its MCP server."""

    def __init__(self, machine: Machine) -> None:
        self._log = Transcript(machine, "main", None)
        self.host = Host(machine, CLAUDE_CODE, self._log.id, self._log.path)
        self.host.start()

    def prompt(self, text: str) -> None:
        if FAULT in (injected := self.host.prompt(text)):
            raise BenchmarkError(f"A hook failed: {injected}")

    def turn(self, prompt: str, *, searches: bool) -> None:
        """Fire each trigger. With `searches`, the model also calls the recall tool."""
        self.prompt(prompt)
        self._log.prompt(prompt)
        for name, arguments, error in (
            ("Read", {"file_path": f"src/{len(prompt)}.py"}, ""),
            ("Bash", {"command": "make test"}, f"Error: {prompt}"),
        ):
            tool = {"name": name, "input": arguments, "output": error, "is_error": bool(error)}
            self._log.run(tool | {"say": f"I will look into it: {prompt}"}, self.host)
        if searches:
            self.host.call("memory_recall", query=prompt)
        self._log.reply(prompt)
        self.host.stop(prompt)

    def close(self) -> None:
        self.host.close()


@contextmanager
def _library_of(machine: Machine) -> Iterator[Library]:
    """Open it without the model, which only the sessions may load."""
    with machine.entered(AFTERWORD_MODEL="none"), afterword.open(machine.project) as library:
        yield library


def _vector_counts(library: Library) -> tuple[int, int]:
    """How many vectors were ever stored: of messages, and of all records."""
    with library.workspace.runtime.database.read() as tables:
        counts = {x: tables.corpus(x).index.last_vector_row() for x in RECORD_TOKENS}
    return counts["message"], sum(counts.values())


def _megabytes(pids: Sequence[int]) -> Record:
    """Only Linux has a PSS. Elsewhere the RSS stands in, which counts shared pages repeatedly."""
    sizes = {"pss": 0.0, "rss": 0.0, "model_pss": 0.0}
    for process in with_children(pids):
        with suppress(psutil.NoSuchProcess):
            used = process.memory_full_info()
            pss = getattr(used, "pss", used.rss) / 2**20
            sizes["pss"] += pss
            sizes["rss"] += used.rss / 2**20
            sizes["model_pss"] += pss * any(ENCODER in word for word in process.cmdline())
    return sizes
