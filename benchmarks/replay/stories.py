"""Replays stories through Claude Code's hooks.

Each story gets a new home folder and repository. Its past is written as logs, and its probing
sessions run live. Nobody reviews, and the model never calls a memory tool.
"""

import json
import uuid
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import sandbox
from benchmarks.replay.host import CLAUDE_CODE, Host
from benchmarks.replay.machine import THIS_INSTALLATION, Machine, new_machine
from benchmarks.replay.scoring import SessionScore, summary
from benchmarks.replay.servers import wait_until_idle
from benchmarks.replay.story import Story, stories_in
from benchmarks.replay.transcript import Transcript
from benchmarks.sandbox import Record
from benchmarks.targets import CROWDED, DECISIONS, FITTING, HELD_OUT

OWN_FITTING = sandbox.ROOT / "benchmarks/data/stories/fit"
OWN_HELD_OUT = sandbox.ROOT / "benchmarks/data/stories/held-out"


def measure(data: Path | None) -> Record:
    """The figures of each group that has stories."""
    fitting = stories_in(OWN_FITTING, *([data / "stories/weeks"] if data else []))
    held_out = stories_in(OWN_HELD_OUT)
    groups = {
        FITTING: (fitting, []),
        HELD_OUT: (held_out, []),
        CROWDED: (held_out, fitting + held_out),
        DECISIONS: (stories_in(data / "stories/decisions") if data else [], []),
    }
    return {name: measure_group(*group) for name, group in groups.items() if group[0]}


def measure_group(
    stories: Sequence[Story],
    crowd: Sequence[Story] = (),
    *,
    afterword: Path = THIS_INSTALLATION,
    show: bool = False,
) -> Record:
    """Replay and score stories. The other stories in `crowd` become each one's earlier past."""
    scores = []
    for story in stories:
        sandbox.note(f"Replaying {story.folder.name}")
        with new_machine(afterword) as machine:
            _write_past(machine, story, crowd)
            machine.install(CLAUDE_CODE)
            for session in story.probes:
                machine.catch_up()
                scores.append(SessionScore(story.facts))
                _probe(machine, session, scores[-1], show)
    return summary(scores)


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
            log.result(tool, log.call(tool))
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
        opening = host.event("SessionStart", "startup", source="startup")
        wait_until_idle(host.servers.values())
        for number, turn in enumerate(session["turns"]):
            added = host.event("UserPromptSubmit", prompt=turn["prompt"])
            log.prompt(turn["prompt"])
            if number == 0:
                moment("start", f"{opening}\n{added}".strip(), session["start_need"], "start")
                added = ""
            moment(turn["prompt"], added, turn["need"], turn.get("kind") or "prompt")
            for tool in turn["tools"]:
                at_tool = _run_tool(host, log, tool)
                cause = json.dumps(tool["input"], ensure_ascii=False)
                moment(cause, at_tool, tool.get("need"), "tool")
                added += at_tool
            if number and turn["need"] == [] and not any(x.get("need") for x in turn["tools"]):
                score.silences.append(not added)
            log.reply(turn["reply"])
            score.spend(
                host.event("Stop", last_assistant_message=turn["reply"], stop_hook_active=False)
            )
        host.event("SessionEnd", reason="prompt_input_exit")


def _run_tool(host: Host, log: Transcript, tool: Record) -> str:
    name, call = tool["name"], log.call(tool)
    added = [host.event("PreToolUse", name, **call)]
    if name == "Task":
        agent = {"agent_id": uuid.uuid4().hex, "agent_type": "general-purpose"}
        added.append(host.event("SubagentStart", **agent))
    output = log.result(tool, call)
    if tool["is_error"]:
        added.append(host.event("PostToolUseFailure", name, **call, error=output))
    else:
        response = {"stdout": output, "stderr": ""} if name == "Bash" else output
        added.append(host.event("PostToolUse", name, **call, tool_response=response))
    added.append(host.event("PostToolBatch", tool_calls=[call | {"tool_response": output}]))
    return "\n".join(filter(None, added))
