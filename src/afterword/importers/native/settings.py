"""Exports and imports the `setting` lines of the native format."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers.native.fields import Row, normalize_keys
from afterword.records import now
from afterword.settings import OPTIONS, Value, parse_setting, setting_name
from afterword.store.tables import Tables
from afterword.text.date_formats import parse_time

Timeline = list[tuple[Value | None, float]]
"""A setting's values, each with the time at which it took effect."""

DEFERRED_SETTINGS = ("mode", "task")
"""Settings that are applied last, as they would change how the rest of the file is imported."""


def export_lines(tables: Tables, project: str) -> Iterator[dict[str, Any]]:
    """Yield the export lines for a project's settings."""
    # Include each setting's earlier values, which decide what a harvest of old session logs skips.
    for name, changes in groupby(
        tables.project_settings.changes(project), key=lambda each: each[0]
    ):
        if name in OPTIONS and is_exportable(name):
            *earlier, last = (
                {"value": value, "since": datetime.fromtimestamp(time, UTC)}
                for _, value, time in changes
            )
            yield {"setting": {"name": name, **last, "earlier": earlier}}


def parse_setting_line(raw: object) -> tuple[str, Timeline]:
    """Parse and validate a `setting` line into the setting's name and timeline."""
    setting = normalize_keys(raw)
    name = setting_name(str(setting.get("name")), "setting")
    if not is_exportable(name):
        raise InvalidInput(f"{name} cannot be imported. Set it with `afterword config set`.")
    earlier = setting.get("earlier")
    changes = [*map(normalize_keys, earlier if isinstance(earlier, list) else ()), setting]
    return name, [_parse_change(name, each) for each in changes]


def import_setting(tables: Tables, project: str, name: str, timeline: Timeline) -> None:
    """Store a setting's timeline for the project and those linked into it."""
    for member in tables.projects.members(project):
        for value, since in timeline:
            tables.project_settings.set(member, name, value, since)


def was_ever_set(tables: Tables, project: str, name: str) -> bool:
    """Whether the project has ever had this setting changed. An import never overrides that."""
    members = tables.projects.members(project)
    return any(
        each[0] == name for member in members for each in tables.project_settings.changes(member)
    )


def _parse_change(name: str, change: Row) -> tuple[Value | None, float]:
    value = parse_setting(name, change["value"], "setting")[1] if "value" in change else None
    since = min(parse_time(change.get("since") or now(), "since"), now())
    return value, since.timestamp()


def is_exportable(name: str) -> bool:
    """Whether a setting can be exported and imported.

    The `remote_` settings cannot: a file must not redirect searches to a server, or leak its token.
    """
    return OPTIONS[name].per_project and not name.startswith("remote_")
