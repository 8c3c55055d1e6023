"""Judges the sentences of a message and cuts out those that stand alone as a memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from afterword.records import Kind
from afterword.text.display import estimate_tokens
from afterword.text.findings.prose import Paragraph, paragraphs, sentences
from afterword.text.findings.rules import Rule, cued_rules, folded, may_hold_cue, pattern, shows
from afterword.text.prompts import read_prompt, without_host_markup
from afterword.text.secrets import REDACTED, find_secrets

MAX_FINDINGS = 2
MAX_LENGTH = 600
MAX_PROCEDURE_LENGTH = 1500

_MIN_TOKENS = 4
_MAX_FOLLOWING = 2
# People and agents state conclusions first or last. The middle of a long message is material.
_EDGE_LENGTH = 2500
# Rules below this score rest on wording that lessons and requests for help also use.
_SURE = 0.7
_DAYS = {Kind.PROGRESS: 14, Kind.NEXT: 30}
_TEMPORARY_DAYS = 14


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
    prose = _edges(paragraphs(words))
    spoken = "".join(f"\n{paragraph.text[:_EDGE_LENGTH]}" for paragraph in prose).lower()
    is_generic = len(spoken) > 150 and shows(f"generic_{role}", spoken)
    if is_generic and role == "assistant":
        return []
    floor = _SURE if is_generic else 0.0
    found = [finding for paragraph in prose for finding in _findings(role, paragraph, floor)]
    if not found or REDACTED in words or find_secrets(words):
        return []
    if role == "user" and read_prompt(text).fact is not None:
        return []
    best: list[Finding] = []
    for finding in sorted(found, key=lambda finding: -finding.score):
        if not any(finding.text in kept.text or kept.text in finding.text for kept in best):
            best.append(finding)
            if len(best) == MAX_FINDINGS:
                break
    return best


def _edges(prose: list[Paragraph]) -> list[Paragraph]:
    total = sum(len(paragraph.text) for paragraph in prose)
    if total <= 2 * _EDGE_LENGTH:
        return prose
    kept = []
    position = 0
    for paragraph in prose:
        end = position + len(paragraph.text)
        is_near_edge = position < _EDGE_LENGTH or end > total - _EDGE_LENGTH
        if is_near_edge and len(paragraph.text) <= 2 * _EDGE_LENGTH:
            kept.append(paragraph)
        position = end
    return kept


def _findings(role: str, paragraph: Paragraph, floor: float) -> Iterator[Finding]:
    if paragraph.is_item:
        floor = _SURE
    # Most paragraphs hold no cue, and one look at the whole costs less than one per sentence.
    if len(paragraph.text) > 100 and not may_hold_cue(role, folded(paragraph.text)):
        return
    parts = sentences(paragraph.text)
    taken = 0
    for place, sentence in enumerate(parts):
        if place < taken or len(sentence) > MAX_LENGTH:
            continue
        rules = _rules(role, sentence, floor)
        if not rules:
            continue
        start, end = _passage(role, parts, place, taken)
        for rule in rules:
            text = "".join(parts[start:end]).strip()
            if end == len(parts):
                text = _completed(text, paragraph, rule.kind)
            gist = folded(text)
            if estimate_tokens(text) >= _MIN_TOKENS and all(shows(n, gist) for n in rule.needs):
                yield _finding(text, gist, rule, len(rules))
                taken = end
                break


def _rules(role: str, sentence: str, floor: float) -> list[Rule]:
    """The rules that the sentence meets, best first."""
    gist = folded(sentence).strip()
    if gist.endswith(("?", "？")):
        return []
    rules = [rule for rule in cued_rules(role, gist) if rule.score >= floor]
    if not rules or _is_aside(role, gist):
        return []
    met = (rule for rule in rules if not any(shows(name, gist) for name in rule.unless))
    return sorted(met, key=lambda rule: (-rule.score, rule.kind, rule.needs))


def _is_aside(role: str, gist: str) -> bool:
    return any(shows(name, gist) for name in ("question", "log", f"aside_{role}", "unasserted"))


def _passage(role: str, parts: list[str], place: int, earliest: int) -> tuple[int, int]:
    """The sentence with what it refers back to, and with the reasons that follow it."""

    def fits(start: int, end: int, added: int) -> bool:
        if sum(map(len, parts[start:end])) > MAX_LENGTH:
            return False
        gist = folded(parts[added]).strip()
        return not (_is_aside(role, gist) or pattern("request").match(gist))

    start, end = place, place + 1
    refers_back = shows("refers_back", folded(parts[place]))
    if refers_back and start > earliest and fits(start - 1, end, start - 1):
        start -= 1
    while end < min(len(parts), place + 1 + _MAX_FOLLOWING) and fits(start, end + 1, end):
        # A sentence that makes its own point is another memory.
        is_new = pattern("new_point").match(folded(parts[end]))
        if is_new and cued_rules(role, folded(parts[end])):
            break
        end += 1
    return start, end


def _completed(text: str, paragraph: Paragraph, kind: Kind) -> str:
    """With the list or commands that it introduces. Empty if it says nothing without them."""
    if not text.endswith((":", "：", ":**")) and not text.startswith("#") and not paragraph.items:
        return text
    lines = paragraph.items
    if kind is Kind.PROCEDURE:
        # Some of the steps are worse than none.
        steps = "\n".join(lines) or paragraph.commands
        fits = len(text) + len(steps) < MAX_PROCEDURE_LENGTH
        return f"{text}\n{steps}" if steps and fits else ""
    whole = text
    for line in lines:
        if len(whole) + len(line) >= MAX_LENGTH or pattern("fence").match(line):
            break
        whole += "\n" + line
    return "" if whole == text else whole


def _finding(text: str, gist: str, rule: Rule, agreeing: int) -> Finding:
    score = rule.score + 0.04 * (agreeing > 1) + 0.05 * shows("reason", gist)
    is_personal = (
        rule.kind is Kind.PREFERENCE
        and shows("about_answers", gist)
        and shows("first_person", gist)
        and not shows("about_project", gist)
    )
    days = _DAYS.get(rule.kind, _TEMPORARY_DAYS if shows("temporary", gist) else None)
    return Finding(text, rule.kind, round(min(score, 1.0), 2), is_personal, days)
