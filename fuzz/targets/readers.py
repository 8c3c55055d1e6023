"""Fuzz target: the importers' parsers alone, which are far faster without a library to write to.

A source is refused, or each of its records has a source position. Nothing is written.
"""

from contextlib import suppress
from pathlib import Path

import afterword
from afterword.errors import InvalidInput, Refused
from afterword.importers import registry
from afterword.importers.items import ImportIssue
from fuzz import seeding
from fuzz.unpacking import unpack


def seeds() -> list[bytes]:
    return seeding.files("importers")


def check(data: bytes, folder: Path) -> None:
    path = unpack(data, folder / "source")
    if not path.exists():
        return
    with afterword.open(folder, home=folder / "home") as library, suppress(InvalidInput, Refused):
        for found in registry.detect_formats(path):
            for item in found.read(path, library.workspace):
                assert item.position
                assert not isinstance(item, ImportIssue) or item.reason
    assert not (folder / "home").exists()
