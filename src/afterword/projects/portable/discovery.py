"""Finds the portable repositories that are committed in a project. It reads none of their text."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.errors import LibraryError
from afterword.git.tracked_files import tracked_files_named
from afterword.memory.read_transaction import ReadTransaction
from afterword.recall.sources import portable
from afterword.records import Source
from afterword.runtime.workspace import Workspace
from afterword.store.publishing_ids import MEMORY_PREFIX, PUBLISHED_PREFIX

COMMAND_SECONDS, HOST_SECONDS = 5.0, 0.02

_DECLINED = "declined portable repository"
_MAX_FOLDERS = 8
_TEST_DATA = frozenset({"fixtures", "testdata"})


@dataclass(frozen=True)
class FoundRepository:
    """A committed portable repository that is not bound, and has memories of other people."""

    path: str
    relative_path: str
    """From the root of the working tree, so it is the same in every clone."""
    memories: int
    """How many memory folders are not from this library. Some may be revoked."""
    is_declined: bool
    """Whether the person has turned it down, or has unbound it."""

    @property
    def command(self) -> str:
        return bind_command(self.path)


def bind_command(folder: str) -> str:
    return f"afterword source add {shlex.quote(folder)}"


def committed_repositories(root: Path, seconds: float = COMMAND_SECONDS) -> list[Path]:
    """Return the portable repositories that Git tracks in the working tree at `root`."""
    markers = tracked_files_named(root, portable.MARKER, seconds)
    real = (x for x in markers if x.isprintable() and _TEST_DATA.isdisjoint(x.split("/")))
    folders = ((root / each).parent for each in real)
    # A link could lead to any folder of the person's.
    return [x for x in folders if x.resolve() == x and portable.is_repository(x)]


def discover(workspace: Workspace) -> list[FoundRepository]:
    """Return the repositories to offer, and watch those that have memories from this library."""
    seconds = COMMAND_SECONDS if workspace.runtime.mode == "cli" else HOST_SECONDS
    found, unwatched = [], []
    with workspace.read_unchecked() as txn:
        tables, project = txn.tables, txn.view.project
        known = {x.path for x in tables.passages.sources(txn.view, watched=True)}
        bound = [Path(x.path) for x in tables.passages.sources(txn.view)]
        corrected = tables.published.corrected_names(project)
        for folder, relative in _committed(txn, seconds):
            if folder in bound:
                continue
            names = [x.name.removeprefix(MEMORY_PREFIX) for x in portable.memory_folders(folder)]
            own = tables.publishing_ids.count_known(names)
            if (own or corrected.intersection(names)) and str(folder) not in known:
                unwatched.append(folder)
            if own < len(names) and not any(_is_copy(x, relative, names) for x in bound):
                is_declined = tables.flags.has(_DECLINED, project, relative)
                found.append(FoundRepository(str(folder), relative, len(names) - own, is_declined))
    for folder in unwatched:
        watch(workspace, folder)
    return found


def watch(workspace: Workspace, folder: Path) -> Source | None:
    """Follow a folder's revisions, so that one's own text is not recalled once it is corrected."""
    with suppress(LibraryError):
        with workspace.write_settings() as (tables, project):
            source = tables.passages.watch(project, str(folder))
        workspace.runtime.wiki.refresh(source, seconds=workspace.runtime.wiki_seconds)
        return source
    return None


def decline(workspace: Workspace, folder: Path) -> None:
    """Record that the person does not want the folder, so that it is not offered again."""
    with workspace.read_unchecked() as txn:
        relative = txn.view.worktree and txn.view.worktree.relative_path(folder)
    if relative:
        with workspace.write_settings() as (tables, project):
            tables.flags.add(_DECLINED, project, relative)


def _committed(txn: ReadTransaction, seconds: float) -> Iterator[tuple[Path, str]]:
    if (worktree := txn.view.worktree) is not None:
        for folder in committed_repositories(worktree.root, seconds)[:_MAX_FOLDERS]:
            yield folder, folder.relative_to(worktree.root).as_posix()


def _is_copy(bound: Path, relative: str, names: list[str]) -> bool:
    """Whether `bound` is the same folder in another clone or worktree, and not just named alike."""
    return bound.as_posix().endswith(f"/{relative}") and any(
        (bound / f"{PUBLISHED_PREFIX}{name}").exists() for name in names
    )
