"""Answers that outlive a transaction, for as long as the library is open."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

_MOST_ENTRIES = 32

_Value = TypeVar("_Value")


class Memo:
    """`source` names the files that the answers came from."""

    def __init__(self, source: Hashable = None) -> None:
        self.source = source
        self._schema_version: object = None
        self._entries: dict[Hashable, tuple[Hashable, Any]] = {}

    def follow(self, schema_version: object) -> None:
        """A purge or a rebuild changes answers, and of all versions only the schema's."""
        if schema_version != self._schema_version:
            if self._schema_version is not None:
                from afterword.text.caches import clear_caches  # A hook seldom gets here.

                clear_caches()
            self._entries.clear()
            self._schema_version = schema_version

    def get(self, key: Hashable, version: Hashable, compute: Callable[[], _Value]) -> _Value:
        entry = self._entries.pop(key, None)
        if entry is None or entry[0] != version:
            entry = (version, compute())
        self._entries[key] = entry
        if len(self._entries) > _MOST_ENTRIES:
            del self._entries[next(iter(self._entries))]
        value: _Value = entry[1]
        return value
