"""Lists, links, renames and deletes projects."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from afterword.errors import AmbiguousId, InvalidInput, NotFound, Refused
from afterword.history.retention import Removal, purge_project, require_project
from afterword.memory import dedupe, move, purge
from afterword.memory.dedupe_job import deduplicate_library
from afterword.memory.read_transaction import MIN_PREFIX
from afterword.memory.register_checkout import detach, register
from afterword.memory.validation import validate_fields
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Project
from afterword.runtime.workspace import Workspace
from afterword.settings import Value
from afterword.store.batched_write import BatchedWrite
from afterword.store.projects.locate import ProjectLocation, locate_project, main_worktree
from afterword.store.tables import Tables
from afterword.text.escaping import replace_invalid_characters


@dataclass(frozen=True)
class ProjectContents:
    """A project's identity and record counts, shown before it is purged or deleted."""

    id: str
    name: str
    folder: str | None
    linked: list[str]
    """The names of the projects that were linked into it."""
    memories: int
    personal: int
    """The number of personal memories derived from it."""
    messages: int


def list_projects(workspace: Workspace) -> tuple[list[Project], str | None]:
    """Return every project, latest first, and the id of the working directory's project."""
    with workspace.read_unchecked() as txn:
        tables = txn.tables
        found = [replace(x, folder=_folder(tables, x.id)) for x in tables.projects.listing()]
        return found, txn.view.project


def display_names(projects: Sequence[Project]) -> dict[str, str]:
    """Return display names by project id. Duplicate names get their folder, or else their id."""
    names = Counter(each.name for each in projects)
    name_and_folder_counts = Counter((each.name, each.folder) for each in projects)

    def label(project: Project) -> str:
        is_unique = project.folder and name_and_folder_counts[project.name, project.folder] == 1
        detail = project.folder if is_unique else project.id[:8]
        return project.name if names[project.name] == 1 else f"{project.name} ({detail})"

    return {each.id: label(each) for each in projects}


def contents(workspace: Workspace) -> ProjectContents:
    """Return what deleting or purging the project would erase."""
    members = list(linked_projects(workspace).values())
    with workspace.read_unchecked() as txn:
        tables, project = txn.tables, require_project(txn)
        name = tables.projects.name(project) or workspace.locate(workspace.runtime.layers()).name
        counts = tables.projects.count_erasable(project)
        return ProjectContents(project, name, _folder(tables, project), members, *counts)


def find_projects(workspace: Workspace, selector: str) -> list[Project]:
    """Return the projects with this name, or else with this id prefix."""
    projects, _ = list_projects(workspace)
    names = display_names(projects)
    return [each for each in projects if selector in (each.name, names[each.id])] or [
        each for each in projects if len(selector) >= MIN_PREFIX and each.id.startswith(selector)
    ]


def select(workspace: Workspace, selector: str | None, *, elsewhere: bool = False) -> Workspace:
    """Return the workspace of the project with this id, name or folder. None is the current one.

    With `elsewhere`, a name that the current project shares with another means the other.
    """
    if selector is None:
        return workspace
    found = find_projects(workspace, selector)
    if elsewhere and len(found) > 1:
        current = list_projects(workspace)[1]
        found = [each for each in found if each.id != current]
    if len(found) > 1:
        ids = ", ".join(x.id[:8] + (f" in {x.folder}" if x.folder else "") for x in found)
        raise AmbiguousId(f"More than one project is called {selector} ({ids}). Give its id.")
    if found:
        return replace(workspace, at=ProjectLocation(found[0].name, {}, id=found[0].id))
    if (folder := Path(selector).expanduser()).is_dir():
        return replace(workspace, at=locate_project(folder))
    raise NotFound(
        f"There is no project or folder {selector}. `afterword project list` shows them."
    )


def by_id(workspace: Workspace, project: str) -> Workspace:
    """Return the workspace of the project with this full id.

    For the current project that is `workspace` itself, which keeps access to the checkout's files.
    """
    with workspace.read_unchecked() as txn:
        if project == txn.view.project:
            return workspace
        if name := txn.tables.projects.name(project):
            return replace(workspace, at=ProjectLocation(name, {}, id=project))
    raise NotFound("There is no such project. It may have been deleted.")


def display_name(workspace: Workspace) -> str:
    """Return the project's name, with its folder if another project has the same name."""
    with workspace.read_unchecked() as txn:
        tables, own = txn.tables, txn.view.project
        name = own and tables.projects.name(own)
        if (
            own
            and name
            and [tables.projects.name(x) for x in tables.projects.ids()].count(name) > 1
        ):
            name += f" ({_folder(tables, own) or own[:8]})"
    return name or workspace.locate(workspace.runtime.layers()).name


