"""Times the installed hooks of Afterword and its peers, on real Claude Code sessions.

The products take turns at each turn of a session, so that a machine's changes of pace hit all.
"""

import random
import sys
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from statistics import fmean

import afterword
from benchmarks import sandbox, timing
from benchmarks.replay.homes import History, history_of
from benchmarks.replay.host import CLAUDE_CODE, FAULT, TOOL_EVENTS, Host
from benchmarks.replay.log_file import LogFile
from benchmarks.replay.logs import Event, Log
from benchmarks.replay.machine import Machine
from benchmarks.replay.product import THIS_INSTALLATION, Product
from benchmarks.replay.servers import wait_until_idle, working_in
from benchmarks.replay.transcript import transcript_path
from benchmarks.sandbox import BenchmarkError, Record

COPIES = (1, 10)
TURNS = 12
"""Most turns of one session."""
BARE_PYTHON = (sys.executable, "-I", "-S", "-c", "")

_EARLY_STARTS = 5
# A model takes seconds to write its next call. This lets a server finish what it put off.
_BETWEEN_CALLS_SECONDS = 0.005


def measure(
    folders: Sequence[Path],
    peers: Sequence[Product],
    copies: Sequence[int] = COPIES,
    turns: int = TURNS,
    *,
    fresh: bool = False,
) -> Record:
    """The figures by size of history, then by product."""
    timing.compile_package()
    with history_of(folders, fresh=fresh) as history:
        products = [THIS_INSTALLATION, *peers]
        return {
            f"{each * len(history.past):,} sessions": _measure(history, products, each, turns)
            for each in copies
        }


def _measure(history: History, products: Sequence[Product], copies: int, turns: int) -> Record:
    timers = [_Timer(history.machine(product, copies)) for product in products]
    ours, draw, python = timers[0].machine, random.Random(0), []
    with ours.entered(), afterword.open(ours.project) as library:
        messages = library.status().messages
    sandbox.note(f"Timing {len(history.probes)} sessions, after {messages:,} messages")
    for log in history.probes[:_EARLY_STARTS]:
        for timer in timers:
            timer.start_early(next(event.prompt for event in log.events if event.prompt))
    for log in history.probes:
        with ExitStack() as stack:
            players = [stack.enter_context(timer.session(log)) for timer in timers]
            for events in islice(_turns(log), turns):
                for play in draw.sample(players, len(players)):
                    play(events)
                wait_until_idle(working_in(ours.project))
                python.append(timing.seconds(ours.run, BARE_PYTHON))
    _require_work(ours, messages)
    return {
        "messages": messages,
        "python_p50": timing.milliseconds(python, 50),
        "products": {timer.machine.product.name: timer.figures() for timer in timers},
    }


def _require_work(machine: Machine, messages_before: int) -> None:
    """Raise if Afterword's hooks left out work, which would make them look fast."""
    with machine.entered(), afterword.open(machine.project) as library:
        if library.status().messages <= messages_before:
            raise BenchmarkError("The stops did not capture their turns.")
        retrievers = {each.name for each in library.audit.report().lanes}
    if "keyword" in retrievers and "meaning" not in retrievers:
        raise BenchmarkError("The prompts were matched without the model.")


def _turns(log: Log) -> Iterator[list[Event]]:
    turn: list[Event] = []
    for event in log.events:
        if turn and event.name == "UserPromptSubmit":
            yield turn
            turn = []
        turn.append(event)
    yield turn


class _Timer:
    """Plays sessions on one product's machine, and keeps how long the host waited."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._samples: defaultdict[str, list[float]] = defaultdict(list)
        self._calls: defaultdict[str, float] = defaultdict(float)
        self._injections: Counter[str] = Counter()

    def start_early(self, prompt: str) -> None:
        """Start a session while its server starts, and prompt at once, as a script does."""
        session = str(uuid.uuid4())
        log = transcript_path(self.machine.home, self.machine.project, session)
        self._settle()
        with closing(Host(self.machine, CLAUDE_CODE, session, log, connect=False)) as host:
            self._record("early_start", host.start(), host.seconds)
            host.connect()
            before = host.seconds
            self._record("early_prompt", host.prompt(prompt), host.seconds - before)

    @contextmanager
    def session(self, log: Log) -> Iterator[Callable[[Sequence[Event]], None]]:
        """Start a session whose server is up, and yield a function that plays a turn of it."""

        def play(events: Sequence[Event]) -> None:
            self._settle()
            for event in events:
                if event.name in ("PreToolUse", "Stop"):
                    time.sleep(_BETWEEN_CALLS_SECONDS)
                self._send(file, host, event)

        file = LogFile(self.machine, log)
        self._settle()
        with closing(Host(self.machine, CLAUDE_CODE, log.session, file.path)) as host:
            # `start_early` times a start beside a server that is itself still starting.
            self._settle()
            self._send(file, host, file.start)
            yield play

    def figures(self) -> Record:
        samples = self._samples | {"call": list(self._calls.values())}
        figures: Record = {"prompts_injected": self._injections["UserPromptSubmit"]}
        for name, each in samples.items():
            if each:
                figures |= {f"{name}_p{p}": timing.milliseconds(each, p) for p in (50, 95)}
                figures |= {f"{name}_mean": 1000 * fmean(each), f"{name}_count": len(each)}
        return figures

    def _settle(self) -> None:
        wait_until_idle(working_in(self.machine.project))

    def _send(self, file: LogFile, host: Host, event: Event) -> None:
        before = host.seconds
        injected = file.send(host, event)
        seconds = host.seconds - before
        is_compaction = event.name == "SessionStart" and event is not file.start
        self._record("compaction" if is_compaction else event.name, injected, seconds)
        if event.name in TOOL_EVENTS:
            self._calls[event.calls[0].id] += seconds

    def _record(self, name: str, injected: str, seconds: float) -> None:
        if FAULT in injected:
            raise BenchmarkError(f"A hook failed, so its time means nothing: {injected}")
        self._samples[name].append(seconds)
        self._injections[name] += bool(injected)
