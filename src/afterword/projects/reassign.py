"""Takes apart projects whose records are mixed: by where each record came from, or by hand."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.errors import NotFound, Refused
from afterword.history import harvest, logs, project_assignment
from afterword.history.logs.reader import header_of
from afterword.history.retention import find_session, known_project
from afterword.memory.move import move_checkout, move_records
from afterword.memory.register_checkout import register
from afterword.projects.link_hints import WAS_SPLIT
from afterword.records import Author, Memory
from afterword.runtime import Runtime, Workspace, require_person
from afterword.store.projects.detection import ProjectLocation, top_of
from afterword.store.projects.origins import BY_HAND, Records
from afterword.store.tables import Tables
from afterword.text.display import well_formed


@dataclass(frozen=True)
class Move:
    source: str
    target: str
    """The projects' names, with the start of their ids."""
    folder: str | None
    """Of the checkout that the records came from."""
    memories: int
    sessions: int


@dataclass(frozen=True)
class Split:
    moves: list[Move]
    unknown_memories: int
    unknown_sessions: int
    """These two count the records here whose checkout nothing tells."""


class _DryRun(Exception):
    """Rolls the writes back."""


def split(workspace: Workspace, *, dry_run: bool = False) -> Split:
    """Move each record in the library to the project that its checkout is in now."""
    require_person(workspace.caller, "split a project")
    runtime = workspace.runtime
    with workspace.read_unchecked() as txn:
        tables = txn.tables
        unknown = {x for each in _projects(tables) for x in tables.origins.records(None, each)[1]}
    places = dict(_logged_places(runtime, unknown))
    with suppress(_DryRun), runtime.database.write() as tables:
        here, _ = register(tables, workspace.place(runtime.layers()), Author.PERSON, create=False)
        for project in _projects(tables):
            _assign_by_logs(tables, project, places)
            tables.marks.add(WAS_SPLIT, project)
        moves = [each for project in tables.projects.ids() for each in _move_out(tables, project)]
        result = Split(moves, *map(len, tables.origins.records(None, here or "")))
        if dry_run:
            raise _DryRun
    return result


def move(workspace: Workspace, wanted: Sequence[str], target: Workspace) -> Move:
    """Move memories, and sessions with the memories that they gave, to the target's project."""
    require_person(workspace.caller, "move records between projects")
    with workspace.write() as txn:
        tables, project = txn.tables, known_project(txn)
        place = target.place(workspace.runtime.layers())
        leader, _ = register(tables, place, Author.PERSON)
        home = tables.resolver.own_project(place)
        if home is None or leader == project:
            raise Refused("Nothing was moved, because that is this project. Name another.")
        memories, sessions = set[str](), set[str]()
        for each in wanted:
            try:
                memory = txn.find_memory(each)
            except (NotFound, Refused):
                sessions.add(find_session(txn, each))
                continue
            if memory.project is None:
                raise Refused(f"{txn.short_id(memory)} is personal, and in every project.")
            memories.add(memory.id)
        own = (x for x in tables.memories.of_project(project) if x.project)
        memories.update(x.id for x in own if _session_of(tables, x) in sessions)
        records = Records(sorted(memories), sorted(sessions))
        tables.origins.assign(BY_HAND, project, records)
        move_records(tables, records, project, home)
        return _described(tables, project, home, None, records)


def _projects(tables: Tables) -> list[str]:
    """Not those that the setting `project` names, which take records from any folder."""
    ids = tables.projects.ids()
    return [x for x in ids if not tables.aliases.of(tables.projects.members(x), "name")]


def _logged_places(
    runtime: Runtime, sessions: Collection[str]
) -> Iterator[tuple[str, ProjectLocation]]:
    """Where these sessions began, if their logs are still there and leave no doubt."""
    for path in (x for host in logs.log_folders() for x in harvest.logs_of(host) if sessions):
        header = header_of(path)
        if header and not header.is_subagent and well_formed(header.session) in sessions:
            place = project_assignment.place_of_log(runtime, header, path)
            if place.checkout or (place.id is None and _was_there(place, path)):
                yield well_formed(header.session), place


def _was_there(place: ProjectLocation, log: Path) -> bool:
    if place.root is None or not os.path.lexists(place.root):
        return False
    created = place.clone.created if place.clone else None
    return (created or 0) / 1e9 <= project_assignment.last_written(log)


def _assign_by_logs(tables: Tables, project: str, places: dict[str, ProjectLocation]) -> None:
    unknown = tables.origins.records(None, project)
    by_session: dict[str | None, list[str]] = {}
    for memory in filter(None, map(tables.memories.get, unknown.memories if places else ())):
        by_session.setdefault(_session_of(tables, memory), []).append(memory.id)
    for session in places.keys() & unknown.sessions:
        if checkout := register(tables, places[session], Author.PERSON).checkout:
            records = Records(by_session.get(session, []), [session])
            tables.origins.assign(checkout, project, records)


def _move_out(tables: Tables, project: str) -> Iterator[Move]:
    for checkout in sorted(tables.origins.checkouts(tables.projects.members(project))):
        home = tables.aliases.project(checkout)
        if home and tables.projects.leader(home) != project and tables.projects.name(home):
            records = move_checkout(tables, checkout, project, home)
            known = tables.checkouts.get(checkout)
            if any(records):
                yield _described(tables, project, home, known and top_of(known.path), records)


def _session_of(tables: Tables, memory: Memory) -> str | None:
    quoted = filter(None, map(tables.messages.get, memory.evidence))
    return next((message.session for message in quoted), memory.provenance.session)


def _described(
    tables: Tables, project: str, home: str, folder: Path | None, records: Records
) -> Move:
    source, target = (
        f"{tables.projects.name(x)} ({x[:8]})" for x in (project, tables.projects.leader(home))
    )
    shown = well_formed(str(folder)) if folder else None
    return Move(source, target, shown, *map(len, records))
