"""Finds the decision records and docs that a repository usually keeps in Markdown."""

import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from afterword.runtime.workspace import Workspace

_DOCS_FOLDERS = ("docs", "doc")
_DECISION_FOLDERS = ("adr", "adrs", "decisions", "decision-records", "rfcs")
# Not the instruction files, which the hosts read themselves.
_FILES = ("architecture.md", "changelog.md", "contributing.md", "decisions.md", "design.md")
_MAX_FOLDERS = 2000


@dataclass(frozen=True)
class FoundDocuments:
    """A file or folder of the project that is not bound."""

    path: str
    pages: int


def find(workspace: Workspace) -> list[FoundDocuments]:
    with workspace.read_unchecked() as txn:
        root = txn.view.worktree and txn.view.worktree.root
        bound = [Path(each.path) for each in txn.tables.passages.sources(txn.view)]
    if not root or not (root / ".git").exists():
        return []
    names = (*_DECISION_FOLDERS, *_DOCS_FOLDERS, *_FILES)
    # A link could lead out of the repository.
    paths = (x for x in sorted(root.iterdir()) if x.name.lower() in names and not x.is_symlink())
    unbound = (x for x in paths if not any(map(x.resolve().is_relative_to, bound)))
    return [FoundDocuments(str(x), pages) for x in unbound if (pages := _count_pages(x))]


def _count_pages(path: Path) -> int:
    if path.is_file():
        return int(path.suffix.lower() == ".md")
    count = 0
    for _, folders, files in islice(os.walk(path), _MAX_FOLDERS):
        folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
        count += sum(name.lower().endswith(".md") for name in files)
    return count
