"""Lists, links, renames and deletes projects."""

from dataclasses import asdict, replace
from pathlib import Path

from afterword.errors import AmbiguousId, InvalidInput, NotFound, Refused
from afterword.history.folding import fold_duplicates
from afterword.history.tidying import Removal, known_project, purge_project, read_before_purging
from afterword.memory import capsules, moving
from afterword.memory.fields import checked
from afterword.memory.lookup import MIN_PREFIX
from afterword.memory.registering import detach, register
from afterword.records import Project
from afterword.runtime import Workspace, require_person
from afterword.settings import Value
from afterword.store.places import Place, find_place


def listing(workspace: Workspace) -> tuple[list[Project], str | None]:
    """Every project, latest first, and the id of the working directory's."""
    require_person(workspace.caller, "list the projects")
    with workspace.inspecting() as access:
        return access.tables.projects.listing(), access.view.project


def select(workspace: Workspace, wanted: str | None, *, elsewhere: bool = False) -> Workspace:
    """The workspace of the project with this id, name or folder. None is the current one.

    With `elsewhere`, a name that the current project shares with another means the other.
    """
    if wanted is None:
        return workspace
    projects, current = listing(workspace)
    found = [each for each in projects if each.name == wanted] or [
        each for each in projects if len(wanted) >= MIN_PREFIX and each.id.startswith(wanted)
    ]
    if elsewhere and len(found) > 1:
        found = [each for each in found if each.id != current]
    if len(found) > 1:
        ids = ", ".join(each.id[:8] for each in found)
        raise AmbiguousId(f"More than one project is called {wanted} ({ids}). Give its id.")
    if found:
        return replace(workspace, at=Place(found[0].name, {}, id=found[0].id))
    if (folder := Path(wanted).expanduser()).is_dir():
        return replace(workspace, at=find_place(folder))
    raise NotFound(f"There is no project or folder {wanted}. `afterword project list` shows them.")


def by_id(workspace: Workspace, project: str) -> Workspace:
    """Like `select`, for a whole id. For the working directory's project it keeps the files."""
    require_person(workspace.caller, "list the projects")
    with workspace.inspecting() as access:
        if project == access.view.project:
            return workspace
        if name := access.tables.projects.name(project):
            return replace(workspace, at=Place(name, {}, id=project))
    raise NotFound("There is no such project. It may have been deleted.")


def name_of(workspace: Workspace) -> str:
    with workspace.inspecting() as access:
        name = access.view.project and access.tables.projects.name(access.view.project)
    return name or workspace.place(workspace.runtime.layers()).name


def linked(workspace: Workspace) -> dict[str, str]:
    """The name of each project that was linked into this one, by id."""
    require_person(workspace.caller, "list the projects")
    with workspace.inspecting() as access:
        projects, own = access.tables.projects, access.view.project
        return {x: projects.name(x) or "" for x in projects.members(own)[1:]} if own else {}


def adopt(workspace: Workspace, other: str) -> dict[str, Value]:
    """Merge the other project or folder into this one. Returns the settings that this changed."""
    return _merge(select(workspace, other, elsewhere=True), workspace)[1]


def link(workspace: Workspace, other: str) -> tuple[str, dict[str, Value]]:
    """Merge this project into the other.

    Returns that one's name, and the settings that the link changed for either of the two.
    """
    return _merge(workspace, select(workspace, other, elsewhere=True))


def _merge(workspace: Workspace, target: Workspace) -> tuple[str, dict[str, Value]]:
    layers = workspace.runtime.layers()
    before = [asdict(each.settings()) for each in (workspace, target)]
    workspace.runtime.note_switches(create=True)
    author = workspace.caller.author
    with workspace.runtime.database.writing(create=True) as tables:
        into, project = (register(tables, x.place(layers), author)[0] for x in (target, workspace))
        assert into and project
        if project != into:
            tables.projects.merge(project, into, author)
        name = tables.projects.name(into) or ""
    fold_duplicates(workspace.runtime)
    after = asdict(workspace.settings())
    return name, {x: value for x, value in after.items() if any(y[x] != value for y in before)}


def unlink(workspace: Workspace) -> str | None:
    """Part this directory from the project that it shares.

    Returns that project's id if the directory starts empty, and None if it took records back.
    """
    require_person(workspace.caller, "unlink a project")
    place = workspace.place(workspace.runtime.layers())
    with workspace.changing() as change:
        projects, shared = change.tables.projects, known_project(change)
        match = change.tables.resolver.match(place)
        assert match
        if match.project != shared:
            capsules.unfold_all(change)
            projects.split(match.project, change.caller.author)
            moving.mend_references(change, match.project, shared)
            change.waive_budget()
            return None
        if not (place.clone or match.kind == "subfolder"):
            raise Refused(
                "This folder is not linked to another project. Unlink from the other one."
            )
        detach(change.tables, place, change.caller.author)
        return shared


def release(workspace: Workspace, member: str) -> None:
    """Take one of the `linked` projects out again, with what it brought."""
    if (name := linked(workspace).get(member)) is None:
        raise NotFound("That project is not linked into this one.")
    unlink(replace(workspace, at=Place(name, {}, id=member)))


def rename(workspace: Workspace, name: str) -> None:
    require_person(workspace.caller, "rename a project")
    if not (name := checked({"title": name})["title"]):
        raise InvalidInput("The name is empty. Give the project a name.")
    with workspace.changing() as change:
        change.tables.projects.rename(known_project(change), name, change.caller.author)


def delete(workspace: Workspace, *, named: str | None = None) -> Removal:
    """Purge the project and the personal memory derived from it, and forget its name.

    `named` is the name as the person typed it, to show that they mean this one.
    """
    require_person(workspace.caller, "delete a project")
    read_before_purging(workspace)
    with workspace.changing() as change:
        project = known_project(change)
        if named is not None and named.strip() != change.tables.projects.name(project):
            raise Refused("Nothing was erased, because that is not the project's name.")
        removal = purge_project(change)
        change.tables.projects.erase_names(project, change.stamp)
        change.tables.checkouts.erase(change.tables.projects.members(project))
    workspace.runtime.database.erase_leftovers()
    return removal
