"""Times each command and MCP tool at two sizes, and how long each keeps other writers waiting.

The model is off, so the figures are those of the library and not of the encoder.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

import afterword
from afterword.locations import Locations
from afterword.store.database import Database
from benchmarks import libraries, sandbox, timing
from benchmarks.sandbox import BenchmarkError, Record
from benchmarks.workload import Size, Workload

SIZE = Size(100_000, 20_000)
GROWTH = 10
_WAIT_SECONDS = 900
_PROBE_PAUSE_SECONDS = 0.02
_SECRET = "correct-horse-4417-battery"


class Step(NamedTuple):
    """One command line. Its words and input may name the fields of `_subjects`."""

    line: str
    label: str = ""
    input: str = ""
    in_new_home: bool = False


# In an order in which each step leaves the library as large as it was, until the last.
STEPS = (
    Step("--version"),
    Step("status"),
    Step("recall {words}"),
    Step("recall {words} --deep"),
    Step("recall {words} --as-of 2100-01-01"),
    Step("context {words}"),
    Step("brief"),
    Step("show {a}"),
    Step("log {a}"),
    Step("list"),
    Step("list --all"),
    Step("list --json"),
    Step("tree"),
    Step("graph"),
    Step("graph {entity} --depth 2"),
    Step("sessions"),
    Step("gaps"),
    Step("audit"),
    Step("rules"),
    Step("project list"),
    Step("review list"),
    Step("remember -", input=f"The staging host is called {_SECRET}."),
    Step("update {a} --text -", input="Releases are cut on Thursdays."),
    Step("review list", "review list, after two writes"),
    Step("revert {a}"),
    Step("pin {a}"),
    Step("unpin {a}"),
    Step("attach {a} {b}"),
    Step("merge {b} {c}"),
    Step("undo"),
    Step("forget {a}"),
    Step("restore {a}"),
    Step("forget --session {session}"),
    Step("harvest"),
    Step("doctor"),
    Step("doctor --fix"),
    Step("export {folder}/export.jsonl"),
    Step("export {folder}/markdown --markdown"),
    Step("import {folder}/export.jsonl", in_new_home=True),
    Step("import {folder}/export.jsonl", "import FILE, of what is there already"),
    Step("portable publish {folder}/portable"),
    Step("backup {folder}/backup.db"),
    Step("backup --restore {folder}/backup.db"),
    Step("sync init {folder}/remote --history"),
    Step(
        "sync init {folder}/remote --history",
        "sync init, on a new device",
        "{code}",
        in_new_home=True,
    ),
    Step("sync"),
    Step("sync stop"),
    Step("key rotate --yes"),
    Step("project move {d} --to {folder}/other"),
    Step("project link {folder}/other"),
    Step("project unlink"),
    Step("project split --yes"),
    Step("vault set staging/db", input="tr0ub4dor-and-3-more"),
    Step("purge --text --yes", input=_SECRET),
    Step("purge {a} --yes"),
    Step("purge --session {session} --yes"),
    Step("forget --project"),
    Step("undo", "undo, of forget --project"),
    Step("purge --project --yes"),
)
TOOLS = (
    ("memory_recall", {"query": "{words}"}),
    ("memory_show", {"id": "{a}"}),
    ("memory_tree", {}),
    ("memory_graph", {}),
    ("memory_health", {}),
    ("memory_harvest", {}),
    ("memory_remember", {"text": "The gateway listens on port 8443."}),
    ("memory_suggest", {"text": "Invoices are rounded per line."}),
    ("memory_update", {"id": "{d}", "title": "Another title"}),
    ("memory_forget", {"id": "{d}"}),
    ("check_assets", {"keywords": "release notes"}),
)
_SHOWN_AS = dict.fromkeys("abcd", "ID") | {"words": "WORDS", "entity": "ENTITY", "session": "ID"}


def measure(workload: Workload, scale: float, *, fresh: bool) -> Record:
    """Return each step's figures, by the library's size."""
    figures = {}
    for size in (SIZE.times(scale / GROWTH), SIZE.times(scale)):
        with libraries.copy_of(libraries.synthetic(workload, size, fresh=fresh), model=False):
            sandbox.note(f"Timing the commands at {size}")
            os.environ["AFTERWORD_DAILY_SNAPSHOTS"] = "0"  # One would start at a random step.
            figures[str(size)] = dict(run(libraries.PROJECT, STEPS, TOOLS))
    return figures


def run(
    project: Path, steps: Sequence[Step], tools: Sequence[tuple[str, Record]]
) -> Iterator[tuple[str, Record]]:
    """Run the tools and then the commands on the environment's library, which they change."""
    timing.compile_package()
    with sandbox.scratch() as folder:
        (folder / "other").mkdir()
        subprocess.run(["git", "init", "-q", folder / "other"], check=True, timeout=_WAIT_SECONDS)
        names = _subjects(project) | {"folder": str(folder)}
        with _mcp_server(project) as (pid, call):
            for name, arguments in tools:
                values = {key: value.format(**names) for key, value in arguments.items()}
                with _timed(pid, Locations.find(None)) as figures:
                    call("tools/call", name=name, arguments=values)
                yield name, figures
        for number, step in enumerate(steps):
            home = str(folder / f"home-{number}") if step.in_new_home else None
            words = [x.format(**names) for x in step.line.split()]
            typed = step._replace(input=step.input.format(**names))
            yield step.label or _label(step), _run_command(words, typed, project, home)


