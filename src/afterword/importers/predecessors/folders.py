"""The folders that may be a predecessor's projects, since it stores no paths."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from afterword.history import logs
from afterword.history.logs.reader import header_of
from afterword.store.projects.detection import locate_project

_SEARCH_SECONDS = 20


def harness_home() -> Path:
    return logs.log_folders()["dsh"][0].parent


def known_folders(cwd: Path) -> Iterator[Path]:
    """The working directory, those in which Harness sessions began, and the folders above them."""
    seen: set[Path] = set()
    for start in _starts(cwd):
        for folder in (start, *start.parents):
            if folder not in seen:
                seen.add(folder)
                yield folder


def checkout_of(repository: str, cwd: Path) -> Path | None:
    """The working directory if its remote ends in `repository`, or else the one other that does.

    Only `owner/name` is looked for elsewhere, since a bare name can be any client's.
    """
    found: dict[str, Path] = {}
    for folder in known_folders(cwd) if "/" in repository else [cwd]:
        remote = locate_project(folder).marks.get("remote", "")
        if f"/{remote}".casefold().endswith(f"/{repository}".casefold()):
            if folder == cwd:
                return cwd
            found.setdefault(remote, folder)
    return next(iter(found.values())) if len(found) == 1 else None


def _starts(cwd: Path) -> Iterator[Path]:
    yield Path(os.path.realpath(cwd))
    deadline = time.monotonic() + _SEARCH_SECONDS
    for path in logs.find_logs(harness_home() / "sessions"):
        if time.monotonic() > deadline:
            return
        header = header_of(path)
        if header and header.cwd and Path(header.cwd).is_absolute():
            yield Path(os.path.realpath(header.cwd))
