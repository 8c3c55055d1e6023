"""Finds the hosts' session log folders, and the files in them that may be logs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from afterword.history.logs.parser import source_of
from afterword.host_specs.registry import HOST_SPECS, LOG_SPECS

_SUFFIXES = (".jsonl", ".jsonl.zst", ".jsonl.zstd")
# Every host's rules apply in every folder, since a folder to import can be anywhere.
_SKIPPED_FOLDERS = {".git", "node_modules"}.union(*(x.skipped_folders for x in LOG_SPECS.values()))
_LOG_FOLDER_NAMES = {x.folders[0] for x in LOG_SPECS.values() if x.index_files}
_INDEX_FILES = {name for x in LOG_SPECS.values() for name in x.index_files}
_PATTERNS = [pattern for x in LOG_SPECS.values() for pattern in x.patterns]
_VERSIONED_NAMES = [x.versioned_name for x in LOG_SPECS.values() if x.versioned_name]


def log_folders() -> dict[str, list[Path]]:
    """Return each host's log folders, whether or not they exist."""
    return {host: HOST_SPECS[host].log_folders() for host in LOG_SPECS}


def find_logs(folder: Path) -> Iterator[Path]:
    """Yield the files that are named like logs, in path order, without opening them.

    A folder that cannot be listed is yielded too, so that reading it reports the failure.
    """
    visited: set[tuple[int, int]] = set()
    stack = [folder]
    while stack:
        current = stack.pop()
        try:
            status = current.stat()
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            files, folders = _list_folder(current)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            yield current
            continue
        if _LOG_FOLDER_NAMES.intersection(folders):
            files = [file for file in files if file not in _INDEX_FILES]
        for pattern in _VERSIONED_NAMES:
            files = _without_older_versions(files, pattern)
        yield from (current / file for file in files)
        stack.extend(current / name for name in reversed(folders))


def _list_folder(folder: Path) -> tuple[list[str], list[str]]:
    files, folders = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if entry.is_dir():
                    if entry.name not in _SKIPPED_FOLDERS:
                        folders.append(entry.name)
                # macOS leaves a `._` sidecar for each file that it copies to a non-Apple disk.
                elif entry.name[:2] != "._" and _is_named_like_log(entry) and entry.is_file():
                    files.append(entry.name)
            except OSError:
                # A symlink loop, or a link to an inaccessible path.
                continue
    return sorted(files), sorted(folders)


def _is_named_like_log(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith(_SUFFIXES) or any(map(Path(entry).match, _PATTERNS))


def _without_older_versions(files: list[str], pattern: str) -> list[str]:
    matches = (re.fullmatch(pattern, file) for file in files)
    versions = {match[0]: int(match[1] or 0) for match in matches if match}
    newest = max(versions.values(), default=0)
    return [file for file in files if versions.get(file, newest) == newest]


def log_files_of(host: str) -> list[Path]:
    """Return the files in all of a host's log folders that are named like its logs."""
    spec, patterns = HOST_SPECS[host], LOG_SPECS[host].patterns
    if not patterns:
        return [path for folder in spec.log_folders() for path in find_logs(folder)]
    found = {x for folder in spec.log_folders() for each in patterns for x in folder.glob(each)}
    if (named := spec.named_log_file()) and named.is_file():
        found.add(named)
    return sorted(x for x in found if not x.name.startswith("._"))


def logs_of(host: str) -> Iterator[Path]:
    """Yield the path of each of a host's logs, also of those that share a file."""
    for file in log_files_of(host):
        sessions = source_of(file).sessions()
        yield from [file] if sessions is None else sessions
