"""What a process holds open, and the transactions through which each caller uses it."""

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
from afterword.memory.pin_budget import BudgetWatch
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.register_checkout import register
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.semantic import Embedder
from afterword.recall.sources.wiki import Wiki
from afterword.records import Author, Caller
from afterword.settings import Layers, Settings, Value
from afterword.store.database import LOCK_WAIT_SECONDS, Database
from afterword.store.projects import deferred_settings
from afterword.store.projects.detection import (
    NOWHERE,
    ProjectLocation,
    locate_project,
    named_location,
    working_tree,
)
from afterword.store.projects.settings import CAPTURE_DEFAULTS, OVERALL
from afterword.store.revision_log import Stamp
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

Progress = Callable[[str, int, int], None]
"""Told the name of a stage, how much of it is done, and its size."""

NO_MODEL = "none"
NO_PROJECT = (
    "No project is known, so only personal memory can be used. The person can add `--project DIR` "
    "to the server's arguments, or set AFTERWORD_PROJECT to a name."
)
_REGISTER_SECONDS = 0.02
CLAUDE_SESSION = "AFTERWORD_CLAUDE_SESSION_ID"
"""Claude Code does not name the session in its shell, so our hook does."""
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
    """A person, unless this process was started from an agent's shell."""
    for marker, host in AGENT_MARKERS.items():
        if (value := os.environ.get(marker)) and not (host == "opencode" and _is_opencode_panel()):
            return Caller(Author.AGENT, host, value if marker.endswith("_ID") else None)
    return Caller(Author.PERSON, front_end)


def _is_opencode_panel() -> bool:
    """The person's terminal in OpenCode has the agent's variables. The agent has no terminal."""
    return bool(os.environ.get("OPENCODE_TERMINAL")) and any(map(os.isatty, range(3)))


