"""Parses the directives in a prompt: `remember:`, `#nomem`, `#private` and `<private>` tags."""

import re
from dataclasses import dataclass

from afterword.text.host_text import CODE, without_host_text

# Written with look-arounds, since \b sees no boundary between a marker and Chinese text.
_BEFORE, _AFTER = r"(?<![A-Za-z0-9_/#.:=~`-])", r"(?![A-Za-z0-9_/-]|\.[A-Za-z0-9])"
_NO_RECALL = rf"{_BEFORE}[/#](?i:nomem){_AFTER}"
# Looser than the other marker, since missing this one would keep what should not be kept.
_PRIVATE = r"(?<![A-Za-z0-9_/])[#＃](?i:private)(?![A-Za-z0-9_])"
_MARKER = rf"(?:{_NO_RECALL}|{_PRIVATE})"
_MAX_MARKER_LENGTH = len("#private")
# A Latin name ends where Chinese text is glued to it.
_SKILL = r"\A\s*\$skill[:：][ \t]*(?:[A-Za-z0-9_./:@-]+|[\w./:@-]+)"
_SAVE = r"(?i)\A\s*(?:remember|记|存|记录|记住)[ \t]*[:：]"
_PRIVATE_TAG = r"(?is:<private>.*?(?:</private>|\Z))"
_PRIVATE_FIELD = r"this\??\.#private"

PRIVATE_TURN_NOTICE = "This turn is marked as private, and stays out of history."


@dataclass(frozen=True)
class ParsedPrompt:
    """A prompt's search query and directives."""

    query: str
    """What to search for. Empty if the message contains none of the person's words."""
    skips_recall: bool
    fact: str | None
    """What follows a prefix such as `remember:`, which may be nothing. None without a prefix."""


def parse_prompt(message: str) -> ParsedPrompt:
    words = without_private_parts(without_host_text(message))
    skips_recall = re.search(_NO_RECALL, words) is not None
    words = _strip_markers(re.sub(_SKILL, "", _strip_markers(words)))
    prefix = re.match(_SAVE, words)
    fact = _strip_markers(words[prefix.end() :]) if prefix else None
    return ParsedPrompt(words if fact is None else fact, skips_recall, fact)


def _strip_markers(words: str) -> str:
    """Strip a marker from either end. One in the middle is part of the person's sentence."""
    words = words.strip()
    first = re.match(_MARKER, words)
    start = first.end() if first else 0
    last = re.compile(rf"{_MARKER}\Z").search(words, max(start, len(words) - _MAX_MARKER_LENGTH))
    return words[start : last.start() if last else None].strip()


def is_private(message: str) -> bool:
    """Whether the person asks to keep this turn out of history."""
    if "private" not in message.lower():
        return False
    prose = re.sub(f"{CODE}|{_PRIVATE_FIELD}", " ", message)
    return re.search(_PRIVATE, prose) is not None or not without_private_parts(message).strip()


def storable_text(message: str) -> str:
    """Return what may be stored of a message with the user role.

    One that is all in `<private>` tags stays as it is, so that its whole turn is left out.
    """
    words = without_host_text(message)
    public = without_private_parts(words).strip()
    return words if public != words and is_private(words) else public


def private_parts(message: str) -> list[str]:
    """Return the contents of the message's `<private>` tags."""
    if "<private>" not in message.lower():
        return []
    found = re.finditer(f"{CODE}|({_PRIVATE_TAG})", without_host_text(message))
    return [re.sub("(?i)</?private>", " ", match[1]) for match in found if match[1]]


def without_private_parts(message: str) -> str:
    """Remove `<private>` tags and their contents. People know the tags from other memory tools."""
    if "<private>" not in message.lower():
        return message
    return re.sub(f"{CODE}|({_PRIVATE_TAG})", lambda match: "" if match[1] else match[0], message)
