"""Keeps glibc's allocator from holding on to what a long-running process has freed.

With another C library these functions do nothing.
"""

from collections.abc import Callable
from functools import cache

_M_ARENA_MAX = -8


def share_one_arena() -> None:
    """Have new threads use one heap. Each would keep its own peak, and the GIL serializes them."""
    _function("mallopt")(_M_ARENA_MAX, 1)


def release_free_pages() -> None:
    _function("malloc_trim")(0)


@cache
def _function(name: str) -> Callable[..., object]:
    try:
        import ctypes  # Python can be built without it.

        function: Callable[..., object] = getattr(ctypes.CDLL("libc.so.6"), name)
    except (AttributeError, ImportError, OSError):
        return lambda *_: None
    return function
