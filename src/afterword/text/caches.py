"""Bounded in-memory caches, and how a purge clears those that are keyed by a word or a text."""

import sys
from collections.abc import Callable
from typing import TypeVar

_MAX_WORDS = 65_536
_MAX_CHARACTERS = 80
# From here on, scripts are written without spaces. Their runs rarely repeat, and have many terms.
_FIRST_UNSPACED = "\u3040"

K = TypeVar("K")
T = TypeVar("T")


def put_bounded(entries: dict[K, T], key: K, value: T, limit: int) -> None:
    """Set `entries[key]`, and evict the oldest entry if there are now more than `limit`.

    A key that is present keeps its age, so pop it first for least-recently-used eviction.
    """
    entries[key] = value
    if len(entries) > limit:
        del entries[next(iter(entries))]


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


def clear_caches() -> None:
    """Clear the caches of all modules, so that purged text does not stay in the process's memory.

    A cache returns a text only to a caller who already has it. Caches are found by their type, so
    that a new one needs no registration.
    """
    for name, module in list(sys.modules.items()):
        if name.startswith("afterword."):
            for value in list(vars(module).values()):
                if isinstance(value, WordCache):
                    value.clear()
                # An unbounded cache contains rules and tables, never a text.
                elif hasattr(type(value), "cache_info") and value.cache_info().maxsize:
                    value.cache_clear()
