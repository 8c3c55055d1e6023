"""Finds the hosts' session log folders, and the files in them that may be logs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_SUFFIXES = (".jsonl", ".jsonl.zst", ".jsonl.zstd")
_SKIPPED_FOLDERS = frozenset({"tool-results", "subagents", "memory", ".git", "node_modules"})
# Claude Code and Codex keep these beside their folder of logs.
_INDEXES = frozenset({"history.jsonl", "session_index.jsonl"})
_HARNESS_LOG = r"session(?:\.v([0-9]+))?\.jsonl(?:\.zstd)?"


def log_folders() -> dict[str, list[Path]]:
    """Return each host's log folders, whether or not they exist."""
    codex = _home("CODEX_HOME", ".codex")
    return {
        "dsh": [_home("DSH_HOME", ".dsh") / "sessions"],
        "claude-code": [_home("CLAUDE_CONFIG_DIR", ".claude") / "projects"],
        "codex": [codex / "sessions", codex / "archived_sessions"],
    }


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
        if "projects" in folders or "sessions" in folders:
            files = [file for file in files if file not in _INDEXES]
        yield from (current / file for file in _without_migrated(files))
        stack.extend(current / name for name in reversed(folders))


def _home(variable: str, default: str) -> Path:
    configured = os.environ.get(variable, "").strip()
    return Path(configured).expanduser().absolute() if configured else Path.home() / default


def _list_folder(folder: Path) -> tuple[list[str], list[str]]:
    files, folders = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if entry.is_dir():
                    if entry.name not in _SKIPPED_FOLDERS:
                        folders.append(entry.name)
                # macOS leaves a `._` sidecar for each file that it copies to a non-Apple disk.
                elif entry.name.endswith(_SUFFIXES) and entry.name[:2] != "._" and entry.is_file():
                    files.append(entry.name)
            except OSError:
                # A symlink loop, or a link to an inaccessible path.
                continue
    return sorted(files), sorted(folders)


def _without_migrated(files: list[str]) -> list[str]:
    """Keep only the newest format of a Harness log, since a migration leaves the older file."""
    matches = (re.fullmatch(_HARNESS_LOG, file) for file in files)
    versions = {match[0]: int(match[1] or 0) for match in matches if match}
    newest = max(versions.values(), default=0)
    return [file for file in files if versions.get(file, newest) == newest]
