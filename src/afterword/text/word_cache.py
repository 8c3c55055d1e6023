"""A cache for functions that are applied to every word of a text."""

from collections.abc import Callable
from typing import TypeVar

_MAX_WORDS = 65_536
_MAX_CHARACTERS = 80
# From here on, scripts are written without spaces. Their runs rarely repeat, and have many terms.
_FIRST_UNSPACED = "\u3040"

T = TypeVar("T")


class WordCache(dict[str, T]):
    """Memoizes a function of a word. Faster than `lru_cache`, and bounded even for long words."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, word: str) -> T:
        value = self._compute(word)
        if len(word) <= _MAX_CHARACTERS and (word.isascii() or max(word) < _FIRST_UNSPACED):
            if len(self) >= _MAX_WORDS:
                self.clear()
            self[word] = value
        return value
