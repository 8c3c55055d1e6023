"""Lists the sources in TencentDB databases, and binds them to projects."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from afterword.errors import HealthState, InvalidInput, LegacyError, NotFound
from afterword.locations import TENCENTDB_VARIABLE, default_tencentdb_path
from afterword.memory.read_transaction import MIN_PREFIX
from afterword.runtime.workspace import Workspace
from afterword.store.external import readonly_sqlite
from afterword.store.external.tencentdb import SourceStats, TencentDBReader
from afterword.text.escaping import replace_invalid_characters
from afterword.text.plurals import counted

LISTING_SECONDS = 5.0
_PROBE_SECONDS = 0.5
_CHECK_SECONDS = 30.0

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class TencentDBSource:
    """Statistics of one session key in a TencentDB file, without any of its text."""

    id: str
    session_key: str
    facts: int
    messages: int
    first: datetime | None
    last: datetime | None
    here: bool
    """Whether it is bound to this project."""
    projects: tuple[str, ...]
    """The names of all projects that it is bound to."""


@dataclass(frozen=True)
class TencentDBFile:
    """A TencentDB file, with its state and its sources."""

    path: str
    state: HealthState
    fault: str | None
    sources: tuple[TencentDBSource, ...]
    """This project's first, then the latest. If the file is unreadable, only the bound ones."""


@dataclass(frozen=True)
class TencentDBHealth:
    """The health of a TencentDB file, as `status` and `doctor` report it."""

    path: str
    state: HealthState
    detail: str
    bound: int
    """How many of its sources are bound to this project."""


def bind(workspace: Workspace, path: Path, session_keys: Sequence[str]) -> bool:
    """Bind these sources of the file to this project. The file need not exist yet.

    Returns False if all were bound already. Raises InvalidInput for a symlink.
    """
    workspace.require_project()
    real = _validate_path(path)
    if any(replace_invalid_characters(x) != x for x in session_keys):
        raise InvalidInput("A session key is not text. Name the source by its id.")
    if not session_keys:
        return False
    with workspace.write_settings() as (tables, project):
        return tables.tencentdb_bindings.bind(project, str(real), session_keys)


def add(
    workspace: Workspace, path: Path | None, selectors: Sequence[str] | None
) -> list[TencentDBSource]:
    """Bind the sources with these session keys or ids, or with None all that are unbound.

    Without `path`, the file is the one that `listing` shows. Raises LegacyError or NotFound.
    """
    files = listing(workspace, path)
    if selectors and len(files) > 1:
        files = [x for x in files if all(_matching(x.sources, each) for each in selectors)] or files
    if len(files) != 1:
        cause = "Several legacy databases are known" if files else f"{_default_path()} is not there"
        raise NotFound(f"{cause}. Name the file.")
    (file,) = files
    if file.fault:
        raise LegacyError(file.state, file.fault)
    selected = [x for x in file.sources if x.here or not x.projects] if selectors is None else []
    for each in selectors or ():
        if len(found := _matching(file.sources, each)) != 1:
            raise NotFound(
                f"{each[:80]!r} names {counted(len(found), 'source')} of {file.path}. "
                "Give a session key or id from `afterword source list`."
            )
        selected += [x for x in found if x not in selected]
    bind(workspace, Path(file.path), [x.session_key for x in selected])
    return selected


def remove(workspace: Workspace, selector: str) -> list[str]:
    """Unbind a source by its session key or id, or all of a file by its path, without reading it.

    Returns the unbound session keys, which is none if `selector` matches nothing bound here.
    """
    with workspace.read_unchecked() as read_txn:
        bound = read_txn.tables.tencentdb_bindings.in_view(read_txn.view)
    absolute = Path(selector).expanduser().absolute()
    names = {str(absolute), os.path.realpath(absolute)}
    pairs = [(path, key) for path, keys in bound.items() for key in keys]
    to_unbind = [(path, key) for path, key in pairs if path in names or key == selector]
    if not to_unbind and len(selector) >= MIN_PREFIX:
        to_unbind = [pair for pair in pairs if _id(*pair).startswith(selector)]
        if len(to_unbind) > 1:
            raise NotFound(f"{selector} begins more than one id. Give more of it.")
    if to_unbind:
        with workspace.write() as write_txn:
            write_txn.tables.tencentdb_bindings.unbind(write_txn.view.project, to_unbind)
    return [key for _, key in to_unbind]