class Runtime:
    """The open library and model. One thread uses it at a time.

    A `patient` one waits for the model to load and for other writers. A host's does not.
    A `one_shot` one, a hook's, lives for one event and can only borrow a running engine's model.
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
        self._meaning: Embedder | None = None
        self._noted: Mapping[str, Value] | None = None

    def close(self) -> None:
        self.database.close()
        if self._meaning is not None:
            self._meaning.close()

    def layers(self) -> Layers:
        """Read anew each time, so that a running host follows the settings file."""
        return Layers.load(self.locations.settings, self.host_settings)

    def is_in_use(self) -> bool:
        """False where memory is off in every project."""
        layers = self.layers()
        if layers.resolve().mode != "off":
            return True
        with self.database.read() as tables:
            return "mode" not in layers.environment and tables.switches.any_project_is_on()

    def note_switches(self, *, create: bool = False) -> None:
        """Record the file's mode and capture: the hosts' logs will not show when they were off."""
        wanted = _capture_switches(self.layers().file)
        waiting = self.locations.deferred_switches
        try:
            with self.database.read() as tables:
                recorded = _capture_switches(tables.switches.of(OVERALL))
                is_migrated = tables.switches.former_default() == "unchecked"
        except LibraryLocked:
            self._defer(wanted)
            return
        if (switches := deferred_settings.read(waiting)) or wanted != recorded or is_migrated:
            if not (create or self.database.exists()):
                self._defer(wanted)
                return
            switches += [(name, value, self._edited(value)) for name, value in wanted.items()]
            with self.database.write(create=create) as tables:
                for name, value, since in switches:
                    if value != _capture_switches(tables.switches.of(OVERALL))[name]:
                        tables.switches.set(OVERALL, name, value, since)
                tables.switches.check_former_default(self.layers())
            waiting.unlink(missing_ok=True)
        self._noted = wanted

    def _defer(self, wanted: Mapping[str, Value]) -> None:
        """Keep them for a library that is locked, or does not exist yet."""
        seen = {name: (x, self._edited(x) or time.time()) for name, x in wanted.items()}
        with suppress(OSError):
            deferred_settings.add(self.locations, seen)
        self._noted = None

    def follow_switches(self, layers: Layers) -> None:
        """Put a hand edit on record at the first chance, since it may be taken back unseen."""
        if _capture_switches(layers.file) != self._noted:
            with suppress(LibraryError):
                self.note_switches()

    def _edited(self, value: Value) -> float | None:
        """When the file got this value. Of its two dates, the one by which less is captured."""
        try:
            status = self.locations.settings.stat()
        except OSError:
            return None
        dates = (status.st_mtime, status.st_ctime)
        return min(min(dates) if value in ("off", "read-only") else max(dates), time.time())

    def embedder(self) -> Embedder | None:
        """None if the model is turned off or not installed."""
        settings = self.layers().resolve()
        name = settings.model
        if name.lower() == NO_MODEL and self._meaning is None:
            return None
        from afterword.embedding import find_model, runtime_available

        model = None if name.lower() == NO_MODEL else find_model(name, self.locations.models_dir)
        if self._meaning is not None and self._meaning.model != model:
            self._meaning.close()
            self._meaning = None
        if self._meaning is None and model is not None and runtime_available():
            from afterword.embedding.factory import Use, open_encoder

            use: Use = "borrow" if self.one_shot else "own" if self.patient else "share"
            sockets, idle = self.locations.sockets, settings.model_idle_seconds
            self._meaning = Embedder(
                model, open_encoder(model, use, sockets, idle_seconds=idle), use
            )
        return self._meaning


@dataclass(frozen=True)
class Workspace:
    """One caller in one directory."""

    runtime: Runtime
    cwd: Path
    caller: Caller
    at: ProjectLocation | None = None
    """The project, where neither the directory nor the settings should decide it."""
    start: Path | None = None
    """Where the caller's session began. It keeps that project wherever `cwd` goes."""
    shown: tuple[tuple[str, str], ...] = ()
    """The ids and revisions that the caller saw. A write is refused if one has changed since."""

    @contextmanager
    def read_unchecked(self) -> Iterator[ReadTransaction]:
        """A read that the mode does not restrict."""
        layers = self.runtime.layers()
        self.runtime.follow_switches(layers)
        place = self.place(layers)
        for may_register in (True, False):
            with self.runtime.database.read() as tables:
                resolver = tables.resolver
                match = resolver.match(place)
                is_current = resolver.is_current(place, match)
                is_recorded = match is None or resolver.is_recorded(place, match)
                if (is_current and is_recorded) or not may_register:
                    project = tables.projects.leader(match.project) if match else None
                    settings = _settings(tables, layers, project)
                    # Until a change of remote is on record, whose the records are is in doubt.
                    view = self._view(project if is_current else None, settings, place)
                    yield ReadTransaction(tables, view, self.caller, settings)
                    return
            self._register(place, is_urgent=not is_current)

    @contextmanager
    def read(self) -> Iterator[ReadTransaction]:
        with self.read_unchecked() as txn:
            if self.caller.is_agent and txn.settings.mode == "off":
                raise _refusal(txn.settings, self.runtime.layers())
            yield txn

    @contextmanager
    def write(
        self, *, adds: bool = False, stamp: Stamp | None = None
    ) -> Iterator[WriteTransaction]:
        """A write, under the rules in force when the lock is taken.

        Only one that `adds` creates the library. A person may always tidy what is there.
        """
        database, layers = self.runtime.database, self.runtime.layers()
        self.runtime.follow_switches(layers)
        place = self.place(layers)
        if adds and not database.exists() and layers.resolve().mode != "on":
            raise _refusal(layers.resolve(), layers)
        with database.write(create=adds) as tables:
            project = checkout = None
            if place is not NOWHERE:
                # Before the settings are read, since it can merge two projects.
                project, checkout = register(tables, place, self.caller.author, create=adds)
            settings = _settings(tables, layers, project)
            if settings.mode != "on" and (adds or self.caller.is_agent):
                raise _refusal(settings, self.runtime.layers())
            stamp = stamp or Stamp(self.caller.author)
            view = self._view(project, settings, place)
            budget = BudgetWatch(tables, view, lambda each: _settings(tables, layers, each))
            with tables.origins.recording(checkout, project):
                txn = WriteTransaction(tables, view, self.caller, settings, stamp, budget)
                for each in self.shown:
                    txn.require_revision(*each)
                # Before, for what a sync or an older release wrote. After, for those who only read.
                tables.rejections.refresh()
                yield txn
                tables.rejections.refresh()
            budget.check()

    @contextmanager
    def write_settings(self, *, has_project: bool = True) -> Iterator[tuple[Tables, str]]:
        """A write of the settings or sources of this project, or of OVERALL, in any mode."""
        place = self.place(self.runtime.layers())
        with self.runtime.database.write(create=True) as tables:
            project = checkout = None
            if has_project:
                project, checkout = register(tables, place, self.caller.author)
            with tables.origins.recording(checkout, project):
                yield tables, project or OVERALL

    def settings(self) -> Settings:
        with self.read_unchecked() as txn:
            return txn.settings

    def require_mode_on(self) -> None:
        if (settings := self.settings()).mode != "on":
            raise _refusal(settings, self.runtime.layers())

    def require_project(self) -> None:
        if self.at is NOWHERE:
            raise Refused(f"Nothing was written. {NO_PROJECT}")

    def place(self, layers: Layers) -> ProjectLocation:
        name = layers.resolve().project
        return self.at or (named_location(name) if name else locate_project(self.start or self.cwd))

    def _register(self, place: ProjectLocation, *, is_urgent: bool) -> None:
        """A read goes on without it, on a busy library or a read-only disk."""
        database = self.runtime.database
        bound = nullcontext() if is_urgent else database.waiting_at_most(_REGISTER_SECONDS)
        with suppress(LibraryError), bound, database.write() as tables:
            register(tables, place, self.caller.author, create=False)

    def _view(self, project: str | None, settings: Settings, place: ProjectLocation) -> Visibility:
        session, since = self.caller.session, self.caller.compacted_at
        # A project that the settings name has no folder of its own.
        if place.root is None and not self.at:
            place = locate_project(self.start or self.cwd)
        root = working_tree(place, self.cwd) if self.start else place.root
        return Visibility(
            project,
            settings.task,
            settings.strict,
            session=session,
            visible_since=since,
            worktree=Worktree(root, self.cwd) if root else None,
        )


