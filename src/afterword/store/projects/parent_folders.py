"""Heuristics for whether a folder outside Git is part of a parent folder's project."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from afterword.store.projects.locate import home_folder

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
# Common names for a part of a project, rather than for a project.
_SUBFOLDER_NAMES = frozenset(
    """api app apps archive assets backend bin build chapters client cmd components conf config
    content core css data db deploy dist doc docs drafts examples figures files fixtures frontend
    images img include infra input inner internal js lib libs logs migrations misc models modules
    notebooks notes out output packages pages pkg public reports res resources results script
    scripts server services source spec src static sub subdir subfolder templates test tests
    third_party tmp tools ui util utils vendor web""".split()  # noqa: SIM905
)
_MAX_ENTRIES, _MIN_FILES = 200, 3


def parents_of(folder: Path) -> Iterator[Path]:
    """Yield parents, nearest first, stopping before one known to contain unrelated projects."""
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


def is_part_of(parent: Path, folder: Path) -> bool:
    """Whether there is evidence that `parent` is one project that includes `folder`."""
    if _looks_like_project(parent):
        return True
    if any(_looks_like_project(x) for x in (folder, *folder.parents) if parent in x.parents):
        return False
    with suppress(OSError), os.scandir(parent) as listing:
        entries = [x for x in islice(listing, _MAX_ENTRIES) if not x.name.startswith(".")]
        if any(os.path.lexists(f"{each.path}/.git") for each in entries):
            return False
        files = sum(each.is_file() for each in entries)
        is_mostly_files = files >= _MIN_FILES and files > 2 * (len(entries) - files)
        return is_mostly_files or folder.relative_to(parent).parts[0].casefold() in _SUBFOLDER_NAMES
    return False


def _looks_like_project(folder: Path) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in _PROJECT_FILES)
