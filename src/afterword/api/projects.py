"""The API for projects: listing, linking, splitting, renaming, exporting and deleting them."""

import os
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.api.access import Facade, person_only
from afterword.errors import InvalidInput
from afterword.history.retention import Removal
from afterword.projects import manage, reassign
from afterword.projects.manage import ProjectContents as ProjectContents
from afterword.projects.reassign import Move as Move
from afterword.records import Project
from afterword.settings import Value
from afterword.store.projects.locate import NO_LOCATION

if TYPE_CHECKING:
    from afterword.importers.report import ExportReport


@dataclass(frozen=True)
class ProjectListing:
    """Every project of the library, latest first."""

    projects: Sequence[Project]
    current: str | None
    """The id of this project, or None if the library does not know it yet."""

    @property
    def names(self) -> dict[str, str]:
        """A distinct display name for each project, by id."""
        return manage.display_names(self.projects)

    @property
    def has_current(self) -> bool:
        return any(each.id == self.current for each in self.projects)


class Projects(Facade):
    """Manages this project, or with `select` another. For a person only.

    A `selector` is a project's name, id or folder.
    """

    @person_only("list the projects")
    def listing(self) -> ProjectListing:
        return ProjectListing(*manage.list_projects(self._workspace))

    @person_only("list the projects")
    def find(self, name_or_id: str) -> list[Project]:
        """Return the projects with this name, or else with this id prefix."""
        return manage.find_projects(self._workspace, name_or_id)

    @person_only("list the projects")
    def select(self, selector: str) -> "Projects":
        """Return these same methods for another project. Raises NotFound or AmbiguousId."""
        return Projects(manage.select(self._workspace, selector))

    def is_chosen(self) -> bool:
        """Whether there is a project at all. Without one, only personal memory can be used."""
        return self._workspace.at is not NO_LOCATION

    def display_name(self) -> str:
        """Return the project's name, with its folder if another project has the same name."""
        return manage.display_name(self._workspace)

    def resolve_path(self, path: str) -> Path:
        """Make a path absolute. A relative one is refused unless the project's folder is open."""
        if (expanded := Path(path).expanduser()).is_absolute():
            return expanded
        with self._workspace.read_unchecked() as txn:
            if txn.view.worktree is None:
                raise InvalidInput("This project is not the one that is open. Give the full path.")
        return self._workspace.cwd / expanded

    @person_only("purge")
    def contents(self) -> ProjectContents:
        """Return what deleting or purging the project would erase."""
        return manage.contents(self._workspace)

    @person_only("list the projects")
    def linked(self) -> dict[str, str]:
        """Return the name of each project that was linked into this one, by id."""
        return manage.linked_projects(self._workspace)

    @person_only("list the projects")
    def link(self, selector: str) -> tuple[str, dict[str, Value]]:
        """Merge this project into another. Returns its name, and the settings that changed."""
        return manage.link(self._workspace, selector)

    @person_only("list the projects")
    def link_preview(self, selector: str) -> Project:
        """Return what `link_into_current` would merge. Raises Refused if that is this project."""
        return manage.link_preview(self._workspace, selector)

    @person_only("list the projects")
    def link_into_current(self, selector: str) -> dict[str, Value]:
        """Merge another project into this one. Returns the settings that changed."""
        return manage.link_into_current(self._workspace, selector)

    @person_only("unlink a project")
    def unlink(self) -> str | None:
        """Detach this directory from its shared project. Returns that id if it starts empty."""
        return manage.unlink(self._workspace)

    @person_only("list the projects")
    def unlink_member(self, id: str) -> None:
        """Unlink one of the `linked` projects, together with its records."""
        manage.unlink_member(self._workspace, id)

    @person_only("split a project")
    def split(self, *, dry_run: bool = False) -> reassign.Split:
        """Move each record in the library to the project that its checkout is in now."""
        return reassign.split(self._workspace, dry_run=dry_run)

    @person_only("list the projects")
    def move(self, ids: Sequence[str], selector: str) -> Move:
        """Move memories, and sessions with the memories derived from them, to another project."""
        target = manage.select(self._workspace, selector, elsewhere=True)
        return reassign.move(self._workspace, ids, target)

    @person_only("rename a project")
    def rename(self, name: str) -> None:
        manage.rename(self._workspace, name)

    @person_only("export the library")
    def export_file(self, path: str | os.PathLike[str]) -> "ExportReport":
        """Write all that `delete` erases, as plain JSON Lines."""
        from afterword.importers.export import jsonl  # The importers are slow to import.

        return jsonl.export_file(self._workspace, Path(path), jsonl.PROJECT_COPY)

    @person_only("export the library")
    def export_lines(self) -> Generator[bytes, None, None]:
        """Stream the same export. A transaction stays open until the generator ends or closes."""
        from afterword.importers.export import jsonl

        return jsonl.export_lines(self._workspace, jsonl.PROJECT_COPY)

    @person_only("delete a project")
    def delete(self, *, named: str | None = None) -> Removal:
        """Purge the project and the personal memories derived from it.

        With `named`, only if that is the project's name.
        """
        return manage.delete(self._workspace, named=named)