def listing(workspace: Workspace, path: Path | None = None) -> list[TencentDBFile]:
    """Describe the file at `path`, or else every bound file and the one at the default path."""
    with workspace.read_unchecked() as txn:
        known = txn.tables.tencentdb_bindings.paths()
    paths = [str(_validate_path(path))] if path else _with_default(known)
    return [_describe(workspace, each, LISTING_SECONDS / len(paths)) for each in paths]


def health(workspace: Workspace, *, thorough: bool = False) -> list[TencentDBHealth]:
    """Check this project's files. The default file, if unbound, is shown only to the person."""
    with workspace.read_unchecked() as txn:
        bound = txn.tables.tencentdb_bindings.in_view(txn.view)
    paths = list(bound) if workspace.caller.is_agent else _with_default(list(bound))
    return [_health(path, len(bound.get(path, ())), thorough) for path in paths]


def _health(path: str, bound: int, thorough: bool) -> TencentDBHealth:
    if not bound:
        detail = f"No source of {path} is bound here. `afterword source list` shows them."
        return TencentDBHealth(path, "not connected", detail, bound)
    try:
        if thorough:
            _read(path, TencentDBReader.check, _CHECK_SECONDS)
        else:
            _read(path, lambda _: None, _PROBE_SECONDS)
    except LegacyError as error:
        return TencentDBHealth(path, error.state, str(error), bound)
    return TencentDBHealth(path, "ok", f"{path}: {counted(bound, 'source')} bound here.", bound)


def _describe(workspace: Workspace, path: str, seconds: float) -> TencentDBFile:
    state: HealthState = "ok"
    try:
        stats_by_key, problem = _read(path, TencentDBReader.source_stats, seconds), None
    except LegacyError as error:
        stats_by_key, state, problem = {}, error.state, str(error)
    with workspace.read_unchecked() as txn:
        projects, current = txn.tables.tencentdb_bindings.projects(path), txn.view.project
        names = {x: txn.tables.projects.name(x) or "" for ids in projects.values() for x in ids}
    sources = []
    for key in sorted(stats_by_key.keys() | projects.keys()):
        stats, ids = stats_by_key.get(key, SourceStats()), projects.get(key, [])
        counts = (stats.facts, stats.messages, stats.first, stats.last)
        owners = tuple(sorted(names[x] for x in ids))
        sources.append(TencentDBSource(_id(path, key), key, *counts, current in ids, owners))
    sources.sort(key=lambda x: (not x.here, -x.last.timestamp() if x.last else 0))
    return TencentDBFile(path, state, problem, tuple(sources))


def _read(path: str, work: Callable[[TencentDBReader], _Answer], seconds: float) -> _Answer:
    file, deadline = Path(path), time.monotonic() + seconds
    if not file.is_absolute() or ".." in file.parts:
        raise LegacyError(
            "unsafe path",
            f"{path} could lead anywhere. Set {TENCENTDB_VARIABLE} to a full path without `..`.",
        )
    return readonly_sqlite.read(
        file, lambda connection: work(TencentDBReader(connection, file)), deadline
    )


def _validate_path(path: Path) -> Path:
    if replace_invalid_characters(str(path)) != str(path):
        raise InvalidInput("The file's path is not text. Rename its folder.")
    try:
        return readonly_sqlite.validate_path(path)
    except LegacyError as error:
        raise InvalidInput(str(error)) from error


def _default_path() -> str:
    """Return the default file's path. An unsafe one is left as is, so that reading reports it."""
    path = default_tencentdb_path()
    try:
        return str(_validate_path(path) if path.is_absolute() and ".." not in path.parts else path)
    except InvalidInput:
        return str(path)


def _with_default(paths: list[str]) -> list[str]:
    default = _default_path()
    return [*paths, default] if default not in paths and os.path.lexists(default) else paths


def _matching(sources: Sequence[TencentDBSource], selector: str) -> list[TencentDBSource]:
    by_key = [x for x in sources if x.session_key == selector]
    return by_key or [
        x for x in sources if len(selector) >= MIN_PREFIX and x.id.startswith(selector)
    ]


def _id(path: str, session_key: str) -> str:
    return hashlib.sha256(f"{path}\0{session_key}".encode()).hexdigest()[:32]
