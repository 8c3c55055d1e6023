"""A process's open resources (`Runtime`), and each caller's transactions on them (`Workspace`)."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from afterword.errors import AfterwordError, InvalidInput, LibraryError, LibraryLocked, Refused
from afterword.git.file_drift import Worktree
from afterword.locations import Locations
from afterword.memory.permissions import require_person as require_person
from afterword.memory.pin_budget import PinBudgetCheck
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.register_checkout import register
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.semantic import Embedder
from afterword.recall.sources.wiki import Wiki
from afterword.records import Author, Caller
from afterword.settings import Settings, SettingsLayers, Value
from afterword.store.database import LOCK_WAIT_SECONDS, Database
from afterword.store.projects import deferred_settings
from afterword.store.projects.detection import (
    NO_LOCATION,
    ProjectLocation,
    locate_project,
    named_location,
    working_tree,
)
from afterword.store.projects.settings import CAPTURE_DEFAULTS, GLOBAL
from afterword.store.revision_log import ChangeStamp
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

Progress = Callable[[str, int, int], None]
"""A callback that takes a stage's name, the count done and the total."""

NO_MODEL = "none"
NO_PROJECT = (
    "No project is known, so only personal memory can be used. The person can add `--project DIR` "
    "to the server's arguments, or set AFTERWORD_PROJECT to a name."
)
_REGISTER_TIMEOUT_SECONDS = 0.02
CLAUDE_SESSION = "AFTERWORD_CLAUDE_SESSION_ID"
"""Set by our hook, since Claude Code does not export the session id to its shell."""
AGENT_MARKERS = {
    "DSH_SESSION_ID": "dsh",
    CLAUDE_SESSION: "claude-code",
    "CLAUDECODE": "claude-code",
    "CODEX_THREAD_ID": "codex",
    "CODEX_SESSION_ID": "codex",
    "CODEX_SANDBOX": "codex",
    "CODEX_SANDBOX_NETWORK_DISABLED": "codex",
    "CODEX_CI": "codex",
    "GEMINI_CLI": "gemini",
    "CURSOR_AGENT": "cursor",
    "OPENCODE": "opencode",
    "OPENCODE_CLIENT": "opencode",
    "OPENCODE_TERMINAL": "opencode",
}


def shell_caller(front_end: str) -> Caller:
    """Identify the caller: an agent if this process was started from its shell, else a person."""
    for marker, host in AGENT_MARKERS.items():
        if (value := os.environ.get(marker)) and not (host == "opencode" and _is_opencode_panel()):
            return Caller(Author.AGENT, host, value if marker.endswith("_ID") else None)
    return Caller(Author.PERSON, front_end)


def _is_opencode_panel() -> bool:
    """Whether this is the person's terminal panel in OpenCode.

    The panel has the agent's environment variables, but the agent has no TTY.
    """
    return bool(os.environ.get("OPENCODE_TERMINAL")) and any(map(os.isatty, range(3)))


