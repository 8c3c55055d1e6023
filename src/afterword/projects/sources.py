"""Binds Markdown files, and folders of them, to a project, or to all of them."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from afterword.errors import InvalidInput, NotFound
from afterword.maintenance import model_setup
from afterword.memory.read_transaction import MIN_PREFIX
from afterword.projects.portable import discovery
from afterword.recall.sources import portable
from afterword.recall.sources.wiki import is_page_file, is_real_directory
from afterword.records import Progress, Scope, Source
from afterword.runtime.workspace import Workspace
from afterword.store.visibility import Visibility
from afterword.text.escaping import replace_invalid_characters

WITHHELD_REMEDY = (
    "Restore an altered or missing file from Git. `afterword portable settle` ends a fork."
)


@dataclass(frozen=True)
class FolderBinding:
    """A bound folder or file, and its status."""

    id: str
    path: str
    scope: str
    pages: int
    state: str
    """`ok`, or `missing` if it does not exist now."""
    problems: tuple[str, ...] = ()
    kind: str = "wiki"
    """`wiki` or `portable`. For the latter, `pages` counts the memories that can be recalled."""
    withheld: tuple[str, ...] = ()
    """The published memories that fail verification, and why."""
    first: datetime | None = None
    last: datetime | None = None
    """`first` and `last` are the dates of its oldest and newest text."""


def add(
    workspace: Workspace, folder: Path, *, personal: bool, progress: Progress | None
) -> FolderBinding:
    """Bind the path, or read it again if it is bound, and return once it is searchable."""
    path = str(folder.expanduser().resolve())
    if not _is_readable(Path(path)) or replace_invalid_characters(path) != path:
        raise InvalidInput(f"{folder} is not a folder or a Markdown file (.md). Check the path.")
    runtime = workspace.runtime
    with workspace.write_settings(has_project=not personal) as (tables, own):
        project = own or None
        bound = [x for x in tables.passages.sources(Visibility(project)) if x.path == path]
        # A folder that is bound to all projects counts as bound to this one.
        source = bound[0] if bound else tables.passages.bind(project, path)
    problems = runtime.wiki.refresh(source, progress=progress)
    model_setup.embed_backlog(runtime, progress, skip=model_setup.long_backlog(runtime))
    return _describe(workspace, source, problems)


def listing(workspace: Workspace) -> list[FolderBinding]:
    with workspace.read_unchecked() as txn:
        sources = txn.tables.passages.sources(txn.view)
    for source in sources:
        # Refresh first, or the page count would include withheld memories.
        if portable.is_repository(Path(source.path)):
            workspace.runtime.wiki.refresh(source)
    return [_describe(workspace, source, []) for source in sources]


def remove(workspace: Workspace, path_or_id: str) -> FolderBinding:
    """Unbind a folder, named by its path or id, and erase what was read from it."""
    path = str(Path(path_or_id).expanduser().resolve())
    for binding in listing(workspace):
        if binding.path == path or (
            len(path_or_id) >= MIN_PREFIX and binding.id.startswith(path_or_id)
        ):
            with workspace.write() as txn:
                txn.tables.passages.unbind(Source(binding.id, None, binding.path))
            workspace.runtime.database.erase_purged_bytes()
            if binding.kind == "portable":
                discovery.decline(workspace, Path(binding.path))
            return binding
    raise NotFound(f"{path_or_id} is not bound here. `afterword source list` shows what is.")


def _is_readable(path: Path) -> bool:
    return is_real_directory(path) or is_page_file(path)


def _describe(workspace: Workspace, source: Source, problems: list[str]) -> FolderBinding:
    with workspace.runtime.database.read() as tables:
        pages, span = tables.passages.count_pages(source), tables.passages.span(source)
    scope = Scope.PROJECT if source.project else Scope.PERSONAL
    root = Path(source.path)
    state = "ok" if _is_readable(root) else "missing"
    kind = "portable" if portable.is_repository(root) else "wiki"
    withheld = tuple(portable.withheld(root))
    return FolderBinding(
        source.id, source.path, scope, pages, state, tuple(problems), kind, withheld, *span
    )
