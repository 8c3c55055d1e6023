"""A cache of query results that lasts across transactions while the library is open."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from afterword.text.caches import put_bounded

_MAX_ENTRIES = 32

_Value = TypeVar("_Value")


class QueryCache:
    """An LRU cache whose entries are recomputed when their version changes.

    `source` identifies the library and key files that the results were read from.
    """

    def __init__(self, source: Hashable = None) -> None:
        self.source = source
        self._schema_version: object = None
        self._entries: dict[Hashable, tuple[Hashable, Any]] = {}

    def set_schema_version(self, schema_version: object) -> None:
        """Clear the cache if the schema version has changed.

        A purge or a rebuild changes results without changing any entry's own version.
        """
        if schema_version != self._schema_version:
            if self._schema_version is not None:
                from afterword.text.caches import clear_caches  # A hook seldom gets here.

                clear_caches()
            self._entries.clear()
            self._schema_version = schema_version

    def get(self, key: Hashable, version: Hashable, compute: Callable[[], _Value]) -> _Value:
        """Return the value cached for `key` at `version`, computing it on a miss."""
        entry = self._entries.pop(key, None)
        if entry is None or entry[0] != version:
            entry = (version, compute())
        put_bounded(self._entries, key, entry, _MAX_ENTRIES)
        value: _Value = entry[1]
        return value
