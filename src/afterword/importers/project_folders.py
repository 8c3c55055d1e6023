"""Finds candidate folders for the projects of a Harness plugin that stores no paths."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from afterword.history import logs
from afterword.history.logs.reader import header_of
from afterword.store.projects.locate import locate_project

_SEARCH_SECONDS = 20


def harness_home() -> Path:
    return logs.log_folders()["dsh"][0].parent


def candidate_folders(cwd: Path) -> Iterator[Path]:
    """Yield the working directory, the folders where Harness sessions began, and their parents."""
    seen: set[Path] = set()
    for start in _start_folders(cwd):
        for folder in (start, *start.parents):
            if folder not in seen:
                seen.add(folder)
                yield folder


def find_checkout(repository: str, cwd: Path) -> Path | None:
    """Return the folder whose Git remote ends in `repository`.

    That is the working directory if it matches, or else the only other match. Only `owner/name` is
    searched for elsewhere, since a bare name could be any client's.
    """
    found: dict[str, Path] = {}
    for folder in candidate_folders(cwd) if "/" in repository else [cwd]:
        remote = locate_project(folder).identifiers.get("remote", "")
        if f"/{remote}".casefold().endswith(f"/{repository}".casefold()):
            if folder == cwd:
                return cwd
            found.setdefault(remote, folder)
    return next(iter(found.values())) if len(found) == 1 else None


def _start_folders(cwd: Path) -> Iterator[Path]:
    yield Path(os.path.realpath(cwd))
    deadline = time.monotonic() + _SEARCH_SECONDS
    for path in logs.find_logs(harness_home() / "sessions"):
        if time.monotonic() > deadline:
            return
        header = header_of(path)
        if header and header.cwd and Path(header.cwd).is_absolute():
            yield Path(os.path.realpath(header.cwd))
