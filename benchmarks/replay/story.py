"""A story: weeks of work in one project, with the facts that its later sessions need.

sessions.jsonl  `day`, `branch`, `start_need` and `turns`. A turn has `prompt`, `tools`, `reply`,
                `need` and `kind`; a tool call `say`, `name`, `input`, `output`, `is_error` and
                `need`. A need lists the facts that should be known by then, and `[]` marks a
                turn where nothing helps. Sessions whose `start_need` is null are the past.
facts.jsonl     `id`, a `regex` that recognizes it, and `replaced_by` if it was later reversed.
commits.jsonl   `day`, `message` and `files`.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks import sandbox
from benchmarks.sandbox import BenchmarkError, Record

_SESSIONS = "sessions.jsonl"
_FIRST_COMMIT_DAY = -200
_PROJECT_FILE = r"(?!\.\.|\.git/)[^/~].*[^/]"


@dataclass(frozen=True)
class Story:
    """A story's past sessions, probing sessions, facts and commits."""

    folder: Path
    past: list[Record]
    probes: list[Record]
    facts: dict[str, Record]
    commits: list[Record]
    """The first creates every file that a tool call names."""

    def facts_in(self, text: str) -> set[str]:
        return {name for name, x in self.facts.items() if re.search(x["regex"], text, re.I | re.S)}

    @classmethod
    def read(cls, folder: Path) -> "Story":
        sessions, facts, commits = (
            sandbox.read_records(folder / name) if (folder / name).exists() else []
            for name in (_SESSIONS, "facts.jsonl", "commits.jsonl")
        )
        if not sessions:
            raise BenchmarkError(f"{folder} is no story: it needs a {_SESSIONS}.")
        tools = (tool for each in sessions for turn in each["turns"] for tool in turn["tools"])
        paths = {tool["input"].get("file_path") or "" for tool in tools}
        first = {
            "day": min([_FIRST_COMMIT_DAY, *(each["day"] for each in commits)]),
            "message": "Initial commit",
            "files": sorted(path for path in paths if re.fullmatch(_PROJECT_FILE, path)),
        }
        return cls(
            folder.resolve(),
            [each for each in sessions if each["start_need"] is None],
            [each for each in sessions if each["start_need"] is not None],
            {fact["id"]: fact for fact in facts},
            [first, *commits],
        )


def stories_in(*folders: Path) -> list[Story]:
    return [Story.read(x.parent) for each in folders for x in sorted(each.glob(f"*/{_SESSIONS}"))]
