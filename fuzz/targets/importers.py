"""Fuzz target: an import succeeds or is refused, leaves its source as is, and is idempotent."""

from pathlib import Path

import afterword
from afterword.errors import InvalidInput, Refused
from fuzz import seeding
from fuzz.unpacking import unpack


def seeds() -> list[bytes]:
    return seeding.files("importers")


def check(data: bytes, folder: Path) -> str | None:
    """Returns the format's title, if anything was imported."""
    project, source = folder / "project", folder / "source"
    project.mkdir()
    path, before = unpack(data, source), _contents(source)
    with afterword.open(project, home=folder / "home") as library:
        try:
            report = library.import_file(path)
        except (InvalidInput, Refused):
            return None
        finally:
            assert _contents(source) == before
        # The command prints them.
        assert all(f"{each.reason}{each.places}".encode() for each in report.reasons)
        assert library.import_file(path).imported == 0
        library.recall("queue port", deep=True)
        library.export_file(folder / "export.jsonl", everything=True)
        with library.workspace.read_unchecked() as txn:
            assert txn.tables.revision_log.first_altered() is None
    return report.format if report.imported else None


def _contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
