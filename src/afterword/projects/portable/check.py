"""Verifies a portable repository for a team's CI. It uses no library, key or model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from afterword.errors import InvalidInput
from afterword.git import repository
from afterword.projects.portable import git_history
from afterword.projects.portable.discovery import committed_repositories
from afterword.recall.sources import portable
from afterword.store.publishing_ids import MEMORIES, MEMORY_PREFIX
from afterword.text.portable_format import is_revision_name
from afterword.text.portable_labels import has_outside_anchor
from afterword.text.secrets import find_secrets

_REMEDIES = {
    "format": "Upgrade Afterword, or restore the file from Git.",
    "tampering": "Restore it from Git. Change a memory with `afterword update`, and publish.",
    "fork": "Choose a version with `afterword portable settle`, and commit the new file.",
    "secret": "Replace the secret, forget the memory, and delete its whole folder.",
    "deleted": "Restore it from Git. Withdraw a memory with `afterword forget`, and publish.",
}


@dataclass(frozen=True)
class Problem:
    """One reason for which the check fails. It never quotes a file's content."""

    kind: Literal["format", "tampering", "fork", "secret", "deleted"]
    path: str
    """Relative to the portable repository."""
    detail: str

    @property
    def remedy(self) -> str:
        return _REMEDIES[self.kind]


@dataclass(frozen=True)
class CheckResult:
    """The verdict on one portable repository."""

    path: str
    memories: int
    revisions: int
    problems: tuple[Problem, ...]


def check(folder: Path | None, base: str | None = None) -> list[CheckResult]:
    """Check a folder, or else those committed in the current working tree. Raises InvalidInput.

    With `base`, a Git revision, the files that it had must still be there.
    """
    if folder is None:
        here = Path.cwd().resolve()
        top = None if portable.is_repository(here) else git_history.working_tree(here)
        roots = (committed_repositories(top) if top else []) or [here]
    else:
        roots = [folder.expanduser().resolve()]
    if not portable.is_repository(roots[0]):
        raise InvalidInput(
            f"{roots[0]} is no portable repository, since it has no {portable.MARKER}. Name the "
            "folder that was published to, or restore that file."
        )
    return [_check(root, base) for root in roots]


def _check(root: Path, base: str | None) -> CheckResult:
    if error := portable.format_error(root):
        return CheckResult(str(root), 0, 0, (Problem("format", portable.MARKER, error),))
    lineages = portable.lineages(root)
    problems = [*_strays(root)]
    for name, lineage in lineages.items():
        problems += _problems_of(root, f"{MEMORIES}/{MEMORY_PREFIX}{name}", lineage)
    if base is not None:
        problems += _deletions(root, base)
    revisions = sum(len(each.revisions) for each in lineages.values())
    return CheckResult(str(root), len(lineages), revisions, tuple(problems))


def _strays(root: Path) -> Iterator[Problem]:
    """Yield what readers pass over without a word, such as a renamed memory."""
    folder = root / MEMORIES
    if folder.is_symlink() or folder.is_file():
        yield Problem("tampering", MEMORIES, "it is not a folder")
    elif folder.exists():
        for name in _names_in(folder):
            if not portable.is_memory_folder(name):
                yield Problem("tampering", f"{MEMORIES}/{name}", "it is not a memory's folder")


def _problems_of(root: Path, folder: str, lineage: portable.Lineage) -> Iterator[Problem]:
    if lineage.error:
        yield Problem("tampering" if lineage.damage else "fork", folder, lineage.error)
    # Earlier revisions too, since a later one erases nothing.
    for key, revision in lineage.revisions.items():
        path = f"{folder}/{key}.md"
        if revision.content and (kind := next(revision.content.secret_kinds(), None)):
            yield Problem("secret", path, f"it holds a secret ({kind})")
        if revision.content and has_outside_anchor(revision.content.tags):
            yield Problem("tampering", path, "it has an anchor outside the project")
    if lineage.damage and (root / folder).is_dir() and not (root / folder).is_symlink():
        for name in _names_in(root / folder):
            if kind := _secret_in_file(root / folder / name):
                yield Problem("secret", f"{folder}/{name}", f"it holds a secret ({kind})")


def _secret_in_file(path: Path) -> str | None:
    try:
        data = portable.read_bytes(path)
    except (OSError, ValueError):
        return None  # It is reported as damage.
    # The ids and hashes in the header look like keys.
    lines = data.decode(errors="replace").splitlines()
    text = "\n".join(x for x in lines if not x.startswith(("memory:", "parents:", "correction:")))
    return next((x.kind for x in find_secrets(text)), None)


def _deletions(root: Path, base: str) -> Iterator[Problem]:
    """Yield the revisions that are gone. Hashes alone cannot show that the newest one is."""
    top = git_history.working_tree(root)
    memories = root / MEMORIES
    earlier = repository.files_at(top, base, memories.relative_to(top).as_posix()) if top else None
    if top is None or earlier is None:
        raise InvalidInput(
            f"Git cannot read the base {base!r} for {root}. Name a commit or branch, and in a "
            "shallow clone fetch it first."
        )
    for folder, blobs in git_history.by_memory(top, earlier).items():
        gone = [name for name in blobs if not (folder / name).exists()]
        if gone and not _may_be_deleted(top, folder, blobs, gone):
            for name in gone:
                path = (folder / name).relative_to(root).as_posix()
                yield Problem(
                    "deleted", path, "it was deleted, renamed or rewritten since the base"
                )


def _may_be_deleted(top: Path, folder: Path, blobs: Mapping[str, str], gone: list[str]) -> bool:
    """Whether only stray files went, or the whole of a memory that was revoked or had a secret."""
    if (lineage := git_history.read_lineage(top, blobs)) is None:
        return False
    if not any(map(is_revision_name, gone)):
        return True
    contents = [x.content for x in lineage.revisions.values() if x.content]
    has_secret = any(next(x.secret_kinds(), None) for x in contents)
    is_all_gone = len(gone) == len(blobs) and not any(folder.glob("*.md"))
    return is_all_gone and (lineage.is_revoked or has_secret)


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(x.name for x in folder.iterdir() if not x.name.startswith("."))
    except OSError as error:
        raise InvalidInput(f"{folder} cannot be read ({error.strerror}).") from error
