"""Tells whether two memories contradict each other. In doubt they do not: a person reads each."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal

from afterword.text.findings.claims import Claim, claim_of, names_something, total
from afterword.text.findings.patterns import pattern, table

Conflict = Literal["negation", "number", "choice"]

COMPARED_CHARACTERS = 600
_COMPARED_SENTENCES = 4
_MOST_VALUE_WORDS = 4
_DENIED_SHARE = 0.8


@dataclass(frozen=True)
class _Sentence:
    text: str
    words: frozenset[str]
    """Its terms without the amounts."""
    amounts: frozenset[str]
    labels: frozenset[str]
    """Numbers that say which thing is meant, as in "issue 412" or `worker-2`."""

    @property
    def claim(self) -> Claim:
        return claim_of(self.text)


def contradiction(first: str, second: str) -> Conflict | None:
    """How a sentence of one goes against a sentence of the other, if one does."""
    ours, theirs = _sentences(first), _sentences(second)
    # Where both say a thing, its rival is one text's own contrast, and no dispute between them.
    common = {each.text for each in ours} & {each.text for each in theirs}
    for one in ours:
        for other in theirs:
            if common.isdisjoint((one.text, other.text)) and (found := _conflict(one, other)):
                return found
    return None


def _conflict(one: _Sentence, other: _Sentence) -> Conflict | None:
    if one.labels != other.labels or not (shared := total(one.words & other.words)):
        return None
    ours, theirs = one.words - other.words, other.words - one.words
    if shared < min(total(ours), total(theirs)) / 2:
        return None
    has_other_amount = bool(one.amounts - other.amounts and other.amounts - one.amounts)
    is_alike = bool(one.claim.denied) == bool(other.claim.denied)
    if names_something(ours) and names_something(theirs):
        # Each has a word of its own: they differ in their subject, or in what they choose for it.
        is_choice = is_alike and not (one.claim.denied or has_other_amount)
        return "choice" if is_choice and _chooses_another(one, other) else None
    if has_other_amount:
        is_close = shared >= 1 and shared >= 1.5 * total(ours | theirs)
        return "number" if is_alike and is_close and len(one.amounts ^ other.amounts) == 2 else None
    if _denies(one.claim, other.claim) or _denies(other.claim, one.claim):
        return "negation"
    if _takes_other_side(one.claim, other.claim) and _takes_other_side(other.claim, one.claim):
        return "choice"
    is_choice = is_alike and not one.claim.denied and are_alternatives(one.text, other.text)
    return "choice" if is_choice else None


def _denies(one: Claim, other: Claim) -> bool:
    """Whether `other` affirms all that `one` denies, and says little else."""
    denied, affirmed = one.denied - one.affirmed, other.affirmed - other.denied
    if not names_something(denied) and (not denied or total(one.terms & other.terms) < 1):
        return False
    is_covered = total(denied & affirmed) >= _DENIED_SHARE * total(denied)
    return is_covered and total(other.terms - one.terms) <= total(other.terms & one.terms) / 2


def _takes_other_side(one: Claim, other: Claim) -> bool:
    return names_something((one.denied - one.affirmed) & (other.affirmed - other.denied))


def _chooses_another(one: _Sentence, other: _Sentence) -> bool:
    return are_alternatives(one.text, other.text) or _differ_in_value(one.text, other.text)


def are_alternatives(first: str, second: str) -> bool:
    """Whether they name rivals such as npm and pnpm, and are otherwise about the same."""
    for family in _families():
        ours, theirs = set(family.findall(first)), set(family.findall(second))
        if ours and theirs and ours.isdisjoint(theirs):
            one, other = (claim_of(family.sub(" ", text)).terms for text in (first, second))
            if total(one & other) >= 2 * total(one ^ other) and not names_something(
                min(one - other, other - one, key=total)
            ):
                return not pattern("lists_one_of_many").search(f"{first}\n{second}")
    return False


def _differ_in_value(first: str, second: str) -> bool:
    """Whether they differ in one place only, after a word such as "with" that brings a choice."""
    ours, theirs = (pattern("word").findall(text) for text in (first, second))
    edits = [
        (tag, start, ours[start:end], theirs[other_start:other_end])
        for tag, start, end, other_start, other_end in SequenceMatcher(
            None, ours, theirs, autojunk=False
        ).get_opcodes()
        if tag != "equal"
        and claim_of(" ".join(ours[start:end] + theirs[other_start:other_end])).terms
    ]
    match edits:
        case [("replace", start, old, new)] if max(len(old), len(new)) <= _MOST_VALUE_WORDS:
            return pattern("brings_choice").search(" ".join(ours[:start])) is not None
    return False


@lru_cache(maxsize=1)
def _families() -> list[re.Pattern[str]]:
    return [
        re.compile("|".join(rf"\b{x}\b" if x.isascii() else x for x in line.split()), re.ASCII)
        for line in table()["alternatives"].strip().splitlines()
    ]


@lru_cache(maxsize=4096)
def _sentences(text: str) -> tuple[_Sentence, ...]:
    parts = pattern("statement_end").split(text[:COMPARED_CHARACTERS].lower())
    if len(text) > COMPARED_CHARACTERS:
        parts.pop()  # Cut short, it may say something else.
    return tuple(_sentence(x) for x in map(str.strip, parts[:_COMPARED_SENTENCES]) if x)


def _sentence(text: str) -> _Sentence:
    unlabelled = pattern("label_number").sub(" ", text)
    spelled = table()["spelled_numbers"]
    amounts = frozenset(spelled.get(x, x) for x in pattern("number").findall(unlabelled))
    labels = frozenset(pattern("label_number").findall(text))
    words = claim_of(pattern("number").sub(" ", text)).terms if amounts else claim_of(text).terms
    return _Sentence(text, words, amounts, labels)
