"""Picks the passages of a message whose evidence is strong enough to propose as memories."""

from dataclasses import dataclass
from typing import Literal

from afterword.records import Kind
from afterword.text.findings.evidence import weight_of
from afterword.text.findings.passages import Passage, passages
from afterword.text.findings.patterns import folded, shows
from afterword.text.findings.prose import sentences
from afterword.text.host_text import without_host_markup
from afterword.text.prompts import read_prompt
from afterword.text.secrets import redact

MAX_FINDINGS = 2

_DAYS = {Kind.PROGRESS: 14, Kind.NEXT: 30}
_TEMPORARY_DAYS = 14
# A forgotten instruction costs the person most, so it ranks above a fact as well attested.
_INSTRUCTION_BONUS = 1.5


@dataclass(frozen=True)
class Finding:
    text: str
    """The speaker's own words."""
    kind: Kind
    score: float
    """From 0 to 1, how surely it is worth keeping. An order, not a probability."""
    is_personal: bool = False
    """Whether it is a preference that holds in every project."""
    lasts_days: int | None = None


def find_statements(role: Literal["user", "assistant"], text: str) -> list[Finding]:
    """What `text` says that is worth keeping, best first. Usually nothing."""
    words = without_host_markup(text) if role == "user" else text
    best = _best(role, words)
    if not best or (role == "user" and read_prompt(text).fact is not None):
        return []
    # The whole message is scanned, since what marks a secret may stand outside its sentence.
    redacted = redact(words)
    return best if redacted == words else _best(role, redacted)


def _best(role: str, words: str) -> list[Finding]:
    found = passages(role, words, only_promising=True)
    weighed = [(weight_of(role, each.evidence), each) for each in found]
    best: list[Finding] = []
    for weight, passage in sorted(weighed, key=lambda pair: -pair[0]):
        if weight <= 0 or len(best) == MAX_FINDINGS:
            break
        if not any(_overlap(passage.text, kept.text) for kept in best):
            best.append(_finding(passage, weight))
    return sorted(best, key=lambda finding: -finding.score)


def _overlap(one: str, other: str) -> bool:
    return any(piece.strip() in other for line in one.splitlines() for piece in sentences(line))


def _finding(passage: Passage, weight: float) -> Finding:
    gist = folded(passage.text)
    is_personal = (
        passage.kind is Kind.PREFERENCE
        and shows("about_answers", gist)
        and shows("first_person", gist)
        and not shows("about_project", gist)
    )
    days = _DAYS.get(passage.kind, _TEMPORARY_DAYS if shows("temporary", gist) else None)
    weight += _INSTRUCTION_BONUS * (passage.kind in (Kind.RULE, Kind.PREFERENCE))
    score = round(0.5 + 0.5 * weight / (weight + 2), 2)
    return Finding(passage.text, passage.kind, score, is_personal, days)
