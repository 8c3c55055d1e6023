"""Builds this device's report of the data that it does not sync."""

import platform
from collections.abc import Mapping

from afterword.settings import OPTIONS, Settings, SettingsLayers, Value
from afterword.store.projects.settings import GLOBAL
from afterword.store.sync.devices import DeviceReport, DeviceReports
from afterword.store.sync.state import SyncState
from afterword.store.tables import Tables

# Never a free text, which may be a secret or an address.
_REPORTED_SETTINGS = frozenset(
    {"distill", *(name for name, x in OPTIONS.items() if x.per_project and x.type is not str)}
    | {name for name, x in OPTIONS.items() if x.per_project and x.choices}
)


def build_report(tables: Tables, layers: SettingsLayers, *, history: bool) -> DeviceReport:
    """Return the report. Variables are left out, since they differ from one process to the next."""
    state, defaults = SyncState(tables.connection), vars(Settings())
    chosen = {GLOBAL: {name: x for name, x in layers.file.items() if x != defaults[name]}}
    chosen |= {x: tables.project_settings.of(x) for x in tables.projects.ids()}
    return DeviceReport(
        name=platform.node(),
        withholds_history=not history and state.has_unsent_sessions(),
        sources=state.count_sources(),
        settings={x: kept for x, values in chosen.items() if (kept := _reported(values))},
    )


def former_ids(tables: Tables, current: str, name: str) -> list[str]:
    """Return the ids that this machine reported under before a rollback or a restore."""
    return [
        device
        for device, report in DeviceReports(tables.connection).all().items()
        if device != current
        and (report.name == name or report.needs_upgrade)
        and tables.revision_log.has_written_as(device)
    ]


def _reported(values: Mapping[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in values.items() if name in _REPORTED_SETTINGS}
