"""The `exclude` lines of the native format, which keep a later harvest from undoing a purge.

They contain times, and hashes of the hosts' random ids. Importing them erases nothing.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from afterword.errors import InvalidInput
from afterword.history import capture_off, harvest_permissions
from afterword.importers.native import fields
from afterword.locations import Locations
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import now
from afterword.store.history import exclusions
from afterword.store.history.exclusions import ExcludedSpan
from afterword.store.projects.capture_timeline import PERIOD_KINDS, PURGED, CapturePeriod
from afterword.store.projects.settings import GLOBAL
from afterword.store.tables import Tables

KEY = "exclude"
_ENTRIES_PER_LINE = 50_000
_MALFORMED = "the exclusions are not as an export writes them"


def session_lines(
    tables: Tables, locations: Locations, project: str | None, *, forgotten: bool
) -> Iterator[dict[str, Any]]:
    """Yield the exclusions of one project's sessions, or of all sessions if `project` is None.

    With `forgotten`, forgotten messages are excluded too.
    """
    yield from _lines(
        "spans", sorted(exclusions.excluded_spans(tables, project, forgotten=forgotten))
    )
    # These markers record no project, so all of them are exported.
    yield from _lines("marks", capture_off.export_markers(locations))


def period_lines(tables: Tables, project: str, *, with_overall: bool) -> Iterator[dict[str, Any]]:
    """Yield a project's excluded periods. `with_overall` adds the library-wide ones to them."""
    periods = _periods(tables, project) | (_periods(tables, GLOBAL) if with_overall else set())
    return _lines("periods", sorted(periods))


def overall_lines(tables: Tables) -> Iterator[dict[str, Any]]:
    """Yield the library-wide exclusions."""
    yield from _lines("overall", sorted(_periods(tables, GLOBAL)))
    if (since := harvest_permissions.plugin_since(tables)) < math.inf:
        yield {KEY: {"plugin_since": since}}


def import_line(txn: WriteTransaction, locations: Locations, row: fields.Row) -> bool:
    """Import an `exclude` line. Returns whether any of it was new."""
    payload, tables = fields.normalize_keys(row[KEY]), txn.tables
    spans = {ExcludedSpan(*each) for each in _entries(payload, "spans", "[0-9a-f]{20}")}
    periods, overall = (
        {CapturePeriod(*each) for each in _entries(payload, name, "|".join(PERIOD_KINDS))}
        for name in ("periods", "overall")
    )
    if spans:
        known = exclusions.excluded_spans(tables, forgotten=True)
        cleared = {each.session: each.until for each in sorted(known) if not each.since}
        spans = {each for each in spans - known if each.until > cleared.get(each.session, -1)}
        exclusions.add(tables, spans)
    if overall:
        tables.capture_timelines.add_periods(
            GLOBAL, overall := _uncovered(overall, _periods(tables, GLOBAL))
        )
    if periods:
        project = fields.resolve_project(txn, row)
        periods = _uncovered(periods, _periods(tables, project) | _periods(tables, GLOBAL))
        for member in tables.projects.members(project):
            tables.capture_timelines.add_periods(member, periods)
    since = payload.get("plugin_since")
    if is_earlier := isinstance(since, float) and 0 < since < harvest_permissions.plugin_since(
        tables
    ):
        harvest_permissions.set_plugin_since(tables, payload["plugin_since"])
    has_new_markers = capture_off.import_markers(locations, map(str, _get_list(payload, "marks")))
    return bool(spans or overall or periods or is_earlier or has_new_markers)


def _periods(tables: Tables, project: str) -> set[CapturePeriod]:
    if project == GLOBAL:
        return {
            *tables.capture_timelines.global_periods(),
            *tables.capture_timelines.imported_periods(GLOBAL),
        }
    members = tables.projects.members(project)
    found = {
        each for member in members for each in tables.capture_timelines.imported_periods(member)
    }
    # The minimum ignores a purge from before a link, which covered only one of the members.
    cleared = min(tables.purge_cutoffs.latest([member], None) for member in members)
    return found | ({CapturePeriod(PURGED, 0.0, cleared)} if cleared else set())


def _uncovered(periods: set[CapturePeriod], known: set[CapturePeriod]) -> set[CapturePeriod]:
    """Return the periods that no known period covers."""

    def covers(outer: CapturePeriod, inner: CapturePeriod) -> bool:
        return outer.kind == inner.kind and outer.since <= inner.since <= inner.until <= outer.until

    return {each for each in periods if not any(covers(other, each) for other in known)}


def _lines(name: str, entries: Sequence[object]) -> Iterator[dict[str, Any]]:
    for start in range(0, len(entries), _ENTRIES_PER_LINE):
        yield {KEY: {name: entries[start : start + _ENTRIES_PER_LINE]}}


def _get_list(payload: fields.Row, name: str) -> list[Any]:
    if not isinstance(values := payload.get(name, []), list):
        raise InvalidInput(_MALFORMED)
    return values


def _entries(payload: fields.Row, name: str, pattern: str) -> Iterator[tuple[str, float, float]]:
    """Parse the `[key, since, until]` entries of a list.

    Ranges are clipped to the present, so that a file cannot exclude future messages.
    """
    current_time = now().timestamp()
    for entry in _get_list(payload, name):
        match entry:
            case [str(key), int(since) | float(since), int(until) | float(until)] if (
                re.fullmatch(pattern, key) and 0 <= since <= until < math.inf
            ):
                if since <= current_time:
                    yield key, float(since), float(min(until, current_time))
            case _:
                raise InvalidInput(_MALFORMED)
