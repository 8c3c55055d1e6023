"""Replays stories through Claude Code's hooks.

Each story gets a new home folder and repository. Its past is written as logs, and its probing
sessions run live. Nobody reviews, and the model never calls a memory tool.
"""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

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

    def replay(story: Story) -> list[SessionScore]:
        sandbox.note(f"Replaying {story.folder.name}")
        scores = [SessionScore(story.facts) for _ in story.probes]
        with new_machine(product) as machine:
            _write_past(machine, story, crowd)
            machine.install(CLAUDE_CODE)
            if notes:
                machine.env[ANSWERS_VARIABLE] = str(story.folder / FILE_NAME)
            for session, score in zip(story.probes, scores, strict=True):
                machine.catch_up()
                _probe(machine, session, score, show)
        return scores

    with ThreadPoolExecutor(1 if show else os.cpu_count()) as pool:
        return summary([score for scores in pool.map(replay, stories) for score in scores])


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


def _probe(machine: Machine, session: Record, score: SessionScore, show: bool) -> None:
    def moment(cause: str, added: str, need: list[str] | None, kind: str) -> None:
        is_delivered = score.moment(added, need, kind)
        if show and (need or added):
            verdict = f"{'HIT' if is_delivered else 'MISS'} {need}" if need else ""
            print(f"--- {verdict} {cause[:160]!r}\n{added}")

    branch = session.get("branch", "main")
    machine.git("checkout", "-q", "-B", branch)
    log = Transcript(machine, branch, None)
    with closing(Host(machine, CLAUDE_CODE, log.id, log.path)) as host:
        opening = host.start()
        wait_until_idle(host.pids)
        for number, turn in enumerate(session["turns"]):
            added = host.prompt(turn["prompt"])
            log.prompt(turn["prompt"])
            if number == 0:
                moment("start", f"{opening}\n{added}".strip(), session["start_need"], "start")
                added = ""
            moment(turn["prompt"], added, turn["need"], turn.get("kind") or "prompt")
            for tool in turn["tools"]:
                at_tool = log.run(tool, host)
                cause = json.dumps(tool["input"], ensure_ascii=False)
                moment(cause, at_tool, tool.get("need"), "tool")
                added += at_tool
            if number and turn["need"] == [] and not any(x.get("need") for x in turn["tools"]):
                score.silences.append(not added)
            log.reply(turn["reply"])
            score.spend(host.stop(turn["reply"]))
        host.event("SessionEnd", reason="prompt_input_exit")
