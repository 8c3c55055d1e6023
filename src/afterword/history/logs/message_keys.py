"""Keys for messages that have no stable id of their own."""

from collections import Counter
from hashlib import blake2b

from afterword.history.logs.events import Role

_PART = "/"
_PLAN = "plan"


def digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=12).digest()


def subkey(key: str, part: str) -> str:
    """Return the key of a message that is logged inside something else, such as a tool's result."""
    return f"{key}{_PART}{part}"


def is_subkey(key: str) -> bool:
    """Whether the key is that of an embedded message. Library format 1 stored none of those."""
    return _PART in key


def plan_key(plan: str) -> str:
    """Return a content-based key, since a plan is logged again in the session that executes it."""
    return subkey(_PLAN, digest(plan).hex())


def is_plan_key(key: str) -> bool:
    return key.startswith(_PLAN + _PART)


class RepeatCounter:
    """Numbers the occurrences of each text within a scope, such as a turn.

    Unlike a position in the file, that number is stable when other rows are lost or dropped.
    """

    def __init__(self) -> None:
        self.scope = ""
        self._counts: Counter[bytes] = Counter()

    def enter(self, scope: str) -> None:
        if scope != self.scope:
            self.scope = scope
            self._counts.clear()

    def key(self, role: Role, text: str) -> str:
        """Count one more occurrence of the message, and return its key."""
        text_digest = digest(f"{role} {text}")
        self._counts[text_digest] += 1
        return f"{self.scope}#{self._counts[text_digest]}"
