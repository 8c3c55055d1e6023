"""Which hosts' session logs a harvest may read, and from what time on."""

import math

from afterword.history import logs
from afterword.host_specs.registry import LOG_SPECS
from afterword.runtime.resources import Runtime
from afterword.store.projects.settings import GLOBAL
from afterword.store.tables import Tables

_HARVEST_FROM = "harvest {} from"
PLUGIN_HOSTS = [host for host, spec in LOG_SPECS.items() if spec.shows_plugin]
_PLUGIN_SINCE = "plugin since"
_SAME_MOMENT_SECONDS = 60


def allow(runtime: Runtime, host: str, since: float) -> None:
    """Permit harvests to read what the host logged after `since`. An earlier start time is kept."""
    name = _HARVEST_FROM.format(host)
    with runtime.database.read() as tables:
        known = tables.project_settings.of(GLOBAL).get(name)
    if known is None or since < float(known):
        with runtime.database.write(create=True) as tables:
            tables.project_settings.set(GLOBAL, name, since)


def record_plugin_start(runtime: Runtime, since: float) -> None:
    """Record that the Harness plugin has run since this time.

    Harvests then import the turns that had the plugin, and skip later turns that did not.
    """
    with runtime.database.read() as tables:
        is_earlier = since < plugin_since(tables)
    if is_earlier:
        with runtime.database.write() as tables:
            set_plugin_since(tables, since)


def set_plugin_since(tables: Tables, since: float) -> None:
    tables.project_settings.set(GLOBAL, _PLUGIN_SINCE, since)


def plugin_since(tables: Tables) -> float:
    """Return when the Harness plugin first ran, or infinity if it never has."""
    changes = tables.project_settings.changes(GLOBAL)
    permissions = [_HARVEST_FROM.format(host) for host in PLUGIN_HOSTS]
    # A format 1 library has only the harvest permission that the plugin granted itself, which is
    # recognized by starting when it was recorded.
    return min(
        (
            float(value)
            for name, value, recorded in changes
            if value
            and (
                name == _PLUGIN_SINCE
                or (name in permissions and recorded - float(value) < _SAME_MOMENT_SECONDS)
            )
        ),
        default=math.inf,
    )


def allowed_since(runtime: Runtime) -> dict[str, float]:
    """Return, by host, the time from which its logs may be read."""
    with runtime.database.read() as tables:
        settings = tables.project_settings.of(GLOBAL)
    names = {host: _HARVEST_FROM.format(host) for host in logs.log_folders()}
    return {host: float(settings[name]) for host, name in names.items() if name in settings}


def withdraw(runtime: Runtime, host: str) -> None:
    """Revoke the permission to harvest a host's logs."""
    with runtime.database.write() as tables:
        tables.project_settings.set(GLOBAL, _HARVEST_FROM.format(host), None)
