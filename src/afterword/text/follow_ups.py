"""Resolves a follow-up such as "2" or "yes, do that" to the suggestion that it accepts."""

import re

from afterword.text.discourse import Marker, has_marker
from afterword.text.passages import abridge, plain_lines
from afterword.text.tokenize import terms, total_salience

_MAX_CHARACTERS = 160
_MAX_WEIGHT = 2.5
_PROPOSAL_TOKENS = 90
_LAST_LINES = 2
_OPTION = r"(?i)(?:#+ |[-*] )?(?:option |方案 ?)?([1-9a-e])[.):：、]"
_CHOICE = r"""(?ix)
    ^\W*(?:(?:ok|okay|yes|yeah|sure|then)\W+)?([1-9a-e])
        (?:\W*$|[.,)!]\s|[，。]|\ (?:pl|is\b|then)|(?<=\d)\ [a-z]{1,7}(?<!s)\W*$)
    |\b(?:option|number|do|with|take|pick|choose|use)\ \#?([1-9])\b(?![.:%]\w|\ \w+s\b)
    |\boption\ ([a-e])\b|\b(?:option|number)\ (one|two|three|four)\b
    |\b(?:the\ )?(first|second|third|fourth)\ (?:one|option|way|approach)
    |\bthe\ (first|second|third|fourth)(?:[.,!]|$)
    |(?:第|方案|选)\ ?([1-9一二三四])|([1-9])\ ?吧"""
_ORDINALS = {
    word: str(number)
    for words in (
        ("first", "second", "third", "fourth"),
        ("one", "two", "three", "four"),
        "一二三四",
    )
    for number, word in enumerate(words, 1)
}


def may_follow_up(message: str) -> bool:
    """Whether the message may refer to the previous reply (see `accepted_suggestion`)."""
    return bool(_chosen_option(message)) or (
        _is_short(message) and has_marker(Marker.AGREEMENT, message)
    )


def is_correction(message: str) -> bool:
    """Whether the message amends the previous one without naming it, as "make it 10" does."""
    return _is_short(message) and has_marker(Marker.CORRECTION, message)


def accepted_suggestion(message: str, previous_reply: str) -> str | None:
    """Return the part of the previous reply that `message` accepts, if any."""
    if not may_follow_up(message):
        return None
    lines = plain_lines(previous_reply)
    if choice := _chosen_option(message):
        options = [x for x in lines if (m := re.match(_OPTION, x)) and m[1].lower() == choice]
        if options:
            return abridge(options[-1], _PROPOSAL_TOKENS)
        if not has_marker(Marker.AGREEMENT, message):
            return None
    return abridge(" ".join(lines[-_LAST_LINES:]), _PROPOSAL_TOKENS) or None


def _is_short(message: str) -> bool:
    return len(message) <= _MAX_CHARACTERS and total_salience(set(terms(message))) <= _MAX_WEIGHT


def _chosen_option(message: str) -> str | None:
    """Return the number or letter of the option that the message picks, if any."""
    found = re.search(_CHOICE, message[:_MAX_CHARACTERS])
    word = found and next(filter(None, found.groups())).lower()
    return _ORDINALS.get(word, word) if word else None
