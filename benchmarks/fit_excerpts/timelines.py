"""A project's messages and commits in chronological order, from a story or from real sessions."""

import random
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import afterword
from afterword.git.repository import Commit, newest_hashes, read_commits
from afterword.records import Action, Message, MessageMetadata
from afterword.text.error_lines import error_lines
from benchmarks import sandbox
from benchmarks.replay.repository import Repository
from benchmarks.replay.story import Story
from benchmarks.sandbox import Record

_START = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass
class Timeline:
    """The messages and commits to replay, and the prompts at which recall is probed."""

    name: str
    messages: list[Message]
    commits: list[Commit]
    story: Story | None = None
    probes: dict[str, Record] = field(default_factory=dict)
    """The story's turn for each probed prompt, by message id. Empty for a real prompt."""
    start_needs: dict[str, list[str]] = field(default_factory=dict)
    is_crowded: bool = False


def of_story(story: Story, crowd: Sequence[Story] = ()) -> Timeline:
    commits = [
        Commit(f"{n:040x}", _START + timedelta(days=each["day"]), each["message"], each["files"])
        for n, each in enumerate(story.commits)
    ]
    timeline = Timeline(story.folder.name, [], commits, story, is_crowded=bool(crowd))
    others = [x for each in crowd if each.folder != story.folder for x in each.past + each.probes]
    starts = [_START - timedelta(hours=12 * (len(others) - n)) for n in range(len(others))]
    starts += [_START + timedelta(days=x["day"], minutes=n) for n, x in enumerate(story.past)]
    today = starts[-1] + timedelta(days=2)
    starts += [today + timedelta(minutes=10 * n) for n in range(len(story.probes))]
    sessions = [*others, *story.past, *story.probes]
    for number, (session, start) in enumerate(zip(sessions, starts, strict=True)):
        messages = list(_messages(f"s{number}", session, start))
        timeline.messages += messages
        if start >= today:
            prompts = (each.id for each in messages if each.role == "user")
            timeline.probes |= zip(prompts, session["turns"], strict=True)
            timeline.start_needs[f"s{number}"] = session["start_need"]
    return timeline


def first_days(story: Story, seed: int) -> Timeline:
    """Return a timeline for a nearly empty library: a few past turns and one probing session."""
    rng = random.Random(f"{story.folder.name} {seed}")
    probe = rng.choice(story.probes)
    needs = {name for turn in probe["turns"] for name in turn["need"] or ()}
    patterns = [story.facts[name]["regex"] for name in sorted(needs)]
    share = rng.choice([0.0, 0.03, 0.15])

    def is_kept(turn: Record) -> bool:
        is_needed = any(re.search(x, turn["prompt"] + turn["reply"], re.I | re.S) for x in patterns)
        return rng.random() < (0.4 if is_needed else share)

    past = [each | {"turns": [*filter(is_kept, each["turns"])]} for each in story.past]
    return of_story(replace(story, past=past, probes=[probe]))


def of_repository(folder: Path) -> Timeline:
    repository = Repository(folder)
    with sandbox.scratch() as scratch, sandbox.isolated(scratch, model=False):
        (project := scratch / "project").mkdir()
        subprocess.run(["git", "init", "-q", project], check=True)
        (logs := scratch / "logs").mkdir()
        for number, log in enumerate(repository.logs()):
            text = "".join(f"{log.moved(line, project).rstrip()}\n" for line in log.lines)
            (logs / f"{number}.jsonl").write_text(text, encoding="utf-8")
        with afterword.open(project) as library:
            library.history.read(sorted(logs.iterdir()))
            with library.workspace.read() as txn:
                stored = txn.tables.messages.exportable(None)
                messages = sorted(
                    (_normalize_paths(x, project) for x in stored), key=lambda x: x.time
                )
        (project / ".git/objects/info/alternates").write_text(str(repository.objects), "utf-8")
        tip = repository.commit_before(messages[-1].time.timestamp())
        commits = read_commits(project, newest_hashes(project, 20_000, tip))
    probes = {
        each.id: {}
        for each in messages
        if each.role == "user" and each.metadata.opens_turn and not each.metadata.is_scripted
    }
    return Timeline(repository.name, messages, commits, probes=probes)


def _normalize_paths(message: Message, project: Path) -> Message:
    """Replace the scratch folder's path, so that label digests are the same on every run."""

    def normalize(text: str) -> str:
        return text.replace(str(project), "/project")

    actions = (
        replace(x, text=normalize(x.text), error=normalize(x.error))
        for x in message.metadata.actions
    )
    metadata = replace(message.metadata, actions=tuple(actions))
    return replace(message, text=normalize(message.text), metadata=metadata)


def _messages(name: str, session: Record, start: datetime) -> Iterator[Message]:
    for number, turn in enumerate(session["turns"]):
        for step, (role, text) in enumerate(
            [("user", turn["prompt"]), ("assistant", turn["reply"])]
        ):
            metadata = MessageMetadata(
                opens_turn=not step,
                branch=session.get("branch", "main"),
                actions=() if step else tuple(_actions(turn["tools"])),
            )
            yield Message(
                id=sandbox.digest(name, number, step) * 2,
                project="",
                session=name,
                role=role,
                text=text,
                time=start + timedelta(seconds=40 * number + 20 * step),
                metadata=metadata,
            )


def _actions(tools: Sequence[Record]) -> Iterator[Action]:
    for tool in tools:
        if tool["name"] in ("Edit", "Write"):
            yield Action("edit", tool["input"].get("file_path", ""))
        elif tool["name"] == "Bash" and tool["is_error"]:
            command = tool["input"]["command"]
            yield Action(
                "command", command, "failed", "\n".join(error_lines(command, tool["output"]))
            )
        elif tool["name"] == "Bash":
            yield Action("command", tool["input"]["command"])
