"""Clears the caches that are keyed by a text or a word."""

import sys

from afterword.text.word_cache import WordCache


def clear_caches() -> None:
    """Clear every such cache, so that purged text does not stay in the process's memory.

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
