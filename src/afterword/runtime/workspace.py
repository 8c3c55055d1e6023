"""One caller in one directory (`Workspace`): its project, and its transactions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.errors import AfterwordError, InvalidInput, LibraryError, Refused
from afterword.git.worktree import Worktree
from afterword.host_specs.shell_caller import shell_caller
from afterword.locations import Locations
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.register_checkout import register
from afterword.recall.sources.portable_versions import with_divergences
from afterword.records import Caller
from afterword.runtime.resources import Runtime
from afterword.settings import Settings, SettingsLayers
from afterword.store.projects.locate import (
    NO_LOCATION,
    ProjectLocation,
    named_location,
)
from afterword.store.projects.settings import GLOBAL
from afterword.store.revision_log import ChangeStamp
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

if TYPE_CHECKING:
    from afterword.memory.write_transaction import WriteTransaction
    from afterword.store.batched_write import BatchedWrite

NO_PROJECT = (
    "No project is known, so only personal memory can be used. The person can add `--project DIR` "
    "to the server's arguments, or set AFTERWORD_PROJECT to a name."
)
_REGISTER_TIMEOUT_SECONDS = 0.02


@dataclass(frozen=True)
class Workspace:
    """One caller in one directory. It resolves the project and opens transactions."""

    runtime: Runtime
    cwd: Path
    caller: Caller
    at: ProjectLocation | None = None
    """An explicit project location, which overrides the directory and the settings."""
    start: Path | None = None
    """The directory in which the session began. It decides the project even if `cwd` changes."""
    shown: tuple[tuple[str, str], ...] = ()
    """The ids and revisions that the caller saw. A write is refused if one has changed since."""

    @contextmanager
    def read_unchecked(self) -> Iterator[ReadTransaction]:
        """Open a read transaction without checking the mode."""
        layers = self.runtime.layers()
        self.runtime.record_capture_edits(layers)
        location = self.locate(layers)
        for may_register in (True, False):
            with self.runtime.database.read() as tables:
                project = self.runtime.projects.resolve(tables, location)
                if (project.is_current and project.is_recorded) or not may_register:
                    settings = layers.resolve(project.settings)
                    # Until a changed remote is recorded, it is unclear which project this is.
                    known = project.id if project.is_current else None
                    view = with_divergences(tables, self._visibility(known, settings, location))
                    yield ReadTransaction(tables, view, self.caller, settings)
                    return
            self._register(location, is_urgent=not project.is_current)

    @contextmanager
    def read(self) -> Iterator[ReadTransaction]:
        """Open a read transaction. Raises Refused for an agent if the mode is `off`."""
        with self.read_unchecked() as txn:
            if self.caller.is_agent and txn.settings.mode == "off":
                raise _mode_error(txn.settings, self.runtime.layers())
            yield txn

    @contextmanager
    def write(
        self, *, adds: bool = False, stamp: ChangeStamp | None = None
    ) -> Iterator["WriteTransaction"]:
        """Open a write transaction, under the project's settings as they are once it has the lock.

        Only a write that `adds` content creates the library. A person may make other writes in any
        mode.
        """
        # A search has no need of the write rules.
        from afterword.memory.pin_budget import PinBudgetCheck
        from afterword.memory.write_transaction import WriteTransaction

        database, layers = self.runtime.database, self.runtime.layers()
        self.runtime.record_capture_edits(layers)
        location = self.locate(layers)
        if adds and not database.exists() and layers.resolve().mode != "on":
            raise _mode_error(layers.resolve(), layers)
        with database.write(create=adds) as tables:
            project = checkout = None
            if location is not NO_LOCATION:
                # Before the settings are read, since registering can merge two projects.
                project, checkout = register(tables, location, self.caller.author, create=adds)
            settings = _settings(tables, layers, project)
            if settings.mode != "on" and (adds or self.caller.is_agent):
                raise _mode_error(settings, self.runtime.layers())
            stamp = stamp or ChangeStamp(self.caller.author)
            view = with_divergences(tables, self._visibility(project, settings, location))
            budget = PinBudgetCheck(tables, view, lambda each: _settings(tables, layers, each))
            with tables.origins.recording(checkout, project):
                txn = WriteTransaction(tables, view, self.caller, settings, stamp, budget)
                for each in self.shown:
                    txn.require_revision(*each)
                # Refresh before, for what a sync or an older release wrote, and after, for readers.
                tables.rejections.refresh()
                yield txn
                tables.rejections.refresh()
            budget.check()

    def write_in_batches(self, *, is_atomic: bool = False) -> "BatchedWrite[WriteTransaction]":
        """Like `write`, for a change that may be long. Its transactions are undone together."""
        from afterword.store.batched_write import BatchedWrite

        stamp = ChangeStamp(self.caller.author)
        return BatchedWrite(lambda: self.write(stamp=stamp), is_atomic=is_atomic)

    @contextmanager
    def write_settings(self, *, has_project: bool = True) -> Iterator[tuple[Tables, str]]:
        """Open a write of the settings or sources of this project, or of OVERALL, in any mode."""
        location = self.locate(self.runtime.layers())
        with self.runtime.database.write(create=True) as tables:
            project = checkout = None
            if has_project:
                project, checkout = register(tables, location, self.caller.author)
            with tables.origins.recording(checkout, project):
                yield tables, project or GLOBAL

    def settings(self) -> Settings:
        """Return the project's settings. A request reads them again only after it has written."""
        with self.runtime.request():
            snapshot, layers = self.runtime.snapshot(), self.runtime.layers()
            key = self.locate(layers), layers, self.runtime.database.writes
            if snapshot.project_settings is None or snapshot.project_settings[0] != key:
                with self.read_unchecked() as txn:
                    snapshot.project_settings = key, txn.settings
            return snapshot.project_settings[1]

    def require_mode_on(self) -> None:
        if (settings := self.settings()).mode != "on":
            raise _mode_error(settings, self.runtime.layers())

    def require_project(self) -> None:
        if self.at is NO_LOCATION:
            raise Refused(f"Nothing was written. {NO_PROJECT}")

    def locate(self, layers: SettingsLayers) -> ProjectLocation:
        """Return the project location: `at`, else the `project` setting, else the directory."""
        name = layers.resolve().project
        return self.at or (named_location(name) if name else self._locate_directory())

    def _locate_directory(self) -> ProjectLocation:
        return self.runtime.locate(self.start or self.cwd)

    def _working_tree(self, location: ProjectLocation) -> Path | None:
        """Return the location's root, or another worktree of its clone if `cwd` has moved there."""
        if not self.start or location.clone is None or self.cwd == location.root:
            return location.root
        here = self.runtime.locate(self.cwd)
        is_same_clone = here.identifiers.get("clone") == location.identifiers["clone"]
        return here.root if is_same_clone else location.root

    def _register(self, location: ProjectLocation, *, is_urgent: bool) -> None:
        """Register the checkout if possible. A busy or read-only library must not fail a read."""
        database = self.runtime.database
        timeout = nullcontext() if is_urgent else database.busy_timeout(_REGISTER_TIMEOUT_SECONDS)
        with suppress(LibraryError), timeout, database.write() as tables:
            register(tables, location, self.caller.author, create=False)

    def _visibility(
        self, project: str | None, settings: Settings, location: ProjectLocation
    ) -> Visibility:
        session, since = self.caller.session, self.caller.compacted_at
        # A project that the settings name has no folder of its own.
        if location.root is None and not self.at:
            location = self._locate_directory()
        root = self._working_tree(location)
        return Visibility(
            project,
            settings.task,
            settings.strict,
            session=session,
            visible_since=since,
            worktree=Worktree(root, self.cwd) if root else None,
        )


