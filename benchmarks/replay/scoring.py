"""Scores what reached the model in a story's probing sessions."""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean

from benchmarks.replay.host import FAULT
from benchmarks.sandbox import Record


def tokens(text: str) -> float:
    return sum(0.25 if letter.isascii() else 1 for letter in text)


def percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None


class SessionScore:
    """The facts, silences and tokens of one probing session."""

    def __init__(self, facts: Mapping[str, Record]) -> None:
        self._facts = facts
        self._seen: list[str] = []
        self.needs: list[tuple[str, bool]] = []
        """The kind of each moment with a need, and whether all of it had been delivered."""
        self.silences: list[bool] = []
        """For each turn that needs nothing, whether it got nothing."""
        self.tokens = 0.0
        self.faults = 0

    def spend(self, added: str) -> None:
        self.tokens += tokens(added)
        self.faults += FAULT in added

    def moment(self, added: str, need: Sequence[str] | None, kind: str) -> bool:
        """Record injected text, and return whether each needed fact has been delivered."""
        self.spend(added)
        self._seen.append(added.replace("\\n", "\n").replace('\\"', '"'))
        is_delivered = all(map(self._has, need or []))
        if need:
            self.needs.append((kind, is_delivered))
        return is_delivered

    @property
    def is_stale(self) -> bool:
        """Whether a reversed fact came without its replacement."""
        return any(
            self._has(name) and not self._has(fact["replaced_by"])
            for name, fact in self._facts.items()
            if fact.get("replaced_by")
        )

    def _has(self, fact: str) -> bool:
        return any(re.search(self._facts[fact]["regex"], x, re.I | re.S) for x in self._seen)


def summary(sessions: Sequence[SessionScore]) -> Record:
    """Aggregate the sessions' scores. Each share is a [part, whole] pair."""
    needs = [need for each in sessions for need in each.needs]
    return {
        "delivered": _share([hit for _, hit in needs]),
        "silent": _share([silence for each in sessions for silence in each.silences]),
        "stale": _share([each.is_stale for each in sessions]),
        "mean_tokens": fmean([each.tokens for each in sessions] or [0]),
        "most_tokens": max((each.tokens for each in sessions), default=0.0),
        "faults": sum(each.faults for each in sessions),
        "kinds": {
            kind: _share([hit for each, hit in needs if each == kind])
            for kind in sorted({kind for kind, _ in needs})
        },
    }


def _share(outcomes: Sequence[bool]) -> list[int]:
    return [sum(outcomes), len(outcomes)]
