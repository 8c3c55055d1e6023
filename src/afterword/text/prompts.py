"""Reads what a person's message asks of memory."""

import re
from dataclasses import dataclass

# Written with look-arounds, since \b sees no boundary between a marker and Chinese text.
_BEFORE, _AFTER = r"(?<![A-Za-z0-9_/#.:=~`-])", r"(?![A-Za-z0-9_/-]|\.[A-Za-z0-9])"
_NO_RECALL = rf"{_BEFORE}[/#](?i:nomem){_AFTER}"
# Looser than the other marker, since missing this one would keep what should not be kept.
_PRIVATE = r"(?<![A-Za-z0-9_/])[#＃](?i:private)(?![A-Za-z0-9_])"
_MARKER = rf"(?:{_NO_RECALL}|{_PRIVATE})"
# A Latin name ends where Chinese text is glued to it.
_SKILL = r"\A\s*\$skill[:：][ \t]*(?:[A-Za-z0-9_./:@-]+|[\w./:@-]+)"
_SAVE = r"(?i)\A\s*(?:remember|记|存|记录|记住)[ \t]*[:：]"
_HOST_TAGS = (
    "afterword-memory",
    "afterword-reminder",
    "command-args",
    "command-message",
    "command-name",
    "environment_context",
    "goal_round",
    "local-command-caveat",
    "local-command-stderr",
    "local-command-stdout",
    "system-reminder",
    "task-notification",
    "user-prompt-submit-hook",
)


@dataclass(frozen=True)
class Prompt:
    query: str
    """What to search for. Empty if the message holds none of the person's words."""
    skips_recall: bool
    fact: str | None
    """What follows a prefix such as `remember:`, which may be nothing. None without a prefix."""


def read_prompt(message: str) -> Prompt:
    words = without_host_markup(message)
    skips_recall = re.search(_NO_RECALL, words) is not None
    words = _trimmed(re.sub(_SKILL, "", _trimmed(words)))
    prefix = re.match(_SAVE, words)
    fact = _trimmed(words[prefix.end() :]) if prefix else None
    return Prompt(words if fact is None else fact, skips_recall, fact)


def _trimmed(words: str) -> str:
    """Without a marker at either end. One in the middle is part of the person's sentence."""
    return re.sub(rf"\A{_MARKER}|{_MARKER}\Z", "", words.strip()).strip()


def is_private(message: str) -> bool:
    """Whether the person asks to keep this turn out of history."""
    return ("#" in message or "＃" in message) and re.search(_PRIVATE, message) is not None


def without_host_markup(message: str) -> str:
    """Drop the elements that hosts, and our own recall, put into the person's messages."""
    if "<" not in message:
        return message
    opening = re.compile(rf"<({'|'.join(_HOST_TAGS)})(?: [^<>]{{0,200}})?>")
    kept: list[str] = []
    unclosed: set[str] = set()
    position = 0
    for match in opening.finditer(message):
        if match.start() < position or match[1] in unclosed:
            continue
        closing = f"</{match[1]}>"
        end = message.find(closing, match.end())
        if end < 0:
            # The person is only mentioning the tag. Remembering that keeps the scan linear.
            unclosed.add(match[1])
            continue
        kept.append(message[position : match.start()])
        position = end + len(closing)
    return "".join([*kept, message[position:]])
