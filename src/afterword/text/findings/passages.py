"""Cuts a message into the passages that could stand alone, each with its evidence."""

from collections.abc import Iterator
from dataclasses import dataclass

from afterword.records import Kind
from afterword.text.display import estimate_tokens
from afterword.text.findings.evidence import (
    classes_in,
    kind_of,
    makes_claim,
    weight_of,
    with_combinations,
)
from afterword.text.findings.patterns import folded, pattern, shows
from afterword.text.findings.prose import Paragraph, paragraphs, sentences
from afterword.text.secrets import REDACTED

MAX_LENGTH = 600
MAX_PROCEDURE_LENGTH = 1500

_MIN_LENGTH = 6
_MAX_FOLLOWING = 2
# People and agents state conclusions first or last. The middle of a long message is material.
_EDGE_LENGTH = 2500
_LONG_MESSAGE = 1200
_HOPELESS = -2.0
# A subject or a reason counts wherever in the passage it stands. Other evidence does not.
_SUPPORT = frozenset(["technical", "name", "reason", "harm", "ours", "personal"])
_ASIDES = frozenset(["request", "narration", "doubt"])


@dataclass(frozen=True)
class Passage:
    text: str
    kind: Kind
    evidence: set[str]


@dataclass(slots=True)
class _Sentence:
    text: str
    gist: str
    classes: set[str]

    def asserts(self) -> bool:
        """Slow, so it is asked only of the sentences in a passage."""
        return not (shows("question", self.gist) or shows("log", self.gist))


def passages(role: str, message: str, *, only_promising: bool = False) -> Iterator[Passage]:
    """One for each sentence that states something. Neighbours overlap.

    `only_promising` saves time by leaving out sentences that weigh far too little by themselves.
    """
    if role == "assistant" and len(message) > 150 and _is_generic(role, message):
        return
    prose = _edges(paragraphs(message))
    setting = set()
    if role == "user" and len(message) > 150 and _is_generic(role, message):
        setting.add("asks_for_help")
    if sum(len(paragraph.text) for paragraph in prose) > _LONG_MESSAGE:
        setting.add("long_message")
    split = [[_sentence(role, text) for text in sentences(each.text)] for each in prose]
    shown = {name for parts in split for part in parts if part for name in part.classes}
    if "technical" not in shown and ("personal" in shown or "!" in message):
        setting.add("chat")
    for paragraph, parts in zip(prose, split, strict=True):
        for place, part in enumerate(parts):
            if not part or not makes_claim(part.classes):
                continue
            around = setting | {"item"} if paragraph.is_item else setting
            if only_promising and _is_hopeless(role, part.classes | around):
                continue
            if passage := _passage(part, parts, place, paragraph):
                passage.evidence.update(around)
                yield passage


def _is_hopeless(role: str, classes: set[str]) -> bool:
    # The next sentence may yet tell how an attempt ended.
    return "attempt" not in classes and weight_of(role, with_combinations(classes)) < _HOPELESS


def _is_generic(role: str, message: str) -> bool:
    edges = f"\n{message[:_EDGE_LENGTH]} {message[_EDGE_LENGTH:][-_EDGE_LENGTH:]}"
    return shows(f"generic_{role}", edges.lower())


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


def _sentence(role: str, text: str) -> _Sentence | None:
    """None if no memory may hold it."""
    if len(text) > MAX_LENGTH or REDACTED in text or text.rstrip().endswith(("?", "？")):
        return None
    gist = folded(text)
    classes = classes_in(role, gist)
    if shows("name", text):
        classes.add("name")
    return _Sentence(text, gist, classes)


def _passage(
    core: _Sentence, parts: list[_Sentence | None], place: int, paragraph: Paragraph
) -> Passage | None:
    """The sentence with what it refers back to, and with the reasons that follow it."""
    if not core.asserts():
        return None
    kind = kind_of(core.classes)
    chosen = [core]
    before = parts[place - 1] if place else None
    if before and shows("refers_back", core.gist) and _may_join(before, chosen):
        chosen.insert(0, before)
    last = core
    for part in parts[place + 1 : place + 1 + _MAX_FOLLOWING]:
        if not part or not _may_join(part, chosen) or pattern("new_point").match(part.gist):
            break
        chosen.append(last := part)
    text = "".join(part.text for part in chosen).strip()
    evidence = core.classes.union(*(part.classes & _SUPPORT for part in chosen))
    if last is parts[-1] and (whole := _completed(text, paragraph, kind)) != text:
        text = whole
        evidence.add("introduces")
        if shows("name", whole):
            evidence.add("name")
    if len(text) < _MIN_LENGTH or REDACTED in text:
        return None
    size = estimate_tokens(text)
    derived = {
        "short": size < 9,
        "full": size >= 17,
        "very_full": size >= 28,
        "no_subject": evidence.isdisjoint(("technical", "name", "answers")),
    }
    evidence.update(name for name, holds in derived.items() if holds)
    return Passage(text, kind, with_combinations(evidence))


def _may_join(part: _Sentence, chosen: list[_Sentence]) -> bool:
    fits = len(part.text) + sum(len(each.text) for each in chosen) <= MAX_LENGTH
    is_aside = not part.classes.isdisjoint(_ASIDES) or pattern("request").match(part.gist)
    return fits and not is_aside and part.asserts()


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
