"""What matters for recall and did not travel between the devices, with the remedies."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from afterword.settings import SettingsLayers, Value
from afterword.store.projects.settings import GLOBAL
from afterword.store.sync.devices import DeviceReport, DeviceReports
from afterword.store.sync.state import SyncState
from afterword.store.tables import Tables
from afterword.sync.device_report import build_report
from afterword.text.plurals import counted

_MAX_NAMES = 4


@dataclass(frozen=True)
class SyncGap:
    """Something that makes recall differ between the devices, and that a sync does not fix."""

    kind: Literal[
        "upgrade", "history", "remote history", "projects", "sources", "settings", "model", "hosts"
    ]
    detail: str
    remedy: str
    count: int | None = None
    """How many sessions, devices, projects, sources or settings it concerns."""


def find_gaps(
    tables: Tables, layers: SettingsLayers, own_id: str, *, history: bool
) -> Iterator[SyncGap]:
    """Yield the gaps that the library and the other devices' reports show."""
    ours = build_report(tables, layers, history=history)
    reports = DeviceReports(tables.connection).all() | {own_id: ours}
    uses = Counter(each.name for each in reports.values())
    # The id tells machines of one name apart.
    others = {
        each.name if each.name and uses[each.name] == 1 else f"another device ({device[:8]})": each
        for device, each in reports.items()
        if device != own_id
    }
    if names := [name for name, each in others.items() if each.needs_upgrade]:
        detail = f"Nothing from here reaches {_listed(names)}, which has an older Afterword."
        yield SyncGap("upgrade", detail, "Upgrade Afterword there, and sync.", len(names))
        others = {name: each for name, each in others.items() if name not in names}
    if ours.withholds_history:
        count = SyncState(tables.connection).count_unsent_sessions()
        detail = f"This device's history is not sent ({counted(count, 'session')})."
        yield SyncGap("history", detail, "`afterword sync --history` sends it.", count)
    if names := [name for name, each in others.items() if each.withholds_history]:
        detail = f"No history comes from {_listed(names)}."
        yield SyncGap("remote history", detail, "Run `afterword sync --history` there.", len(names))
    yield from _unmatched_projects(tables)
    yield from _sources(ours, others)
    yield from _settings(tables, ours, others)


def _unmatched_projects(tables: Tables) -> Iterator[SyncGap]:
    """Yield the projects that only a path on another device identifies."""
    names = [
        tables.projects.name(project) or project
        for project in SyncState(tables.connection).received_projects()
        if tables.projects.has_records(project)
        and not tables.checkouts.of(members := tables.projects.members(project))
        and not tables.aliases.of(members, "name")
        and not any(map(tables.aliases.has_remote, members))
    ]
    if names:
        detail = f"No folder here is known to be {_listed(names)}, for lack of a Git remote."
        remedy = "In its folder, run `afterword project link NAME`."
        yield SyncGap("projects", detail, remedy, len(names))


def _sources(ours: DeviceReport, others: Mapping[str, DeviceReport]) -> Iterator[SyncGap]:
    """Compare only the counts, since a source has another path on each device."""
    counts = {name: each.sources for name, each in others.items()}
    if (most := max(counts.values(), default=0)) > ours.sources:
        name = max(counts, key=counts.__getitem__)
        detail = f"{counted(most, 'source is', 'sources are')} bound on {name}, and "
        detail += f"{ours.sources} here."
        yield SyncGap("sources", detail, "`afterword source add` binds one.", most - ours.sources)
    elif (extra := ours.sources - min(counts.values(), default=0)) > 0:
        detail = f"{counted(extra, 'bound source stays', 'bound sources stay')} on this device."
        yield SyncGap("sources", detail, "Run `afterword source add` on the others.", extra)


def _settings(
    tables: Tables, ours: DeviceReport, others: Mapping[str, DeviceReport]
) -> Iterator[SyncGap]:
    here = _labelled_settings(tables, ours)
    differences = {
        name: {label for label, _ in here ^ theirs}
        for name, each in others.items()
        if (theirs := _labelled_settings(tables, each)) != here
    }
    if labels := sorted(set[str]().union(*differences.values())):
        detail = f"Settings differ from those of {_listed([*differences])}: {_listed(labels)}."
        yield SyncGap("settings", detail, "`afterword config set` changes one.", len(labels))


def _labelled_settings(tables: Tables, report: DeviceReport) -> set[tuple[str, Value]]:
    projects = tables.projects
    return {
        (name if x == GLOBAL else f"{name} in {projects.name(projects.leader(x))}", value)
        for x, values in report.settings.items()
        if x == GLOBAL or projects.name(x)
        for name, value in values.items()
    }


def _listed(names: list[str]) -> str:
    rest = len(names) - _MAX_NAMES
    return ", ".join(names[:_MAX_NAMES]) + (f" and {rest} more" if rest > 0 else "")
