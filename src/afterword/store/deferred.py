"""Changes of mode and capture that were seen while the library was locked."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from afterword.settings import Value
from afterword.store.files import write_private

Switch = tuple[str, Value, float | None]
"""A setting's name, its value, and since when it has had that."""


def read(path: Path) -> list[Switch]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return [(name, value, since) for name, value, since in json.loads(path.read_bytes())]
    return []


def add(path: Path, seen: Mapping[str, tuple[Value, float]]) -> None:
    earlier = read(path)
    latest = {name: value for name, value, _ in earlier}
    if new := [(name, *dated) for name, dated in seen.items() if latest.get(name) != dated[0]]:
        write_private(path, json.dumps([*earlier, *new]).encode())
