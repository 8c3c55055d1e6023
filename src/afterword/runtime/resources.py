"""A process's open resources: the database, the embedder and the settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from afterword.errors import LibraryError
from afterword.locations import Locations
from afterword.recall.semantic import Embedder
from afterword.recall.sources.wiki import Wiki
from afterword.runtime.capture_settings import CaptureSettingsRecorder
from afterword.runtime.project_cache import ProjectCache
from afterword.runtime.request import RequestSnapshot
from afterword.settings import Settings, SettingsLayers
from afterword.store.database import LOCK_WAIT_SECONDS, Database
from afterword.store.projects.locate import ProjectLocation, locate_project

if TYPE_CHECKING:
    from afterword.embedding.factory import EncoderMode

RuntimeMode = Literal["cli", "engine", "hook"]
"""The kind of process, which decides how long it may wait.

`cli` is a command, a program or a background job: it waits for the model to load and for other
writers. `engine` serves a host, and does not. `hook` does not either; it lives for one event, and
can only connect to a running engine's model.
"""

NO_MODEL = "none"
_HOST_LOCK_WAIT_SECONDS = 2.0
_ENCODER_MODES: "Mapping[RuntimeMode, EncoderMode]" = {
    "cli": "own",
    "engine": "share",
    "hook": "connect",
}
_HOST_WIKI_SECONDS = 0.2


class Runtime:
    """The open database and embedder. One thread uses it at a time."""

    def __init__(self, locations: Locations, *, mode: RuntimeMode = "cli") -> None:
        self.locations = locations
        self.mode = mode
        wait_seconds = LOCK_WAIT_SECONDS if mode == "cli" else _HOST_LOCK_WAIT_SECONDS
        self.database = Database(locations, wait_seconds=wait_seconds)
        self.host_settings: Mapping[str, object] = {}
        self.wiki = Wiki(self.database)
        self.wiki_seconds = None if mode == "cli" else _HOST_WIKI_SECONDS
        """How long one refresh of a bound folder may take."""
        self.projects = ProjectCache()
        self._embedder: Embedder | None = None
        self._capture_recorder = CaptureSettingsRecorder(locations, self.database)
        self._snapshot: RequestSnapshot | None = None

    def close(self) -> None:
        self.database.close()
        if self._embedder is not None:
            self._embedder.close()

    @contextmanager
    def request(self) -> Iterator[None]:
        """Share one `RequestSnapshot` in this block. A nested request is part of the outer one."""
        if self._snapshot is not None:
            yield
            return
        self._snapshot = RequestSnapshot()
        try:
            yield
        finally:
            self._snapshot = None

    @contextmanager
    def outside_request(self) -> Iterator[None]:
        """Suspend the current request, for work that runs long or changes the settings file.

        The rest of the request gets a new snapshot.
        """
        was_in_request, self._snapshot = self._snapshot is not None, None
        try:
            yield
        finally:
            self._snapshot = RequestSnapshot() if was_in_request else None

    @property
    def is_in_request(self) -> bool:
        """Whether a request is being answered. Any thread may ask."""
        return self._snapshot is not None

    def snapshot(self) -> RequestSnapshot:
        """Return what the current request has read. Outside a request it is empty."""
        return self._snapshot or RequestSnapshot()

    def layers(self) -> SettingsLayers:
        """Return the settings layers: the request's, or outside a request the current ones."""
        snapshot = self.snapshot()
        if snapshot.layers is None:
            snapshot.layers = SettingsLayers.load(self.locations.settings, self.host_settings)
        return snapshot.layers

    def locate(self, directory: Path) -> ProjectLocation:
        """Return a directory's project location, which a request detects only once."""
        snapshot = self.snapshot()
        if directory not in snapshot.locations:
            snapshot.locations[directory] = locate_project(directory)
        return snapshot.locations[directory]

    def is_in_use(self) -> bool:
        """Whether memory is enabled, if only read-only, in at least one project."""
        layers = self.layers()
        if layers.resolve().mode != "off":
            return True
        with self.database.read() as tables:
            return "mode" not in layers.environment and tables.project_settings.any_project_is_on()

    def record_capture_settings(self, *, create: bool = False) -> None:
        """Record the settings file's `mode` and `capture` in the library."""
        self._capture_recorder.record(self.layers(), self._reload_layers, create=create)

    def record_capture_edits(self, layers: SettingsLayers) -> None:
        """Record a manual edit of the capture settings at once, before it can be reverted."""
        if not self._capture_recorder.is_recorded(layers):
            with suppress(LibraryError):
                self.record_capture_settings()

    def embedder(self) -> Embedder | None:
        """Return the embedder, opened lazily. None if the model is turned off or not installed."""
        snapshot, layers = self.snapshot(), self.layers()
        if self._embedder is None or snapshot.embedder_found_under is not layers:
            self._open_embedder(layers.resolve())
            snapshot.embedder_found_under = layers
        return self._embedder

    def _open_embedder(self, settings: Settings) -> None:
        """Make the open embedder that of the settings' model, as it is installed now."""
        name = settings.model
        if name.lower() == NO_MODEL and self._embedder is None:
            return
        from afterword.embedding import find_model, runtime_available

        model = None if name.lower() == NO_MODEL else find_model(name, self.locations.models_dir)
        if self._embedder is not None and self._embedder.model != model:
            self._embedder.close()
            self._embedder = None
        if self._embedder is None and model is not None and runtime_available():
            from afterword.embedding.factory import open_encoder

            use = _ENCODER_MODES[self.mode]
            sockets, idle = self.locations.sockets, settings.model_idle_seconds
            self._embedder = Embedder(
                model, open_encoder(model, use, sockets, idle_seconds=idle), use
            )

    def _reload_layers(self) -> SettingsLayers:
        if self._snapshot is not None:
            self._snapshot.layers = None
        return self.layers()
