"""`purge --text`: erases a value everywhere in the library, and lists the copies outside it."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.api.backups import REMOTE, RemainingCopy
from afterword.errors import InvalidInput, LibraryMissing
from afterword.history import logs
from afterword.history.excerpts.job import refresh_excerpts
from afterword.maintenance import queue_when_busy
from afterword.memory import purge_text
from afterword.memory.purge_text import Occurrence, validate_value
from afterword.records import Author
from afterword.runtime.workspace import Workspace
from afterword.store.database import LOCK_WAIT_SECONDS
from afterword.store.purge import redaction
from afterword.store.purge.snapshot_redaction import contains_value
from afterword.store.revision_log import ChangeStamp
from afterword.store.snapshots import Snapshots
from afterword.store.sync.state import SyncState
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.secrets import redact
from afterword.text.value_matcher import ValueMatcher

VAULT_ENTRY = "vault entry"


@dataclass(frozen=True)
class TextPurge:
    """The result of purging a text."""

    erased: list[Occurrence]
    copies: list[RemainingCopy]
    """Where the value still is, or may be."""


def find(workspace: Workspace, value: str) -> list[Occurrence]:
    with workspace.runtime.database.read() as tables:
        return purge_text.find(tables, validate_value(value))


def purge(workspace: Workspace, value: str) -> TextPurge:
    value, database = validate_value(value), workspace.runtime.database
    queue_when_busy.store_all(database.locations, LOCK_WAIT_SECONDS)
    prescan = purge_text.scan_ahead(database, value)
    # Even before there is a library, since the first harvest would capture the value.
    with database.write(create=True) as tables:
        erased = purge_text.erase(tables, value, ChangeStamp(Author.PERSON), prescan)
    clean = purge_text.erase_copies(database, value)
    refresh_excerpts(database)
    return TextPurge(erased, remaining_copies(workspace, value, erased, clean))


def allow(workspace: Workspace, value: str) -> None:
    with workspace.runtime.database.write() as tables:
        if not purge_text.allow(tables, validate_value(value), ChangeStamp(Author.PERSON)):
            raise InvalidInput("That text has not been purged. Give exactly the one that was.")


def remaining_copies(
    workspace: Workspace, value: str, erased: Sequence[Occurrence], clean: Container[str] = ()
) -> list[RemainingCopy]:
    """List the copies that may still contain `value`. Snapshots in `clean` are not searched."""
    database, matcher = workspace.runtime.database, purge_text.matcher_for(value)
    with database.read() as tables:
        found = list(_copies_named_in_library(tables, matcher))
    with suppress(LibraryMissing):
        key = database.working_key()
        for copy in (x for x in Snapshots(database.locations).all() if x.path not in clean):
            if (contains := contains_value(Path(copy.path), key, matcher)) is not False:
                found.append(RemainingCopy(copy.path, copy.kind, certain=bool(contains)))
    if (clone := database.locations.sync_clone).is_dir():
        found.append(RemainingCopy(str(clone), "this device's clone of the remote", certain=False))
    for each in erased:
        if each.kind in ("commit", "wiki page"):
            location = f"{each.name} in {each.project}" if each.kind == "commit" else each.name
            found.append(RemainingCopy(location, each.kind, certain=True))
        elif each.skill:
            found.append(RemainingCopy(f"skills/{each.skill}/SKILL.md", "skill", certain=False))
    folders = (x for folders in logs.log_folders().values() for x in folders if x.is_dir())
    found += (RemainingCopy(str(x), "host's logs", certain=False) for x in folders)
    return [RemainingCopy(matcher.redact(x.place), x.kind, x.certain) for x in dict.fromkeys(found)]


def _copies_named_in_library(tables: Tables, matcher: ValueMatcher) -> Iterator[RemainingCopy]:
    for column in redaction.columns_containing(tables.connection, matcher):
        yield RemainingCopy(column, "a name or address in the library", certain=True)
    for value, ref in tables.vault.values_to_redact().items():
        if matcher.matches(value):
            yield RemainingCopy(ref, VAULT_ENTRY, certain=True)
    for project in tables.projects.ids():
        for path in tables.tencentdb_bindings.in_view(Visibility(project)):
            yield RemainingCopy(path, "legacy database", certain=False)
    if binding := SyncState(tables.connection).binding():
        yield RemainingCopy(redact(binding.target), REMOTE, certain=False)
