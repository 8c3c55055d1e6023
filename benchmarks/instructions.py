"""The labelled spans on which standing instructions and candidates are fitted and measured.

All labels are model-labelled. Spans of stories and of real sessions are labelled by digest, so
that no real text is kept here. A span labelled `maybe` is not fitted on.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from afterword.history.logs import LoggedMessage, read_log
from afterword.text.instructions import min_logit_for
from afterword.text.spans import typed_spans
from benchmarks.candidates import SHORT_LIVED

DATA = Path(__file__).parent / "data" / "instructions"
STORIES = DATA.parent / "stories" / "fit"
REPOSITORIES = ("git-sync", "context-evaluator")
"""Other repositories of real sessions are held out."""

_EARLIER_SETS = ("development", "varied")


@dataclass(frozen=True)
class Example:
    """One labelled span."""

    text: str
    label: str
    """`yes`, `no` or `maybe`."""
    source: str
    """`written`, `story` or `real`."""
    group: str
    """Cross-validation leaves out whole groups."""
    floor: float
    """The first stage's threshold for the message that it is from."""


@dataclass(frozen=True)
class Story:
    """A story's prompts, and patterns for its facts."""

    name: str
    prompts: list[str]
    facts: list[re.Pattern[str]]
    """Those that the person states."""


def digest(span: str) -> str:
    return hashlib.sha256(span.encode()).hexdigest()[:16]


def stories(more_folders: Iterable[Path]) -> list[Story]:
    found = {}
    for file in (x for folder in (STORIES, *more_folders) for x in folder.glob("*/facts.jsonl")):
        sessions = _rows(file.with_name("sessions.jsonl"))
        found[file.parent.name] = Story(
            file.parent.name,
            [turn["prompt"] for session in sessions for turn in session["turns"]],
            [re.compile(x["regex"], re.IGNORECASE) for x in _rows(file) if x["source"] == "user"],
        )
    return [found[name] for name in sorted(found)]


def real_messages(logs: Path) -> Iterator[tuple[str, str]]:
    """Yield the person's messages with their repository. `logs` has a folder for each."""
    for repository in REPOSITORIES:
        for file in sorted((logs / repository).glob("*.jsonl")):
            for item in read_log(file):
                is_prompt = isinstance(item, LoggedMessage) and item.role == "user"
                if is_prompt and not (item.is_scripted or item.is_rewound):
                    yield repository, item.text


def examples(logs: Path, told: Iterable[Story]) -> list[Example]:
    prompts = ((story.name, prompt) for story in told for prompt in story.prompts)
    found = [
        *_labelled("story", prompts, DATA / "stories.tsv"),
        *_labelled("real", real_messages(logs), DATA / "real.tsv"),
        *written(),
    ]
    return list({each.text: each for each in reversed(found)}.values())[::-1]


def written() -> Iterator[Example]:
    """Yield the spans of the model-written messages.

    A positive message with several spans is skipped, since its label does not say which one it is
    for.
    """
    messages = [
        (text, {"+": "yes", "-": "no"}[line[0]], file.stem)
        for file in sorted(DATA.glob("*.txt"))
        for line in file.read_text(encoding="utf-8").splitlines()
        if (text := line[2:].replace("\\n", "\n"))
    ]
    for name in _EARLIER_SETS:
        for row in _rows(DATA.parent / "candidates" / f"{name}.jsonl"):
            if row["role"] == "user":
                is_lasting = row["keep"] not in (None, *SHORT_LIVED)
                messages.append((row["text"], "yes" if is_lasting else "no", name))
    for text, label, group in messages:
        spans = typed_spans(text)
        if label == "no" or len(spans) == 1:
            yield from (
                Example(span, label, "written", group, min_logit_for(spans)) for span in spans
            )


def _labelled(source: str, messages: Iterable[tuple[str, str]], file: Path) -> Iterator[Example]:
    labels = dict(line.split() for line in file.read_text(encoding="utf-8").splitlines())
    for group, message in messages:
        spans = typed_spans(message)
        for span in spans:
            if label := labels.get(digest(span)):
                yield Example(span, label, source, group, min_logit_for(spans))


def _rows(file: Path) -> list[dict]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
