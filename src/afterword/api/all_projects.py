"""Names the projects that a search of all projects covers, and the project of each hit."""

from dataclasses import dataclass, fields

from afterword.projects import manage
from afterword.records import Hit
from afterword.runtime.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class ProjectHit(Hit):
    """A result of a search of all projects."""

    project: str | None
    """The name of its project. None for what is personal."""


def workspaces(workspace: Workspace) -> list[tuple[str, Workspace]]:
    """Return each project's distinct name and its workspace."""
    projects, current = manage.list_projects(workspace)
    return [
        (name, workspace if id == current else manage.by_id(workspace, id))
        for id, name in manage.display_names(projects).items()
    ]


def in_project(hit: Hit, project: str | None) -> ProjectHit:
    return ProjectHit(**{x.name: getattr(hit, x.name) for x in fields(hit)}, project=project)
