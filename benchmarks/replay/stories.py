"""Replays stories through a host's hooks, by default Claude Code's.

Each story gets a new home folder and repository. Its past is written as logs, and its probing
sessions run live. Nobody reviews, and the model never calls a memory tool.
"""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Protocol

from benchmarks import sandbox
from benchmarks.recorded_notes import ANSWERS_VARIABLE, FILE_NAME
from benchmarks.replay.host import CLAUDE_CODE, Host
from benchmarks.replay.machine import Machine, new_machine
from benchmarks.replay.product import THIS_INSTALLATION, Product
from benchmarks.replay.scoring import SessionScore, summary
from benchmarks.replay.servers import wait_until_idle
from benchmarks.replay.story import Story, stories_in
from benchmarks.replay.transcript import Transcript
from benchmarks.sandbox import Record
from benchmarks.targets import CROWDED, DECISIONS, FITTING, HELD_OUT

OWN_FITTING = sandbox.ROOT / "benchmarks/data/stories/fit"
OWN_HELD_OUT = sandbox.ROOT / "benchmarks/data/stories/held-out"


class Player(Protocol):
    """A host's running session. Each step returns the context that its hooks add."""

    pids: list[int]

    def start(self) -> str: ...
    def prompt(self, text: str) -> str: ...
    def call(self, tool: Record) -> str: ...
    def stop(self, reply: str) -> str: ...
    def close(self) -> None: ...


class ClaudeCode:
    """A session of Claude Code, and its transcript."""

    def __init__(self, machine: Machine, branch: str) -> None:
        self._log = Transcript(machine, branch, None)
        self._host = Host(machine, CLAUDE_CODE, self._log.id, self._log.path)
        self.pids = self._host.pids

    def start(self) -> str:
        return self._host.start()

    def prompt(self, text: str) -> str:
        added = self._host.prompt(text)
        self._log.prompt(text)
        return added

    def call(self, tool: Record) -> str:
        return self._log.run(tool, self._host)

    def stop(self, reply: str) -> str:
        self._log.reply(reply)
        return self._host.stop(reply)

    def close(self) -> None:
        with closing(self._host):
            self._host.event("SessionEnd", reason="prompt_input_exit")


def measure(data: Path | None, product: Product = THIS_INSTALLATION) -> Record:
    """The figures of each group that has stories."""
    fitting = stories_in(OWN_FITTING, *([data / "stories/weeks"] if data else []))
    held_out = stories_in(OWN_HELD_OUT)
    groups = {
        FITTING: (fitting, []),
        HELD_OUT: (held_out, []),
        CROWDED: (held_out, fitting + held_out),
        DECISIONS: (stories_in(data / "stories/decisions") if data else [], []),
    }
    return {name: measure_group(*group, product) for name, group in groups.items() if group[0]}


def measure_with_notes() -> Record:
    """The figures of the project's own stories, when the person's model has taken notes."""
    groups = {FITTING: OWN_FITTING, HELD_OUT: OWN_HELD_OUT}
    return {name: measure_group(stories_in(x), notes=True) for name, x in groups.items()}


def measure_group(
    stories: Sequence[Story],
    crowd: Sequence[Story] = (),
    product: Product = THIS_INSTALLATION,
    *,
    show: bool = False,
    notes: bool = False,
) -> Record:
    """Replay and score stories. The other stories in `crowd` become each one's earlier past.

    With `notes`, a story's past is distilled from the answers that are recorded in its folder.
    """
    play = partial(replay, crowd=crowd, product=product, show=show, notes=notes)
    with ThreadPoolExecutor(1 if show else os.cpu_count()) as pool:
        return summary([score for scores in pool.map(play, stories) for score in scores])


def replay(
    story: Story,
    crowd: Sequence[Story] = (),
    product: Product = THIS_INSTALLATION,
    *,
    show: bool = False,
    notes: bool = False,
    host: str = CLAUDE_CODE,
    player: Callable[[Machine, str], Player] = ClaudeCode,
) -> list[SessionScore]:
    """Score a story's probing sessions, which `player` plays on a branch as `host` would."""
    sandbox.note(f"Replaying {story.folder.name} in {host}")
    scores = [SessionScore(story.facts) for _ in story.probes]
    with new_machine(product) as machine:
        _write_past(machine, story, crowd)
        machine.install(host)
        if notes:
            machine.env[ANSWERS_VARIABLE] = str(story.folder / FILE_NAME)
        for session, score in zip(story.probes, scores, strict=True):
            machine.catch_up()
            branch = session.get("branch", "main")
            machine.git("checkout", "-q", "-B", branch)
            with closing(player(machine, branch)) as playing:
                _probe(playing, session, score, show)
    return scores


def _write_past(machine: Machine, story: Story, crowd: Sequence[Story]) -> None:
    last_day = max((each["day"] for each in story.past), default=0)
    start = datetime.now(UTC) - timedelta(days=last_day + 2)
    _commit(machine, story.commits, start)
    others = [x for each in crowd if each.folder != story.folder for x in each.past + each.probes]
    for number, session in enumerate(others):
        _write_log(machine, session, start - timedelta(hours=12 * (len(others) - number)))
    for number, session in enumerate(story.past):
        _write_log(machine, session, start + timedelta(days=session["day"], minutes=number))


def _commit(machine: Machine, commits: Sequence[Record], start: datetime) -> None:
    stream = []
    for number, commit in enumerate(commits):
        when = int((start + timedelta(days=commit["day"], seconds=number)).timestamp())
        stream.append(f"commit refs/heads/main\ncommitter dev <dev@example.test> {when} +0000\n")
        stream.append(f"data {len(commit['message'].encode())}\n{commit['message']}\n")
        body = f"# {number}\n"
        stream += (f"M 644 inline {path}\ndata {len(body)}\n{body}\n" for path in commit["files"])
    machine.git("fast-import", "--quiet", stdin="".join(stream).encode())
    machine.git("reset", "-q", "--hard")


def _write_log(machine: Machine, session: Record, start: datetime) -> None:
    log = Transcript(machine, session.get("branch", "main"), start)
    for turn in session["turns"]:
        log.prompt(turn["prompt"])
        for tool in turn["tools"]:
            log.result(log.call(tool))
        log.reply(turn["reply"])


def _probe(host: Player, session: Record, score: SessionScore, show: bool) -> None:
    def moment(cause: str, added: str, need: list[str] | None, kind: str) -> None:
        is_delivered = score.moment(added, need, kind)
        if show and (need or added):
            verdict = f"{'HIT' if is_delivered else 'MISS'} {need}" if need else ""
            print(f"--- {verdict} {cause[:160]!r}\n{added}")

    opening = host.start()
    wait_until_idle(host.pids)
    for number, turn in enumerate(session["turns"]):
        added = host.prompt(turn["prompt"])
        if number == 0:
            moment("start", f"{opening}\n{added}".strip(), session["start_need"], "start")
            added = ""
        moment(turn["prompt"], added, turn["need"], turn.get("kind") or "prompt")
        for tool in turn["tools"]:
            at_tool = host.call(tool)
            cause = json.dumps(tool["input"], ensure_ascii=False)
            moment(cause, at_tool, tool.get("need"), "tool")
            added += at_tool
        if number and turn["need"] == [] and not any(x.get("need") for x in turn["tools"]):
            score.silences.append(not added)
        score.spend(host.stop(turn["reply"]))
