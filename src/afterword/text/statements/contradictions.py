"""Rule-based detection of contradictions between two memories.

It favours precision, since a person reviews each one.
"""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal

from afterword.text.statements.amounts import Amount, amounts_in, unmatched, without_amounts
from afterword.text.statements.claims import Claim, has_salient_term, parse_claim, total_weight
from afterword.text.statements.patterns import has_pattern, pattern, table

Conflict = Literal["negation", "number", "choice"]

RULES_VERSION = 1
"""Raise it after a change of these rules, so that every library's memories are compared again."""

COMPARED_CHARACTERS = 600
_COMPARED_SENTENCES = 4
_MAX_VALUE_WORDS = 4
_DENIED_SHARE = 0.8


@dataclass(frozen=True)
class _Sentence:
    text: str
    words: frozenset[str]
    """Its terms without the amounts."""
    amounts: frozenset[Amount]
    labels: frozenset[str]
    """Numbers that identify a thing, as in "issue 412" or `worker-2`."""

    @property
    def claim(self) -> Claim:
        return parse_claim(self.text)


def contradiction(first: str, second: str) -> Conflict | None:
    """Return the kind of conflict between a sentence of each text, if there is one."""
    ours, theirs = _parse_sentences(first), _parse_sentences(second)
    # Skip sentences that both have: one that conflicts with those is a contrast within one text.
    common = {each.text for each in ours} & {each.text for each in theirs}
    for one in ours:
        for other in theirs:
            if common.isdisjoint((one.text, other.text)) and (found := _conflict(one, other)):
                return found
    return None


def _conflict(one: _Sentence, other: _Sentence) -> Conflict | None:
    if one.labels != other.labels or not (shared := total_weight(one.words & other.words)):
        return None
    ours, theirs = one.words - other.words, other.words - one.words
    if shared < min(total_weight(ours), total_weight(theirs)) / 2:
        return None
    same_polarity = bool(one.claim.denied) == bool(other.claim.denied)
    own, others = unmatched(one.amounts, other.amounts), unmatched(other.amounts, one.amounts)
    if own and others:
        is_one_value = len(own) == len(others) == 1 and own[0].is_comparable(others[0])
        return (
            "number" if same_polarity and is_one_value and _measure_same_thing(one, other) else None
        )
    if has_salient_term(ours) and has_salient_term(theirs):
        # Each has a term that the other lacks: they differ in subject, or in the choice for it.
        is_choice = same_polarity and not one.claim.denied
        return "choice" if is_choice and _chooses_another(one, other) else None
    if _denies(one.claim, other.claim) or _denies(other.claim, one.claim):
        return "negation"
    if _takes_other_side(one.claim, other.claim) and _takes_other_side(other.claim, one.claim):
        return "choice"
    is_choice = same_polarity and not one.claim.denied and are_alternatives(one.text, other.text)
    return "choice" if is_choice else None


def _measure_same_thing(one: _Sentence, other: _Sentence) -> bool:
    shared = total_weight(one.words & other.words)
    ours, theirs = one.words - other.words, other.words - one.words
    are_both_specific = has_salient_term(ours) and has_salient_term(theirs)
    if not are_both_specific and shared >= max(1, 1.5 * total_weight(ours | theirs)):
        return True
    # One that reports a change may give other details, but not another subject in that position.
    reports_change = any(has_pattern("reports_change", each.text) for each in (one, other))
    is_close = shared >= max(
        1.5, min(total_weight(ours), total_weight(theirs)), total_weight(ours | theirs) / 2
    )
    return reports_change and is_close and not _have_different_subjects(one, other)


def _have_different_subjects(one: _Sentence, other: _Sentence) -> bool:
    """Whether, at some aligned position, each has a salient term that the other lacks."""
    ours, theirs = (pattern("word").findall(_subject(x.text)) for x in (one, other))
    return any(
        has_salient_term(parse_claim(" ".join(ours[start:end])).terms - other.words)
        and has_salient_term(parse_claim(" ".join(theirs[other_start:other_end])).terms - one.words)
        for _, start, end, other_start, other_end in SequenceMatcher(
            None, ours, theirs, autojunk=False
        ).get_opcodes()
    )


def _subject(text: str) -> str:
    return pattern("reports_change").sub(" ", without_amounts(text))


def _denies(one: Claim, other: Claim) -> bool:
    """Whether `other` affirms all that `one` denies, and says little else."""
    denied, affirmed = one.denied - one.affirmed, other.affirmed - other.denied
    if not has_salient_term(denied) and (not denied or total_weight(one.terms & other.terms) < 1):
        return False
    is_covered = total_weight(denied & affirmed) >= _DENIED_SHARE * total_weight(denied)
    return (
        is_covered
        and total_weight(other.terms - one.terms) <= total_weight(other.terms & one.terms) / 2
    )


def _takes_other_side(one: Claim, other: Claim) -> bool:
    return has_salient_term((one.denied - one.affirmed) & (other.affirmed - other.denied))


def _chooses_another(one: _Sentence, other: _Sentence) -> bool:
    return are_alternatives(one.text, other.text) or _differ_in_value(one.text, other.text)


def are_alternatives(first: str, second: str) -> bool:
    """Whether they name alternatives such as npm and pnpm, and are otherwise about the same."""
    for group in _alternative_groups():
        ours, theirs = set(group.findall(first)), set(group.findall(second))
        if ours and theirs and ours.isdisjoint(theirs):
            one, other = (parse_claim(group.sub(" ", text)).terms for text in (first, second))
            if total_weight(one & other) >= 2 * total_weight(one ^ other) and not has_salient_term(
                min(one - other, other - one, key=total_weight)
            ):
                return not pattern("lists_one_of_many").search(f"{first}\n{second}")
    return False


def _differ_in_value(first: str, second: str) -> bool:
    """Whether they differ at one position only, after a word of choice such as "uses"."""
    ours, theirs = (pattern("word").findall(text) for text in (first, second))
    edits = [
        (tag, start, ours[start:end], theirs[other_start:other_end])
        for tag, start, end, other_start, other_end in SequenceMatcher(
            None, ours, theirs, autojunk=False
        ).get_opcodes()
        if tag != "equal"
        and parse_claim(" ".join(ours[start:end] + theirs[other_start:other_end])).terms
    ]
    match edits:
        case [("replace", start, old, new)] if max(len(old), len(new)) <= _MAX_VALUE_WORDS:
            return pattern("brings_choice").search(" ".join(ours[:start])) is not None
    return False


@lru_cache(maxsize=1)
def _alternative_groups() -> list[re.Pattern[str]]:
    return [
        re.compile("|".join(rf"\b{x}\b" if x.isascii() else x for x in line.split()), re.ASCII)
        for line in table()["alternatives"].strip().splitlines()
    ]


@lru_cache(maxsize=4096)
def _parse_sentences(text: str) -> tuple[_Sentence, ...]:
    parts = pattern("statement_end").split(text[:COMPARED_CHARACTERS].lower())
    if len(text) > COMPARED_CHARACTERS:
        parts.pop()  # Cut short, it may say something else.
    return tuple(_parse_sentence(x) for x in map(str.strip, parts[:_COMPARED_SENTENCES]) if x)


def _parse_sentence(text: str) -> _Sentence:
    if amounts_in(current := pattern("former_amount").sub(r" \1", text)):
        text = current
    amounts = amounts_in(pattern("label_number").sub(" ", text))
    labels = frozenset(pattern("label_number").findall(text))
    words = parse_claim(_subject(text) if amounts else text).terms
    return _Sentence(text, words, amounts, labels)
