"""Replays a repository's real sessions through the hooks of their own hosts.

Sessions overlap, so all their events go on one timeline. At each, the clock, the logs and the
clone are as they were then, and nothing later can be in the library.
"""

import bisect
import json
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks import sandbox
from benchmarks.replay.clone import Clone
from benchmarks.replay.host import CLAUDE_CODE, CODEX, FAULT, Host, start_servers
from benchmarks.replay.logs import Event, Log
from benchmarks.replay.machine import THIS_INSTALLATION, Machine, new_machine
from benchmarks.replay.repository import Repository
from benchmarks.replay.scoring import percent, tokens
from benchmarks.replay.servers import TYPING_SECONDS, wait_until_idle
from benchmarks.sandbox import Record
from benchmarks.targets import FITTING, HELD_OUT
from benchmarks.timing import milliseconds

FITTED_ON = ("git-sync", "context-evaluator")
INJECTIONS = sandbox.CACHE / "injections.jsonl"
_REPLY_END = 1500


@dataclass(frozen=True)
class HookRun:
    """One replayed hook: what it injected, and how long it took."""

    repository: str
    log: Log
    event: Event
    injected: str
    seconds: float
    cpu_seconds: float


def measure(
    folders: Sequence[Path], out: Path = INJECTIONS, afterword: Path = THIS_INSTALLATION
) -> Record:
    """The figures of each repository and group. Every injection is written to `out`."""
    repositories = [Repository(folder) for folder in folders]
    runs: list[HookRun] = []
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("w", encoding="utf-8") as lines:
        for repository in repositories:
            with new_machine(afterword) as machine:
                for run in _replay(machine, repository):
                    runs.append(run)
                    if run.injected:
                        print(_line(run, machine), file=lines, flush=True)
    sandbox.note(f"The injections are in {out}")
    groups = {x.name: [run for run in runs if run.repository == x.name] for x in repositories}
    groups[FITTING] = [run for run in runs if run.repository in FITTED_ON]
    groups[HELD_OUT] = [run for run in runs if run.repository not in FITTED_ON]
    return {name: _summary(each) for name, each in groups.items() if each}


class LogFile:
    """A log that is written again, as far as the replay has come."""

    def __init__(self, machine: Machine, log: Log) -> None:
        self.log, self.path = log, log.path(machine.home, machine.project)
        self._project, self._rows = machine.project, 0

    def grow(self, rows: int) -> None:
        if rows > self._rows:
            text = self.log.moved("".join(self.log.lines[self._rows : rows]), self._project)
            with self.path.open("ab") as file:
                file.write(text.encode())
            self._rows = rows
            os.utime(self.path, (self.log.times[rows - 1],) * 2)


def _replay(machine: Machine, repository: Repository) -> Iterator[HookRun]:
    files = [LogFile(machine, log) for log in repository.logs()]
    timeline = sorted(
        ((x, event) for x in files if x.log.events for event in (_start(x.log), *x.log.events)),
        key=lambda each: each[1].time,
    )
    if not timeline:
        return
    sandbox.note(f"Replaying {repository.name}: {len(files)} logs, {len(timeline)} events")
    clone, hosts = Clone(machine, repository), {}
    machine.set_clock(timeline[0][1].time)
    for name in (CLAUDE_CODE, CODEX):
        machine.install(name)
    machine.catch_up()  # Installs the model, if this is the first run.
    with ExitStack() as stack:
        # With a library of its own, this server only keeps the model loaded for all sessions.
        # Otherwise the prompt after a session's end, hours later in life, would find no model.
        spare = {"AFTERWORD_HOME": str(machine.home / "spare")}
        model_servers = start_servers(machine, CLAUDE_CODE, **spare).values()
        for server in model_servers:
            stack.callback(server.close)
        for file, event in timeline:
            log = file.log
            for other in files:
                if other is not file:
                    other.grow(bisect.bisect_left(other.log.times, event.time))
            machine.set_clock(event.time)
            if is_new := file not in hosts:
                clone.advance(event.time)
            clone.switch(event.branch)
            if is_new:
                machine.catch_up()
                host = Host(machine, log.host, log.session, file.path)
                hosts[file] = stack.enter_context(closing(host))
            if event.name == "UserPromptSubmit":
                wait_until_idle([*model_servers, *hosts[file].servers.values()])
            file.grow(event.rows)
            machine.set_clock(event.time)
            started, cpu_started = time.perf_counter(), _children_seconds()
            injected = _send(hosts[file], machine, log, event, is_new)
            spent = time.perf_counter() - started, _children_seconds() - cpu_started
            yield HookRun(repository.name, log, event, injected, *spent)
            if event is log.events[-1]:
                hosts[file].event("SessionEnd", reason="other")
                hosts[file].close()


def _start(log: Log) -> Event:
    """Return a session's start event. By then Codex has logged its header, Claude Code nothing."""
    return Event("SessionStart", int(log.host == CODEX), log.times[0] - TYPING_SECONDS, log.branch)


def _send(host: Host, machine: Machine, log: Log, event: Event, is_new: bool) -> str:
    if event.name == "SessionStart":
        source = "startup" if is_new else "compact"
        return host.event(event.name, source, source=source)
    prompt, reply = json.loads(
        log.moved(json.dumps([event.prompt, event.reply], ensure_ascii=False), machine.project)
    )
    if event.name == "Stop":
        return host.event(event.name, last_assistant_message=reply, stop_hook_active=False)
    return host.event(event.name, prompt=prompt)


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _line(run: HookRun, machine: Machine) -> str:
    record = {
        "repository": run.repository,
        "session": run.log.session,
        "row": run.event.rows,
        "event": run.event.name,
        "prompt": run.event.prompt,
        "previous_reply": run.event.previous_reply[-_REPLY_END:],
        "reply": run.event.reply,
        "injected": run.injected,
    }
    # The temporary folder's name would tell one run from another.
    line = run.log.moved(json.dumps(record, ensure_ascii=False), machine.project)
    return json.dumps(json.loads(line.replace(str(machine.home), "~")))


def _summary(runs: Sequence[HookRun]) -> Record:
    prompts = [run for run in runs if run.event.name == "UserPromptSubmit"]
    spent: Counter[tuple[str, str]] = Counter()
    for run in runs:
        spent[run.repository, run.log.session] += tokens(run.injected)
    seconds, cpu_seconds = [x.seconds for x in prompts], [x.cpu_seconds for x in prompts]
    return {
        "sessions": len(spent),
        "prompts": len(prompts),
        "injected": percent(sum(bool(run.injected) for run in prompts), len(prompts)),
        "mean_tokens": fmean(spent.values()),
        "most_tokens": max(spent.values()),
        "hook_p50": milliseconds(seconds, 50) if prompts else None,
        "hook_p95": milliseconds(seconds, 95) if prompts else None,
        "hook_cpu_p50": milliseconds(cpu_seconds, 50) if prompts else None,
        "faults": sum(FAULT in run.injected for run in runs),
    }
