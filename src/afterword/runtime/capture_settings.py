"""Records changes of the settings file's `mode` and `capture` in the library.

A later harvest needs this, since session logs do not show when either was off.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from afterword.errors import LibraryLocked
from afterword.locations import Locations
from afterword.settings import SettingsLayers, Value
from afterword.store.database import Database
from afterword.store.projects import deferred_settings
from afterword.store.projects.settings import CAPTURE_DEFAULTS, GLOBAL


class CaptureSettingsRecorder:
    """Keeps the library's timeline of the capture settings in step with the settings file."""

    def __init__(self, locations: Locations, database: Database) -> None:
        self._locations = locations
        self._database = database
        self._recorded: Mapping[str, Value] | None = None

    def is_recorded(self, layers: SettingsLayers) -> bool:
        """Whether these are the capture settings that this process last recorded."""
        return _capture_settings(layers.file) == self._recorded

    def record(
        self, layers: SettingsLayers, reload: Callable[[], SettingsLayers], *, create: bool
    ) -> None:
        """Record the file's capture settings, after any changes that were deferred.

        `layers` only decide whether there is anything to record. The values come from `reload`,
        since a request's snapshot could undo a change that another process has recorded since.
        """
        try:
            if self._is_in_library(layers):
                self._recorded = _capture_settings(layers.file)
                return
        except LibraryLocked:
            self._defer(reload())
            return
        if create or self._database.exists():
            self._write(reload(), create=create)
        else:
            self._defer(reload())

    def _is_in_library(self, layers: SettingsLayers) -> bool:
        with self._database.read() as tables:
            recorded = _capture_settings(tables.project_settings.of(GLOBAL))
            is_migrated = tables.project_settings.former_default() == "unchecked"
        has_deferred = deferred_settings.read(self._locations.deferred_settings)
        return _capture_settings(layers.file) == recorded and not (has_deferred or is_migrated)

    def _write(self, layers: SettingsLayers, *, create: bool) -> None:
        current, deferred_path = _capture_settings(layers.file), self._locations.deferred_settings
        changes = deferred_settings.read(deferred_path)
        changes += [(name, value, self._edit_time(value)) for name, value in current.items()]
        with self._database.write(create=create) as tables:
            for name, value, since in changes:
                if value != _capture_settings(tables.project_settings.of(GLOBAL))[name]:
                    tables.project_settings.set(GLOBAL, name, value, since)
            tables.project_settings.check_former_default(layers)
        deferred_path.unlink(missing_ok=True)
        self._recorded = current

    def _defer(self, layers: SettingsLayers) -> None:
        """Queue the capture settings in a file while the library is locked or does not exist."""
        current = _capture_settings(layers.file)
        seen = {name: (x, self._edit_time(x) or time.time()) for name, x in current.items()}
        with suppress(OSError):
            deferred_settings.add(self._locations, seen)
        self._recorded = None

    def _edit_time(self, value: Value) -> float | None:
        """Estimate when the file got `value`: its mtime or ctime, whichever captures less."""
        try:
            status = self._locations.settings.stat()
        except OSError:
            return None
        dates = (status.st_mtime, status.st_ctime)
        return min(min(dates) if value in ("off", "read-only") else max(dates), time.time())


def _capture_settings(values: Mapping[str, Value]) -> dict[str, Value]:
    return {name: values.get(name, default) for name, default in CAPTURE_DEFAULTS.items()}