def linked_projects(workspace: Workspace) -> dict[str, str]:
    """Return the name of each project that was linked into this one, by id."""
    with workspace.read_unchecked() as txn:
        projects, own = txn.tables.projects, txn.view.project
        return {x: projects.name(x) or "" for x in projects.members(own)[1:]} if own else {}


def link_preview(workspace: Workspace, other: str) -> Project:
    """Return the project or folder that `link_into_current` would merge. Refuses this one."""
    target, layers = select(workspace, other, elsewhere=True), workspace.runtime.layers()
    (projects, own), location = list_projects(workspace), target.locate(layers)
    with target.read_unchecked() as txn:
        theirs = txn.view.project
    # A folder that has no record yet has no project to compare.
    if theirs == own and (own or location.identifiers == workspace.locate(layers).identifiers):
        raise Refused("That is this project, or shares its memory already. Name another one.")
    empty = Project("", location.name, 0, 0, None, str(location.root) if location.root else None)
    return next((each for each in projects if each.id == theirs), empty)


def link_into_current(workspace: Workspace, other: str) -> dict[str, Value]:
    """Merge the other project or folder into this one. Returns the settings that this changed."""
    return _merge(select(workspace, other, elsewhere=True), workspace)[1]


def link(workspace: Workspace, other: str) -> tuple[str, dict[str, Value]]:
    """Merge this project into the other.

    Returns the other's name, and the settings that the link changed for either of the two.
    """
    return _merge(workspace, select(workspace, other, elsewhere=True))


def _merge(workspace: Workspace, target: Workspace) -> tuple[str, dict[str, Value]]:
    layers = workspace.runtime.layers()
    before = [asdict(each.settings()) for each in (workspace, target)]
    workspace.runtime.record_capture_settings(create=True)
    author = workspace.caller.author
    with workspace.runtime.database.write(create=True) as tables:
        into, project = (register(tables, x.locate(layers), author)[0] for x in (target, workspace))
        assert into and project
        if project != into:
            tables.projects.merge(project, into, author)
        name = tables.projects.name(into) or ""
    deduplicate_library(workspace.runtime.database, workspace.runtime.layers)
    after = asdict(workspace.settings())
    return name, {x: value for x, value in after.items() if any(y[x] != value for y in before)}


def unlink(workspace: Workspace) -> str | None:
    """Detach this directory from the project that it shares.

    Returns that project's id if the directory starts empty, or None if it gets its records back.
    """
    location = workspace.locate(workspace.runtime.layers())
    with workspace.write() as txn:
        projects, shared = txn.tables.projects, require_project(txn)
        match = txn.tables.resolver.match(location)
        assert match
        if match.project != shared:
            dedupe.undo_capsules(txn)
            projects.split(match.project, txn.caller.author)
            move.repair_references(txn, match.project, shared)
            txn.waive_budget()
            return None
        if not (location.clone or match.kind == "subfolder"):
            raise Refused(
                "This folder is not linked to another project. Unlink from the other one."
            )
        detach(txn.tables, location, txn.caller.author)
        return shared


def unlink_member(workspace: Workspace, member: str) -> None:
    """Unlink one of the linked projects, together with its records."""
    if (name := linked_projects(workspace).get(member)) is None:
        raise NotFound("That project is not linked into this one.")
    unlink(replace(workspace, at=ProjectLocation(name, {}, id=member)))


def rename(workspace: Workspace, name: str) -> None:
    if not (name := validate_fields({"title": name})["title"]):
        raise InvalidInput("The name is empty. Give the project a name.")
    with workspace.write() as txn:
        txn.tables.projects.rename(require_project(txn), name, txn.caller.author)


def delete(workspace: Workspace, *, named: str | None = None) -> Removal:
    """Purge the project and the personal memories derived from it, and erase its name.

    `named` is the name that the person typed as confirmation.
    """

    def purge_with_name(write: BatchedWrite[WriteTransaction], project: str) -> tuple[int, int]:
        projects, stamp = write.txn.tables.projects, write.txn.stamp
        if named is not None and named.strip() != projects.name(project):
            raise Refused("Nothing was erased, because that is not the project's name.")
        # First, so that a synced device attributes the records' purges to the deletion.
        projects.record_deletion(project, stamp)
        counts = purge.purge_project(write, project)
        tables = write.txn.tables
        if write.commits:
            tables.projects.record_deletion(project, stamp)  # For entries written in between.
        # Last, so that an interrupted deletion can be run again by the project's name.
        tables.projects.erase_names(project)
        tables.checkouts.erase(tables.projects.members(project))
        return counts

    return purge_project(workspace, purge_with_name)


def _folder(tables: Tables, project: str) -> str | None:
    checkouts = tables.checkouts.of(tables.projects.members(project))
    folders = [main_worktree(each.path) for each in checkouts]
    found = next(filter(os.path.lexists, folders), None) or next(iter(folders), None)
    return replace_invalid_characters(str(found)) if found else None
