"""Empties the caches that are keyed by a text or a word."""

import sys

from afterword.text.word_cache import WordCache


def clear_caches() -> None:
    """They answer only a caller who has the text, but would keep an erased one in the process.

    They are found by their type, so that a new one needs no registering.
    """
    for name, module in list(sys.modules.items()):
        if name.startswith("afterword."):
            for value in list(vars(module).values()):
                if isinstance(value, WordCache):
                    value.clear()
                # An unbounded one holds rules and tables, never a text.
                elif hasattr(type(value), "cache_info") and value.cache_info().maxsize:
                    value.cache_clear()
