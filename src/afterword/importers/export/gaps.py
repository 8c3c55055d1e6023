"""Lists the data that an export omits, with the command that recreates each item."""

from collections.abc import Iterator

from afterword.importers.native.settings import is_exportable
from afterword.locations import Locations
from afterword.memory.import_side_effects import ManualStep, command_for
from afterword.memory.read_transaction import ReadTransaction
from afterword.records import Scope
from afterword.settings import OPTIONS
from afterword.store.purge import collect_for_restore
from afterword.store.sync.state import SyncState
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility


def project_gaps(txn: ReadTransaction, projects: list[str]) -> Iterator[ManualStep]:
    """Yield what the export omits of these projects: sources, some settings, evidence, usage."""
    tables = txn.tables
    with_raw = {each.project for each in tables.evidence.raw()}
    for project in projects:
        name = None if project == txn.view.project else tables.projects.name(project)
        for what, command in _of_project(tables, project, has_raw=project in with_raw):
            yield ManualStep(what, command, name)
    if any(tables.usage.sessions(tables.projects.members(each)) for each in projects):
        yield ManualStep("the record of what sessions were shown, for `afterword audit`")


def library_gaps(tables: Tables, locations: Locations) -> Iterator[ManualStep]:
    """Yield the library-wide data that the export omits, such as the vault and sync setup."""
    for ref in sorted(tables.vault.all()):
        yield ManualStep(f"the vault entry {ref}", command_for("vault", "set", ref))
    for source in tables.passages.sources(Visibility(None)):
        yield ManualStep("a bound folder", command_for("source", "add", source.path, "--personal"))
    if SyncState(tables.connection).binding():
        yield ManualStep("the sync with other devices", command_for("sync", "init", "TARGET"))
    if locations.settings.exists():
        yield ManualStep(f"the settings in {locations.settings}")
    purged = collect_for_restore.read(tables)
    if purged.tombstones or purged.values:
        yield ManualStep(
            "the hashes behind the purges, so another file, or a log that was never read, can "
            "bring that text back"
        )


def _of_project(tables: Tables, project: str, *, has_raw: bool) -> Iterator[tuple[str, str | None]]:
    view = Visibility(project, only=Scope.PROJECT)
    for source in tables.passages.sources(view):
        yield "a bound folder", command_for("source", "add", source.path)
    for path, keys in tables.tencentdb_bindings.in_view(view).items():
        sessions = (word for key in keys for word in ("--session", key))
        yield "a bound legacy database", command_for("source", "add", path, *sessions)
    for name in tables.project_settings.of(project):
        if name in OPTIONS and not is_exportable(name):
            yield f"the setting {name}", command_for("config", "set", name, "VALUE", "--project")
    if has_raw:
        yield "raw evidence, which `afterword evidence` writes out", None
