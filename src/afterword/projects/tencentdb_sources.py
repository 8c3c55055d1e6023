"""Lists the sources of legacy TencentDB databases, and binds them to projects."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from afterword.errors import HealthState, InvalidInput, LegacyError, NotFound
from afterword.locations import LEGACY_VARIABLE, usual_legacy_file
from afterword.memory.read_transaction import MIN_PREFIX
from afterword.runtime import Workspace, require_person
from afterword.store.external import readonly_sqlite
from afterword.store.external.tencentdb import Rows, Tally
from afterword.text.display import counted, well_formed

MOST_SHOWN = 100
"""Of one file's sources, in a browser."""

LISTING_SECONDS = 5.0
_GLANCE_SECONDS = 0.5
_CHECK_SECONDS = 30.0

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Source:
    """What one session key has in a file. It holds none of the text."""

    id: str
    session_key: str
    facts: int
    messages: int
    first: datetime | None
    last: datetime | None
    here: bool
    """Whether it is bound to this project."""
    projects: tuple[str, ...]
    """The names of all that have it."""


@dataclass(frozen=True)
class File:
    path: str
    state: HealthState
    fault: str | None
    sources: tuple[Source, ...]
    """This project's first, then the latest. While there is a fault, only the bound ones."""


@dataclass(frozen=True)
class Health:
    path: str
    state: HealthState
    detail: str
    bound: int
    """How many of its sources this project has."""


def bind(workspace: Workspace, path: Path, session_keys: Sequence[str]) -> bool:
    """Let this project search those sources of the file, which need not be there now.

    False if it had them all. Raises Refused for an agent, and InvalidInput for a link.
    """
    require_person(workspace.caller, "bind a source")
    workspace.require_project()
    real = _named(path)
    if any(well_formed(x) != x for x in session_keys):
        raise InvalidInput("A session key is not text. Name the source by its id.")
    if not session_keys:
        return False
    with workspace.write_settings() as (tables, project):
        return tables.legacy.bind(project, str(real), session_keys)


def add(workspace: Workspace, path: Path | None, wanted: Sequence[str] | None) -> list[Source]:
    """Bind the sources with those session keys or ids, or with None all that no project has.

    Without `path`, the file is the one that `listing` shows. Raises LegacyError or NotFound.
    """
    require_person(workspace.caller, "bind a source")
    files = listing(workspace, path)
    if wanted and len(files) > 1:
        files = [x for x in files if all(_matching(x.sources, each) for each in wanted)] or files
    if len(files) != 1:
        cause = "Several legacy databases are known" if files else f"{_usual()} is not there"
        raise NotFound(f"{cause}. Name the file.")
    (file,) = files
    if file.fault:
        raise LegacyError(file.state, file.fault)
    chosen = [x for x in file.sources if x.here or not x.projects] if wanted is None else []
    for each in wanted or ():
        if len(found := _matching(file.sources, each)) != 1:
            raise NotFound(
                f"{each[:80]!r} names {counted(len(found), 'source')} of {file.path}. "
                "Give a session key or id from `afterword source list`."
            )
        chosen += [x for x in found if x not in chosen]
    bind(workspace, Path(file.path), [x.session_key for x in chosen])
    return chosen


def remove(workspace: Workspace, wanted: str) -> list[str]:
    """Unbind a source by its session key or id, or all of a file by its path, without reading it.

    Returns the session keys, of which there are none if `wanted` names nothing that is bound here.
    """
    require_person(workspace.caller, "remove a source")
    with workspace.read_unchecked() as read_txn:
        bound = read_txn.tables.legacy.in_view(read_txn.view)
    given = Path(wanted).expanduser().absolute()
    names = {str(given), os.path.realpath(given)}
    pairs = [(path, key) for path, keys in bound.items() for key in keys]
    going = [(path, key) for path, key in pairs if path in names or key == wanted]
    if not going and len(wanted) >= MIN_PREFIX:
        going = [pair for pair in pairs if _id(*pair).startswith(wanted)]
        if len(going) > 1:
            raise NotFound(f"{wanted} begins more than one id. Give more of it.")
    if going:
        with workspace.write() as write_txn:
            write_txn.tables.legacy.unbind(write_txn.view.project, going)
    return [key for _, key in going]