class Runtime:
    """The open database and embedder. One thread uses it at a time.

    A `patient` runtime waits for the model to load and for other writers; a host's does not. A
    `one_shot` runtime, a hook's, lives for one event and can only connect to a running engine's
    model.
    """

    def __init__(
        self, locations: Locations, *, patient: bool = True, one_shot: bool = False
    ) -> None:
        self.locations = locations
        self.patient = patient
        self.one_shot = one_shot
        self.database = Database(locations, wait_seconds=LOCK_WAIT_SECONDS if patient else 2.0)
        self.host_settings: Mapping[str, object] = {}
        self.wiki = Wiki(self.database)
        self._embedder: Embedder | None = None
        self._recorded_capture_settings: Mapping[str, Value] | None = None

    def close(self) -> None:
        self.database.close()
        if self._embedder is not None:
            self._embedder.close()

    def layers(self) -> SettingsLayers:
        """Load the settings layers. Not cached, so that a running host sees edits to the file."""
        return SettingsLayers.load(self.locations.settings, self.host_settings)

    def is_in_use(self) -> bool:
        """Whether memory is enabled, if only read-only, in at least one project."""
        layers = self.layers()
        if layers.resolve().mode != "off":
            return True
        with self.database.read() as tables:
            return "mode" not in layers.environment and tables.project_settings.any_project_is_on()

    def record_capture_settings(self, *, create: bool = False) -> None:
        """Record the settings file's `mode` and `capture` in the library.

        A later harvest needs this, since session logs do not show when either was off.
        """
        current = _capture_settings(self.layers().file)
        deferred_path = self.locations.deferred_settings
        try:
            with self.database.read() as tables:
                recorded = _capture_settings(tables.project_settings.of(GLOBAL))
                is_migrated = tables.project_settings.former_default() == "unchecked"
        except LibraryLocked:
            self._defer(current)
            return
        if (changes := deferred_settings.read(deferred_path)) or current != recorded or is_migrated:
            if not (create or self.database.exists()):
                self._defer(current)
                return
            changes += [(name, value, self._edit_time(value)) for name, value in current.items()]
            with self.database.write(create=create) as tables:
                for name, value, since in changes:
                    if value != _capture_settings(tables.project_settings.of(GLOBAL))[name]:
                        tables.project_settings.set(GLOBAL, name, value, since)
                tables.project_settings.check_former_default(self.layers())
            deferred_path.unlink(missing_ok=True)
        self._recorded_capture_settings = current

    def _defer(self, current: Mapping[str, Value]) -> None:
        """Queue the capture settings in a file while the library is locked or does not exist."""
        seen = {name: (x, self._edit_time(x) or time.time()) for name, x in current.items()}
        with suppress(OSError):
            deferred_settings.add(self.locations, seen)
        self._recorded_capture_settings = None

    def record_capture_edits(self, layers: SettingsLayers) -> None:
        """Record a manual edit of the capture settings at once, before it can be reverted."""
        if _capture_settings(layers.file) != self._recorded_capture_settings:
            with suppress(LibraryError):
                self.record_capture_settings()

    def _edit_time(self, value: Value) -> float | None:
        """Estimate when the file got `value`: its mtime or ctime, whichever captures less."""
        try:
            status = self.locations.settings.stat()
        except OSError:
            return None
        dates = (status.st_mtime, status.st_ctime)
        return min(min(dates) if value in ("off", "read-only") else max(dates), time.time())

    def embedder(self) -> Embedder | None:
        """Return the embedder, opened lazily. None if the model is turned off or not installed."""
        settings = self.layers().resolve()
        name = settings.model
        if name.lower() == NO_MODEL and self._embedder is None:
            return None
        from afterword.embedding import find_model, runtime_available

        model = None if name.lower() == NO_MODEL else find_model(name, self.locations.models_dir)
        if self._embedder is not None and self._embedder.model != model:
            self._embedder.close()
            self._embedder = None
        if self._embedder is None and model is not None and runtime_available():
            from afterword.embedding.factory import EncoderMode, open_encoder

            use: EncoderMode = "borrow" if self.one_shot else "own" if self.patient else "share"
            sockets, idle = self.locations.sockets, settings.model_idle_seconds
            self._embedder = Embedder(
                model, open_encoder(model, use, sockets, idle_seconds=idle), use
            )
        return self._embedder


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
                resolver = tables.resolver
                match = resolver.match(location)
                is_current = resolver.is_current(location, match)
                is_recorded = match is None or resolver.is_recorded(location, match)
                if (is_current and is_recorded) or not may_register:
                    project = tables.projects.leader(match.project) if match else None
                    settings = _settings(tables, layers, project)
                    # Until a changed remote is recorded, it is unclear which project this is.
                    view = self._visibility(project if is_current else None, settings, location)
                    yield ReadTransaction(tables, view, self.caller, settings)
                    return
            self._register(location, is_urgent=not is_current)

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
    ) -> Iterator[WriteTransaction]:
        """Open a write transaction, under the settings that are current once the lock is taken.

        Only a write that `adds` content creates the library. A person may make other writes in any
        mode.
        """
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
            view = self._visibility(project, settings, location)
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
        with self.read_unchecked() as txn:
            return txn.settings

    def require_mode_on(self) -> None:
        if (settings := self.settings()).mode != "on":
            raise _mode_error(settings, self.runtime.layers())

    def require_project(self) -> None:
        if self.at is NO_LOCATION:
            raise Refused(f"Nothing was written. {NO_PROJECT}")

    def locate(self, layers: SettingsLayers) -> ProjectLocation:
        """Return the project location: `at`, else the `project` setting, else the directory."""
        name = layers.resolve().project
        return self.at or (named_location(name) if name else locate_project(self.start or self.cwd))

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
            location = locate_project(self.start or self.cwd)
        root = working_tree(location, self.cwd) if self.start else location.root
        return Visibility(
            project,
            settings.task,
            settings.strict,
            session=session,
            visible_since=since,
            worktree=Worktree(root, self.cwd) if root else None,
        )


def _capture_settings(values: Mapping[str, Value]) -> dict[str, Value]:
    return {name: values.get(name, default) for name, default in CAPTURE_DEFAULTS.items()}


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