def _capture_switches(given: Mapping[str, Value]) -> dict[str, Value]:
    return {name: given.get(name, default) for name, default in CAPTURE_DEFAULTS.items()}


def open_workspace(
    front_end: str,
    cwd: str | os.PathLike[str] | None = None,
    home: str | os.PathLike[str] | None = None,
) -> Workspace:
    """For a program or a command, which acts as whoever started it."""
    try:
        directory = Path(cwd or Path.cwd()).expanduser().resolve(strict=True)
    except OSError as error:
        raise InvalidInput(
            f"The working directory {cwd or '.'} cannot be used: {error.strerror}."
        ) from error
    workspace = Workspace(Runtime(Locations.find(home)), directory, shell_caller(front_end))
    return _in_its_session(workspace)


def _in_its_session(workspace: Workspace) -> Workspace:
    """An agent's shell keeps its session's project, whichever folder it has changed to."""
    runtime, session = workspace.runtime, workspace.caller.session
    if session is None:
        return workspace
    # The call that follows reports any fault.
    with suppress(AfterwordError), runtime.database.read() as tables:
        place = tables.resolver.of_session(workspace.place(runtime.layers()), session)
        return replace(workspace, at=place) if place.id else workspace
    return workspace


def _settings(tables: Tables, layers: Layers, project: str | None) -> Settings:
    return layers.resolve(tables.switches.of(project))


def _refusal(settings: Settings, layers: Layers) -> Refused:
    if layers.is_unguarded and settings.mode == "read-only":
        return Refused(
            "Memory is read-only, because this host cannot guard tool calls. The person can "
            "upgrade it, or save with `afterword remember`."
        )
    return Refused(
        f"Memory is {settings.mode} in this project. The person can turn it on with "
        "`afterword config set mode on --project`."
    )