def listing(workspace: Workspace, path: Path | None = None) -> list[File]:
    """That file, or else those that any project uses and the one in the usual place."""
    require_person(workspace.caller, "list the sources")
    with workspace.read_unchecked() as txn:
        known = txn.tables.legacy.paths()
    paths = [str(_named(path))] if path else _with_usual(known)
    return [_describe(workspace, each, LISTING_SECONDS / len(paths)) for each in paths]


def health(workspace: Workspace, *, thorough: bool = False) -> list[Health]:
    """Of this project's files. Only a person is told of one that could be bound."""
    with workspace.read_unchecked() as txn:
        bound = txn.tables.legacy.in_view(txn.view)
    paths = list(bound) if workspace.caller.is_agent else _with_usual(list(bound))
    return [_health(path, len(bound.get(path, ())), thorough) for path in paths]


def _health(path: str, bound: int, thorough: bool) -> Health:
    if not bound:
        detail = f"No source of {path} is bound here. `afterword source list` shows them."
        return Health(path, "not connected", detail, bound)
    try:
        if thorough:
            _read(path, Rows.check, _CHECK_SECONDS)
        else:
            _read(path, lambda _: None, _GLANCE_SECONDS)
    except LegacyError as error:
        return Health(path, error.state, str(error), bound)
    return Health(path, "ok", f"{path}: {counted(bound, 'source')} bound here.", bound)


def _describe(workspace: Workspace, path: str, seconds: float) -> File:
    state: HealthState = "ok"
    try:
        tallies, fault = _read(path, Rows.tallies, seconds), None
    except LegacyError as error:
        tallies, state, fault = {}, error.state, str(error)
    with workspace.read_unchecked() as txn:
        projects, here = txn.tables.legacy.projects(path), txn.view.project
        names = {x: txn.tables.projects.name(x) or "" for ids in projects.values() for x in ids}
    sources = []
    for key in sorted(tallies.keys() | projects.keys()):
        tally, ids = tallies.get(key, Tally()), projects.get(key, [])
        counts = (tally.facts, tally.messages, tally.first, tally.last)
        owners = tuple(sorted(names[x] for x in ids))
        sources.append(Source(_id(path, key), key, *counts, here in ids, owners))
    sources.sort(key=lambda x: (not x.here, -x.last.timestamp() if x.last else 0))
    return File(path, state, fault, tuple(sources))


def _read(path: str, work: Callable[[Rows], _Answer], seconds: float) -> _Answer:
    file, deadline = Path(path), time.monotonic() + seconds
    if not file.is_absolute() or ".." in file.parts:
        raise LegacyError(
            "unsafe path",
            f"{path} could lead anywhere. Set {LEGACY_VARIABLE} to a full path without `..`.",
        )
    return readonly_sqlite.read(file, lambda connection: work(Rows(connection, file)), deadline)


def _named(path: Path) -> Path:
    if well_formed(str(path)) != str(path):
        raise InvalidInput("The file's path is not text. Rename its folder.")
    try:
        return readonly_sqlite.checked_path(path)
    except LegacyError as error:
        raise InvalidInput(str(error)) from error


def _usual() -> str:
    """An unsafe one stays as it was given, so that reading it says what is wrong."""
    path = usual_legacy_file()
    try:
        return str(_named(path) if path.is_absolute() and ".." not in path.parts else path)
    except InvalidInput:
        return str(path)


def _with_usual(paths: list[str]) -> list[str]:
    usual = _usual()
    return [*paths, usual] if usual not in paths and os.path.lexists(usual) else paths


def _matching(sources: Sequence[Source], wanted: str) -> list[Source]:
    by_key = [x for x in sources if x.session_key == wanted]
    return by_key or [x for x in sources if len(wanted) >= MIN_PREFIX and x.id.startswith(wanted)]


def _id(path: str, session_key: str) -> str:
    return hashlib.sha256(f"{path}\0{session_key}".encode()).hexdigest()[:32]
