"""Tells which parts of the detector a text concerns, at little cost.

Searching every text for some 200 cues would take most of the time. Words recur, so each is
searched once and remembered.
"""

from collections.abc import Callable, Iterable

_MOST_REMEMBERED = 30_000
_LONGEST_REMEMBERED = 120
# Many cues share one of these, so that one search rules them out.
_SHARED_PARTS = ("ss", "sql", "gl", "_", "=", "x", "z", "j", "-", ":", "k", "w", "y", "b", "v")


class Screen:
    def __init__(self, cues: Iterable[str], may_hold_value: Callable[[str], bool]) -> None:
        """A cue is in lower case. A space at either end matches the edge of any word."""
        self._order = {cue: place for place, cue in enumerate(dict.fromkeys(cues))}
        self._ascii: dict[str, list[str]] = {}
        self._others: dict[str, list[str]] = {}
        for cue in self._order:
            if cue.isascii():
                shared = next((part for part in _SHARED_PARTS if part in cue), "")
                self._ascii.setdefault(shared, []).append(cue)
            else:
                self._others.setdefault(max(cue), []).append(cue)
        self._may_hold_value = may_hold_value
        # Threads share these. A word that is missing from both is only searched again.
        self._plain: set[str] = set()
        self._cues_of: dict[str, list[str]] = {}

    def __call__(self, text: str) -> tuple[list[str], list[str]]:
        """The text's cues in their given order, and its words that may hold a value."""
        cues: set[str] = set()
        new = []
        for word in set(text.split()) - self._plain:
            if known := self._cues_of.get(word):
                cues.update(known)
            else:
                new.append(word)
        valued = list(filter(self._may_hold_value, new))
        if new:
            cues_of = self._search(new)
            cues.update(*cues_of.values())
            self._remember(set(new).difference(valued), cues_of)
        return sorted(cues, key=self._order.__getitem__), valued

    def _search(self, words: list[str]) -> dict[str, list[str]]:
        joined = fold(" " + " \n ".join(words) + " ")
        found = []
        if not joined.isascii():
            found += _within(joined, self._others)
        # Searching is much quicker in a text that has one byte a character.
        found += _within(joined.encode("ascii", "replace").decode(), self._ascii)
        cues_of: dict[str, list[str]] = {}
        if found:
            for word, folded in zip(words, joined.split("\n"), strict=True):
                if cues := [cue for cue in found if cue in folded]:
                    cues_of[word] = cues
        return cues_of

    def _remember(self, words: set[str], cues_of: dict[str, list[str]]) -> None:
        if len(self._plain) + len(self._cues_of) + len(words) > _MOST_REMEMBERED:
            self._plain, self._cues_of = set(), {}
        if len(words) > _MOST_REMEMBERED:
            return
        for word in words:
            if len(word) > _LONGEST_REMEMBERED:
                continue
            if word in cues_of:
                self._cues_of[word] = cues_of[word]
            else:
                self._plain.add(word)


def fold(text: str) -> str:
    # U+0130 is the one character whose lower case is longer, which would shift every offset.
    return text.replace("\u0130", "i").lower()


def _within(text: str, groups: dict[str, list[str]]) -> list[str]:
    return [cue for shared, cues in groups.items() if shared in text for cue in cues if cue in text]
