"""A cheap prefilter that selects which parts of the secret detector to run on a text.

Searching every text for some 200 cues would take most of the time. Words recur, so each is searched
once and the result is cached.
"""

from collections.abc import Callable, Iterable

_MAX_CACHED_WORDS = 30_000
_MAX_CACHED_LENGTH = 120
# Many cues share one of these, so that one search rules them out.
_SHARED_PARTS = ("ss", "sql", "gl", "_", "=", "x", "z", "j", "-", ":", "k", "w", "y", "b", "v")


class Prefilter:
    """Finds the cues and the possible secret values in a text, with a cache by word."""

    def __init__(self, cues: Iterable[str], may_contain_value: Callable[[str], bool]) -> None:
        """Index the lower-case cues. A space at either end of one matches the edge of any word."""
        self._order = {cue: index for index, cue in enumerate(dict.fromkeys(cues))}
        self._ascii: dict[str, list[str]] = {}
        self._non_ascii: dict[str, list[str]] = {}
        for cue in self._order:
            if cue.isascii():
                shared = next((part for part in _SHARED_PARTS if part in cue), "")
                self._ascii.setdefault(shared, []).append(cue)
            else:
                self._non_ascii.setdefault(max(cue), []).append(cue)
        self._may_contain_value = may_contain_value
        # Threads share these. A word that is missing from both is only searched again.
        self._words_without_cues: set[str] = set()
        self._cues_of: dict[str, list[str]] = {}

    def __call__(self, text: str) -> tuple[list[str], list[str]]:
        """Return the text's cues in their given order, and its words that may contain a secret."""
        cues: set[str] = set()
        new = []
        for word in set(text.split()) - self._words_without_cues:
            if known := self._cues_of.get(word):
                cues.update(known)
            else:
                new.append(word)
        value_words = list(filter(self._may_contain_value, new))
        if new:
            cues_of = self._search(new)
            cues.update(*cues_of.values())
            self._cache(set(new).difference(value_words), cues_of)
        return sorted(cues, key=self._order.__getitem__), value_words

    def _search(self, words: list[str]) -> dict[str, list[str]]:
        joined = lower_case(" " + " \n ".join(words) + " ")
        found = []
        if not joined.isascii():
            found += _cues_in(joined, self._non_ascii)
        # Searching is much quicker in a text that has one byte a character.
        found += _cues_in(joined.encode("ascii", "replace").decode(), self._ascii)
        cues_of: dict[str, list[str]] = {}
        if found:
            for word, lowered in zip(words, joined.split("\n"), strict=True):
                if cues := [cue for cue in found if cue in lowered]:
                    cues_of[word] = cues
        return cues_of

    def _cache(self, words: set[str], cues_of: dict[str, list[str]]) -> None:
        if len(self._words_without_cues) + len(self._cues_of) + len(words) > _MAX_CACHED_WORDS:
            self._words_without_cues, self._cues_of = set(), {}
        if len(words) > _MAX_CACHED_WORDS:
            return
        for word in words:
            if len(word) > _MAX_CACHED_LENGTH:
                continue
            if word in cues_of:
                self._cues_of[word] = cues_of[word]
            else:
                self._words_without_cues.add(word)


def lower_case(text: str) -> str:
    """Lower-case the text, preserving offsets."""
    # U+0130 is the one character whose lower case is longer, which would shift every offset.
    return text.replace("\u0130", "i").lower()


def _cues_in(text: str, groups: dict[str, list[str]]) -> list[str]:
    return [cue for shared, cues in groups.items() if shared in text for cue in cues if cue in text]