def open_workspace(
    front_end: str,
    cwd: str | os.PathLike[str] | None = None,
    home: str | os.PathLike[str] | None = None,
) -> Workspace:
    """Open a workspace for a program or a command, which acts as whoever started it."""
    try:
        directory = Path(cwd or Path.cwd()).expanduser().resolve(strict=True)
    except OSError as error:
        raise InvalidInput(
            f"The working directory {cwd or '.'} cannot be used: {error.strerror}."
        ) from error
    workspace = Workspace(Runtime(Locations.find(home)), directory, shell_caller(front_end))
    return _bind_to_session(workspace)


def _bind_to_session(workspace: Workspace) -> Workspace:
    """Bind an agent's shell to its session's project, whichever directory it has changed to."""
    runtime, session = workspace.runtime, workspace.caller.session
    if session is None:
        return workspace
    # The call that follows reports any error.
    with suppress(AfterwordError), runtime.database.read() as tables:
        location = tables.resolver.of_session(workspace.locate(runtime.layers()), session)
        return replace(workspace, at=location) if location.id else workspace
    return workspace


def _settings(tables: Tables, layers: SettingsLayers, project: str | None) -> Settings:
    return layers.resolve(tables.project_settings.of(project))


def _mode_error(settings: Settings, layers: SettingsLayers) -> Refused:
    if layers.is_unguarded and settings.mode == "read-only":
        return Refused(
            "Memory is read-only, because this host cannot guard tool calls. The person can "
            "upgrade it, or save with `afterword remember`."
        )
    return Refused(
        f"Memory is {settings.mode} in this project. The person can turn it on with "
        "`afterword config set mode on --project`."
    )
