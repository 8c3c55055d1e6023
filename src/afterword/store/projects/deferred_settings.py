"""A file of mode and capture changes seen while the library was locked or did not exist."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from afterword.files import make_private_folder, write_private
from afterword.locations import Locations
from afterword.settings import Value

DeferredSetting = tuple[str, Value, float | None]
"""A setting's name, its value, and the time from which it has had that value."""


def read(path: Path) -> list[DeferredSetting]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return [(name, value, since) for name, value, since in json.loads(path.read_bytes())]
    return []


def add(locations: Locations, seen: Mapping[str, tuple[Value, float]]) -> None:
    """Append each setting whose value differs from its latest one in the file."""
    earlier = read(path := locations.deferred_settings)
    latest = {name: value for name, value, _ in earlier}
    if new := [(name, *dated) for name, dated in seen.items() if latest.get(name) != dated[0]]:
        make_private_folder(locations.data_dir)
        make_private_folder(path.parent)
        write_private(path, json.dumps([*earlier, *new]).encode())
