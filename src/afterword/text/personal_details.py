"""Detects a text that is about one person or their machine, and so is not for their team."""

import re

from afterword.text.secrets import REDACTED

_PATTERNS = (
    # A home folder, which names its owner.
    r"(?<![\w.])(?:/home/|/Users/|/root/|~/)\S|\b[A-Z]:[\\/]Users[\\/]",
    # An email address, but not an SSH remote or a package's version.
    r"\b(?!git@)[\w.+-]{1,64}@[a-z][a-z0-9-]*(?:\.[a-z0-9-]+)*\.[a-z]{2,}\b(?!:\S)",
    r"\b(?:I|the (?:user|person))(?: \w+)? (?:prefer|like|love|hate|dislike)s?\b",
    r"\b(?:call|address|ask|tell|show|give|answer|remind|ping) me\b|\b(?:to|for|with) me\b",
    r"\b(?:my|mine|myself)\b(?![-_./]\w)|\bthe (?:user|person)['’]s (?:own|name|laptop|machine)\b",
    r"\b(?:reply|respond|answer|speak|talk) in (?-i:[A-Z]\w+(?:ish|ese|an|ch))\b",
    r"我(?:更|比较|不)?(?:喜欢|偏好|习惯)|叫我|我的|给我|用中文(?:回|交流)",
    # What was taken out of it, or stands for a value that teammates do not have.
    rf"{re.escape(REDACTED)}|\bvault:\S|</?private>|#private\b",
)


def is_personal(text: str) -> bool:
    """Whether the text seems personal or private. A wrong yes only loses an offer."""
    return any(re.search(pattern, text, re.IGNORECASE) for pattern in _PATTERNS)
