"""Moves records between projects: by the checkout that they came from, or by explicit id."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.errors import NotFound, Refused
from afterword.history import logs, project_assignment
from afterword.history.logs.discovery import logs_of
from afterword.history.logs.reader import header_of
from afterword.history.retention import find_session, require_project
from afterword.memory.move import move_checkout, move_records
from afterword.memory.register_checkout import register
from afterword.projects.link_hints import WAS_SPLIT
from afterword.records import Author, Memory
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.projects.locate import ProjectLocation, main_worktree
from afterword.store.projects.record_origins import MOVED_BY_PERSON, RecordSet
from afterword.store.tables import Tables
from afterword.text.escaping import replace_invalid_characters


@dataclass(frozen=True)
class Move:
    """A summary of the records moved from one project to another."""

    source: str
    target: str
    """Like `source`, a project's name followed by its id prefix."""
    folder: str | None
    """The folder of the checkout that the records came from."""
    memories: int
    sessions: int


@dataclass(frozen=True)
class Split:
    """The result of `project split`."""

    moves: list[Move]
    unknown_memories: int
    unknown_sessions: int
    """Like `unknown_memories`, a count of this project's records whose checkout is unknown."""


class _DryRun(Exception):
    """Rolls the writes back."""


def split(workspace: Workspace, *, dry_run: bool = False) -> Split:
    """Move each record in the library to the project that its checkout is in now."""
    runtime = workspace.runtime
    with workspace.read_unchecked() as txn:
        tables = txn.tables
        unknown = {
            x
            for each in _splittable_projects(tables)
            for x in tables.origins.records(None, each)[1]
        }
    locations = dict(_locations_from_logs(runtime, unknown))
    with suppress(_DryRun), runtime.database.write() as tables:
        current, _ = register(
            tables, workspace.locate(runtime.layers()), Author.PERSON, create=False
        )
        for project in _splittable_projects(tables):
            _assign_by_logs(tables, project, locations)
            tables.flags.add(WAS_SPLIT, project)
        moves = [each for project in tables.projects.ids() for each in _move_out(tables, project)]
        result = Split(moves, *map(len, tables.origins.records(None, current or "")))
        if dry_run:
            raise _DryRun
    return result


def move(workspace: Workspace, record_ids: Sequence[str], target: Workspace) -> Move:
    """Move memories, and sessions with the memories derived from them, to the target's project."""
    with workspace.write() as txn:
        tables, project = txn.tables, require_project(txn)
        location = target.locate(workspace.runtime.layers())
        leader, _ = register(tables, location, Author.PERSON)
        destination = tables.resolver.own_project(location)
        if destination is None or leader == project:
            raise Refused("Nothing was moved, because that is this project. Name another.")
        memories, sessions = set[str](), set[str]()
        for each in record_ids:
            try:
                memory = txn.find_memory(each)
            except (NotFound, Refused):
                sessions.add(find_session(txn, each))
                continue
            if memory.project is None:
                raise Refused(f"{txn.short_id(memory)} is personal, and in every project.")
            memories.add(memory.id)
        own = tables.memories.of_project(project) if sessions else ()
        memories.update(x.id for x in own if x.project and _session_of(tables, x) in sessions)
        records = RecordSet(sorted(memories), sorted(sessions))
        tables.origins.assign(MOVED_BY_PERSON, project, records)
        move_records(tables, records, project, destination)
        return _describe_move(tables, project, destination, None, records)


def _splittable_projects(tables: Tables) -> list[str]:
    """Return the project ids, except those named by the `project` setting.

    Those accept records from any folder.
    """
    ids = tables.projects.ids()
    return [x for x in ids if not tables.aliases.of(tables.projects.members(x), "name")]


def _locations_from_logs(
    runtime: Runtime, sessions: Collection[str]
) -> Iterator[tuple[str, ProjectLocation]]:
    """Yield where each session began, if its session log still exists and is unambiguous."""
    for path in (x for host in logs.log_folders() for x in logs_of(host) if sessions):
        header = header_of(path)
        if (
            header
            and not header.is_subagent
            and replace_invalid_characters(header.session) in sessions
        ):
            location = project_assignment.location_of_log(runtime, header, path)
            if location.checkout or (location.id is None and _existed_at_log_time(location, path)):
                yield replace_invalid_characters(header.session), location


def _existed_at_log_time(location: ProjectLocation, log: Path) -> bool:
    """Whether the folder exists and, if it is a clone, predates the session log's last write."""
    if location.root is None or not os.path.lexists(location.root):
        return False
    created = location.clone.created if location.clone else None
    return (created or 0) / 1e9 <= project_assignment.last_written(log)


def _assign_by_logs(tables: Tables, project: str, locations: dict[str, ProjectLocation]) -> None:
    """Set the checkout of records that have none, from where their sessions began."""
    unknown = tables.origins.records(None, project)
    by_session: dict[str | None, list[str]] = {}
    for memory in filter(None, map(tables.memories.get, unknown.memories if locations else ())):
        by_session.setdefault(_session_of(tables, memory), []).append(memory.id)
    for session in locations.keys() & unknown.sessions:
        if checkout := register(tables, locations[session], Author.PERSON).checkout:
            records = RecordSet(by_session.get(session, []), [session])
            tables.origins.assign(checkout, project, records)


def _move_out(tables: Tables, project: str) -> Iterator[Move]:
    for checkout in sorted(tables.origins.checkouts(tables.projects.members(project))):
        destination = tables.aliases.project(checkout)
        if (
            destination
            and tables.projects.leader(destination) != project
            and tables.projects.name(destination)
        ):
            records = move_checkout(tables, checkout, project, destination)
            known = tables.checkouts.get(checkout)
            if any(records):
                yield _describe_move(
                    tables, project, destination, known and main_worktree(known.path), records
                )


def _session_of(tables: Tables, memory: Memory) -> str | None:
    quoted = filter(None, map(tables.messages.get, memory.evidence))
    return next((message.session for message in quoted), memory.provenance.session)


def _describe_move(
    tables: Tables, project: str, destination: str, folder: Path | None, records: RecordSet
) -> Move:
    source, target = (
        f"{tables.projects.name(x)} ({x[:8]})"
        for x in (project, tables.projects.leader(destination))
    )
    shown = replace_invalid_characters(str(folder)) if folder else None
    return Move(source, target, shown, *map(len, records))
