"""Replays a repository's real sessions through the hooks of their own hosts.

Sessions overlap, so all their events go on one timeline. At each, the clock, the logs and the
clone are as they were then, and nothing later can be in the library.
"""

import bisect
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks import sandbox
from benchmarks.recorded_notes import ANSWERS_VARIABLE, OPEN_VARIABLE
from benchmarks.replay.calls import Call
from benchmarks.replay.clone import Clone
from benchmarks.replay.host import CLAUDE_CODE, CODEX, FAULT, TOOL_EVENTS, Host, start_servers
from benchmarks.replay.log_file import LogFile
from benchmarks.replay.logs import Event, Log
from benchmarks.replay.machine import Machine, new_machine
from benchmarks.replay.product import THIS_INSTALLATION, Product
from benchmarks.replay.repository import Repository
from benchmarks.replay.scoring import percent, tokens
from benchmarks.replay.servers import wait_until_idle
from benchmarks.sandbox import Record
from benchmarks.targets import FITTING, HELD_OUT

FITTED_ON = ("git-sync", "context-evaluator")
INJECTIONS = sandbox.CACHE / "injections.jsonl"
_SHOWN_CHARACTERS = 1500
_NEXT_CALLS = 3


@dataclass(frozen=True)
class HookRun:
    """One replayed event, and what its hooks injected."""

    repository: str
    log: Log
    event: Event
    injected: str


def measure(
    folders: Sequence[Path],
    out: Path = INJECTIONS,
    product: Product = THIS_INSTALLATION,
    limit: int | None = None,
    answers: Path | None = None,
) -> Record:
    """The figures of each repository and group. Every injection is written to `out`.

    With a `limit`, only so many of each repository's last sessions run, and the rest are its past.
    With a file of recorded `answers`, the sessions that have ended are distilled.
    """

    def replay(repository: Repository) -> tuple[list[HookRun], list[Record]]:
        with new_machine(product) as machine:
            if answers:
                machine.env[ANSWERS_VARIABLE] = str(answers.resolve())
            runs = list(_replay(machine, repository, limit))
            return runs, [_record(run, machine) for run in runs if run.injected]

    repositories = [Repository(folder) for folder in folders]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(replay, repositories))
    out.parent.mkdir(parents=True, exist_ok=True)
    sandbox.write_records(out, (record for _, records in results for record in records))
    sandbox.note(f"The injections are in {out}")
    runs = [run for each, _ in results for run in each]
    groups = {x.name: [run for run in runs if run.repository == x.name] for x in repositories}
    groups[FITTING] = [run for run in runs if run.repository in FITTED_ON]
    groups[HELD_OUT] = [run for run in runs if run.repository not in FITTED_ON]
    return {name: _summary(each) for name, each in groups.items() if each}


def _replay(machine: Machine, repository: Repository, limit: int | None) -> Iterator[HookRun]:
    files = [LogFile(machine, log) for log in repository.logs()]
    live = sorted((x for x in files if x.log.events), key=lambda file: file.start.time)
    timeline = sorted(
        ((x, event) for x in live[-(limit or 0) :] for event in (x.start, *x.log.events)),
        key=lambda each: each[1].time,
    )
    if not timeline:
        return
    sandbox.note(f"Replaying {repository.name}: {len(files)} logs, {len(timeline)} events")
    clone, hosts = Clone(machine, repository), {}
    machine.set_clock(timeline[0][1].time)
    machine.install(CLAUDE_CODE, CODEX)
    machine.catch_up()  # Installs the model, if this is the first run.
    with ExitStack() as stack:
        # With a library of its own, this server only keeps the model loaded for all sessions.
        # Otherwise the prompt after a session's end, hours later in life, would find no model.
        spare = {"AFTERWORD_HOME": str(machine.home / "spare")}
        model_servers = start_servers(machine, CLAUDE_CODE, **spare).values()
        for server in model_servers:
            stack.enter_context(closing(server)).connect()
        for file, event in timeline:
            log = file.log
            for other in files:
                if other is not file:
                    other.grow(bisect.bisect_left(other.log.times, event.time))
            machine.set_clock(event.time)
            if event is file.start:
                clone.advance(event.time)
            clone.switch(event.branch)
            if event is file.start:
                still_open = (x.log.session for x in files if x.log.times[-1] >= event.time)
                machine.env[OPEN_VARIABLE] = " ".join(still_open)
                machine.catch_up()
                host = Host(machine, log.host, log.session, file.path)
                hosts[file] = stack.enter_context(closing(host))
            if event.name == "UserPromptSubmit":
                wait_until_idle([*(x.pid for x in model_servers), *hosts[file].pids])
            machine.set_clock(event.time)
            yield HookRun(repository.name, log, event, file.send(hosts[file], event))
            if event is log.events[-1]:
                hosts[file].event("SessionEnd", reason="other")
                hosts[file].close()


def _record(run: HookRun, machine: Machine) -> Record:
    record = {
        "repository": run.repository,
        "session": run.log.session,
        "row": run.event.rows,
        "event": run.event.name,
        "prompt": run.event.prompt,
        "previous_reply": run.event.previous_reply[-_SHOWN_CHARACTERS:],
        **(_context_of(run.event.calls) if run.event.calls else {}),
        "reply": run.event.reply,
        "injected": run.injected,
    }
    # The temporary folder's name would tell one run from another.
    line = run.log.moved(json.dumps(record, ensure_ascii=False), machine.project)
    return json.loads(line.replace(str(machine.home), "~"))


def _context_of(calls: Sequence[Call]) -> Record:
    """What somebody needs to judge an injection at these calls."""

    def described(call: Call) -> str:
        return f"{call.tool} {json.dumps(call.input, ensure_ascii=False)}"[:_SHOWN_CHARACTERS]

    steps, call = [], calls[-1]
    while call.following and len(steps) < _NEXT_CALLS:
        said = call.following.said if call.following.said != call.said else ""
        call = call.following
        steps.append({"said": said[:_SHOWN_CHARACTERS], "call": described(call)})
    return {
        "said": calls[0].said[-_SHOWN_CHARACTERS:],
        "call": "\n".join(map(described, calls)),
        "error": "\n".join(x.output[-_SHOWN_CHARACTERS:] for x in calls if x.has_failed),
        "next": steps,
    }


def _summary(runs: Sequence[HookRun]) -> Record:
    spent: Counter[tuple[str, str]] = Counter()
    for run in runs:
        # A subagent has a context of its own.
        is_subagent = run.event.name == "SubagentStart"
        spent[run.repository, run.log.session] += 0 if is_subagent else tokens(run.injected)
    events = Counter(run.event.name for run in runs)
    injections = [run for run in runs if run.injected]
    injected = Counter(run.event.name for run in injections)
    at_tools = (run for run in injections if run.event.name in TOOL_EVENTS)
    calls = events["PreToolUse"]
    return {
        "sessions": len(spent),
        "prompts": events["UserPromptSubmit"],
        "injected": percent(injected["UserPromptSubmit"], events["UserPromptSubmit"]),
        "calls": calls,
        "calls_injected": percent(len({id(run.event.calls[0]) for run in at_tools}), calls),
        **{name: percent(injected[name], calls) for name in TOOL_EVENTS},
        "subagents": events["SubagentStart"],
        "subagents_injected": percent(injected["SubagentStart"], events["SubagentStart"]),
        "mean_tokens": fmean(spent.values()),
        "most_tokens": max(spent.values()),
        "faults": sum(FAULT in run.injected for run in runs),
    }
