"""Plays labelled coding prompts, each with the agent's first move, through Claude Code's hooks."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass

import afterword
from afterword.api.evaluation import LabelledQuery, QueryResult
from benchmarks import libraries, quality, sandbox, vectors
from benchmarks.corpora import Corpus, Sets
from benchmarks.replay.host import CLAUDE_CODE, FAULT, Host
from benchmarks.replay.machine import Machine, new_machine
from benchmarks.replay.product import THIS_INSTALLATION
from benchmarks.replay.servers import wait_until_idle
from benchmarks.replay.transcript import Transcript
from benchmarks.sandbox import BenchmarkError, Record

AT_THE_PROMPT, WITH_THE_MOVE = "At the prompt alone", "With the first move"

_SMALL_TALK = LabelledQuery("ok", {})
_SHORT_ID = re.compile(r"\[([0-9a-f]{8,32})\] \d{4}-\d\d-\d\d ")


@dataclass(frozen=True)
class _Shown:
    """The short ids that one session had been given, after its prompt and after the move."""

    at_prompt: set[str]
    with_move: set[str]


def measure(sets: Sets) -> Record:
    """The figures by moment, then by set, of the corpora that have first moves."""
    figures: Record = {}
    for name, corpora in sets.items():
        if chosen := [corpus for corpus in corpora if corpus.first_moves is not None]:
            results = _results(chosen)
            for moment in (AT_THE_PROMPT, WITH_THE_MOVE):
                by_corpus = [
                    (x.name, each[moment]) for x, each in zip(chosen, results, strict=True)
                ]
                figures.setdefault(moment, {})[name] = quality.summary(by_corpus)
    return figures


def _results(corpora: Sequence[Corpus]) -> list[dict[str, list[QueryResult]]]:
    with ExitStack() as stack, ThreadPoolExecutor(os.cpu_count()) as pool:
        machines = [stack.enter_context(new_machine(THIS_INSTALLATION)) for _ in corpora]
        # Loading changes this process's environment, so it ends before any thread starts.
        refs = [*map(_load, machines, corpora)]
        return list(pool.map(_play, machines, corpora, refs))


def _load(machine: Machine, corpus: Corpus) -> dict[str, set[str]]:
    """Import the corpus, and return the refs that each short id stands for."""
    vectors.model()
    with machine.entered(), vectors.remembered(), afterword.open(machine.project) as library:
        libraries.load(library, corpus.records)
        libraries.require_vectors(library)
        return {x.short_id: {x.ref, *x.refs} for x in library.describe(library.memories())}


def _play(
    machine: Machine, corpus: Corpus, refs: Mapping[str, set[str]]
) -> dict[str, list[QueryResult]]:
    def result(case: LabelledQuery, shown: set[str]) -> QueryResult:
        def names(ids: set[str]) -> list[str]:
            return [min(refs.get(x, set()) & case.relevant.keys(), default=x) for x in ids]

        return QueryResult(case, (), names(shown - standing), names(standing))

    sandbox.note(f"Playing the first moves of {corpus.name}")
    machine.install(CLAUDE_CODE)
    log = Transcript(machine, "main", None)
    with closing(Host(machine, CLAUDE_CODE, log.id, log.path)) as host:
        host.start()
        wait_until_idle(host.pids)
        standing = _session(machine, host, _SMALL_TALK, {}).at_prompt
        moves = corpus.first_moves or {}
        shown = [(x, _session(machine, host, x, moves.get(x.line, {}))) for x in corpus.cases]
    return {
        AT_THE_PROMPT: [result(case, each.at_prompt) for case, each in shown],
        WITH_THE_MOVE: [result(case, each.with_move) for case, each in shown],
    }


def _session(machine: Machine, host: Host, case: LabelledQuery, move: Record) -> _Shown:
    log = Transcript(machine, "main", None)
    host.switch_session(log.id, log.path)
    at_prompt = with_move = f"{host.start('clear')}\n{host.prompt(case.query)}"
    log.prompt(case.query)
    if move.get("command"):
        tool = {"name": "Bash", "input": {"command": move["command"]}, "say": move.get("say")}
        with_move += log.run(tool | {"output": "", "is_error": False}, host)
    # No session may become the history of the next.
    log.path.unlink()
    if FAULT in with_move:
        raise BenchmarkError(f"A hook failed: {with_move}")
    return _Shown({*_SHORT_ID.findall(at_prompt)}, {*_SHORT_ID.findall(with_move)})
