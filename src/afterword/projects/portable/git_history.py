"""Reads the revisions of a portable repository that only Git still has."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from afterword.git import repository
from afterword.recall.sources import portable
from afterword.store.publishing_ids import MEMORIES
from afterword.text.portable_format import parse


def working_tree(folder: Path) -> Path | None:
    return next((x for x in (folder, *folder.parents) if (x / ".git").exists()), None)


def by_memory(top: Path, files: Mapping[str, str]) -> dict[Path, dict[str, str]]:
    """Group the blobs of a working tree's paths by memory folder, and then by file name."""
    folders: dict[Path, dict[str, str]] = {}
    for path, blob in files.items():
        if portable.is_memory_folder((file := top / path).parent.name) and file.suffix == ".md":
            folders.setdefault(file.parent, {})[file.name] = blob
    return folders


def read_lineage(top: Path, blobs: Mapping[str, str]) -> portable.Lineage | None:
    """Return the valid revisions among one memory's blobs, or None if Git cannot read one."""
    revisions = {}
    for name, blob in blobs.items():
        if (data := repository.read_blob(top, blob)) is None:
            return None
        with suppress(ValueError):
            revisions[name.removesuffix(".md")] = parse(name, data)
    return portable.Lineage(revisions)


def deleted_memories(top: Path, root: Path) -> dict[Path, dict[str, str]]:
    """Return the blobs of the memory folders that a commit has deleted, as `by_memory` does."""
    files = repository.deleted_files(top, (root / MEMORIES).relative_to(top).as_posix())
    return {x: blobs for x, blobs in by_memory(top, files).items() if not any(x.glob("*.md"))}
