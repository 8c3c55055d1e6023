"""Keys for messages that have no lasting id of their own."""

from collections import Counter
from hashlib import blake2b

from afterword.history.logs.events import Role

_PART = "/"
_PLAN = "plan"


def digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=12).digest()


def subkey(key: str, part: str) -> str:
    """For words that are logged inside something else, such as a tool's result."""
    return f"{key}{_PART}{part}"


def is_subkey(key: str) -> bool:
    """Format 1 read no such message."""
    return _PART in key


def plan_key(plan: str) -> str:
    """A plan is logged again in the session that carries it out."""
    return subkey(_PLAN, digest(plan).hex())


def is_plan_key(key: str) -> bool:
    return key.startswith(_PLAN + _PART)


class Repeats:
    """Numbers the sayings of each text within a scope, such as a turn.

    Unlike a position in the file, that number stays when other rows are lost or dropped.
    """

    def __init__(self) -> None:
        self.scope = ""
        self._counts: Counter[bytes] = Counter()

    def enter(self, scope: str) -> None:
        if scope != self.scope:
            self.scope = scope
            self._counts.clear()

    def key(self, role: Role, text: str) -> str:
        saying = digest(f"{role} {text}")
        self._counts[saying] += 1
        return f"{self.scope}#{self._counts[saying]}"
