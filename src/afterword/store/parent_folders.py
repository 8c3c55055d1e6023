"""Tells whether a folder outside Git is part of a folder above it, or only kept in it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from afterword.store.places import home_folder

_SYSTEM_FOLDERS = frozenset(
    ("/tmp", "/private/tmp", "/var/tmp", "/mnt", "/media", "/Volumes", "/srv", "/opt", "/var/www")
)
_COLLECTIONS = frozenset(
    ("clients", "customers", "projects", "repos", "repositories", "sites", "workspaces")
)
_COLLECTIONS_AT_HOME = frozenset(
    (
        *("desktop", "documents", "downloads", "dropbox", "onedrive"),
        *("code", "dev", "developer", "git", "github", "src", "tmp", "work", "workspace"),
    )
)
_PROJECT_FILES = (
    *("AGENTS.md", "CLAUDE.md", ".hg", ".svn", "Cargo.toml", "composer.json", "Gemfile"),
    *("go.mod", "package.json", "pom.xml", "pyproject.toml"),
)
_MOST_ENTRIES = 200


def parents_of(folder: Path) -> Iterator[Path]:
    """Nearest first, as far as the first that is known to hold unrelated things."""
    home = home_folder()
    for parent in folder.parents:
        name = parent.name.casefold()
        if (
            home.is_relative_to(parent)
            or not name
            or str(parent) in _SYSTEM_FOLDERS
            or name in _COLLECTIONS
            or (parent.parent == home and name in _COLLECTIONS_AT_HOME)
        ):
            return
        yield parent


def holds_projects(parent: Path, folder: Path) -> bool:
    """Whether `parent` has a repository in it, or only a folder below it looks like a project."""
    if _looks_like_project(parent):
        return False
    if any(_looks_like_project(x) for x in (folder, *folder.parents) if parent in x.parents):
        return True
    with suppress(OSError), os.scandir(parent) as entries:
        return any(os.path.lexists(f"{x.path}/.git") for x in islice(entries, _MOST_ENTRIES))
    return False


def _looks_like_project(folder: Path) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in _PROJECT_FILES)