def _label(step: Step) -> str:
    words = ("FILE" if "{folder}" in x else x.format(**_SHOWN_AS) for x in step.line.split())
    return " ".join(x for x in words if x != "--yes")


def _subjects(project: Path) -> dict[str, str]:
    """Pick the records that the steps name."""
    with afterword.open(project) as library:
        memories, sessions = library.memories(), library.history.sessions()
        return dict(zip("abcd", (x.id for x in memories), strict=False)) | {
            "words": " ".join(memories[0].text.split()[:8]).lstrip("-"),
            "code": library.recovery_code(),
            "entity": library.graph().entities[0].name,
            "session": sessions[len(sessions) // 2].id,
        }


def _run_command(words: list[str], step: Step, project: Path, home: str | None) -> Record:
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    before = _cpu_of_ended_children()
    with (
        subprocess.Popen(
            [sys.executable, "-P", "-m", "afterword", *words],
            cwd=project,
            env=environment | ({"AFTERWORD_HOME": home} if home else {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        ) as command,
        _timed(command.pid, Locations.find(home)) as figures,
    ):
        try:
            output, _ = command.communicate(step.input, _WAIT_SECONDS)
        finally:
            command.kill()
    if command.returncode:
        raise BenchmarkError(f"`{step.line}` failed: {output[-3000:]}")
    return figures | {"cpu": _cpu_of_ended_children() - before}


@contextmanager
def _timed(pid: int, locations: Locations) -> Iterator[Record]:
    """Time a process, while a second writer takes the lock again and again and writes nothing.

    `lock` is that writer's longest wait. `lock_cpu` is the most CPU time that the process used
    during one wait, which other load on the machine does not inflate.
    """
    process, used, is_done = psutil.Process(pid), 0.0, threading.Event()
    figures = {"lock": 0.0, "lock_cpu": 0.0}

    def cpu() -> float:
        nonlocal used
        with suppress(psutil.NoSuchProcess):
            used = sum(process.cpu_times()[:2])
        return used

    def probe() -> None:
        with closing(Database(locations, wait_seconds=_WAIT_SECONDS)) as database:
            while not is_done.wait(_PROBE_PAUSE_SECONDS):
                asked, asked_cpu = time.perf_counter(), cpu()
                with database.write():
                    figures["lock"] = max(figures["lock"], time.perf_counter() - asked)
                    figures["lock_cpu"] = max(figures["lock_cpu"], cpu() - asked_cpu)

    with ThreadPoolExecutor(1) as pool:
        started, started_cpu, writer = time.perf_counter(), cpu(), pool.submit(probe)
        try:
            yield figures
            figures |= {"seconds": time.perf_counter() - started, "cpu": cpu() - started_cpu}
        finally:
            is_done.set()
        writer.result()


def _cpu_of_ended_children() -> float:
    return os.times().children_user + os.times().children_system


@contextmanager
def _mcp_server(project: Path) -> Iterator[tuple[int, Callable[..., None]]]:
    """Yield a real server's process id, and a function that sends it a request and waits."""
    command = [sys.executable, "-P", "-m", "afterword", "mcp", "--project", project]
    ids = count(1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    environment = os.environ | {"AFTERWORD_TOOLS": "all"}
    with subprocess.Popen(command, cwd=project, env=environment, **pipes) as server:
        watchdog = threading.Timer(_WAIT_SECONDS, server.kill)

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def call(method: str, **params: object) -> None:
            send(id=next(ids), method=method, params=params)
            reply = next((x for x in map(json.loads, server.stdout) if "id" in x), {})
            if "result" not in reply or reply["result"].get("isError"):
                raise BenchmarkError(f"The server failed at {params}: {reply}")

        watchdog.start()
        try:
            client = {"name": "benchmark", "version": "1"}
            call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
            send(method="notifications/initialized")
            yield server.pid, call
        finally:
            watchdog.cancel()
