"""Repairs the copied rows into a consistent library, and reports what is lost."""

import json
import os
from collections.abc import Iterator, Mapping

from afterword.errors import LibraryDamaged
from afterword.records import Author, State, now
from afterword.store.projects.settings import GLOBAL
from afterword.store.projects.table import PROJECT, leader_of
from afterword.store.purge import redaction
from afterword.store.reindex import Reindexer
from afterword.store.revision_log import ERASING, ChangeStamp
from afterword.store.salvage.copy_rows import MissingRows, insert, is_rebuilt
from afterword.store.salvage.history_repair import HistoryRepair
from afterword.store.salvage.log_repair import UNNAMED_PROJECT, RevisionLogRepair, prepend
from afterword.store.salvage.report import Loss
from afterword.store.schema import KEY_PURPOSES
from afterword.store.sync.batches import RemoteBatches
from afterword.store.sync.state import SyncState
from afterword.store.tables import Tables

# The tables whose losses are repaired, or are reported record by record.
_HANDLED_TABLES = {"log", "bodies", "arrivals", "memories", "ledger", "exhibits", "chunks", "keys"}
_HANDLED_TABLES |= {"sessions", "projects", "switches", "excerpt_groups"}
_LOSS_DESCRIPTIONS = {
    "aliases": ("ties between folders and projects", "`afterword project link` makes one anew."),
    "awaited_messages": ("other devices' verdicts on messages that are not here yet", ""),
    "checkouts": ("notes of this device's checkouts", "Each is noted again when it is used."),
    "clearings": ("times of purges", "A log that was unread at its purge may be harvested."),
    "distill_queue": ("sessions that waited for notes", "`afterword distill` takes them."),
    "distill_requests": ("entries of what taking notes has cost", ""),
    "edges": ("edges that you drew", ""),
    "excluded_spans": ("imported notes of what harvests leave out", "Import that export again."),
    "imported_periods": ("imported periods without capture", "Import that export again."),
    "legacy_bindings": ("bindings of legacy sources", "`afterword source add` binds them again."),
    "marks": ("notes of what was imported or removed", ""),
    "messages": ("messages of which no trace is left", "Run `afterword harvest`."),
    "occupants": ("notes of which project was in a folder", ""),
    "origins": ("notes of which checkout a memory came from", ""),
    "outbox": ("chat messages", ""),
    "remote": ("sync targets", "If you had one, run `afterword sync init TARGET` again."),
    "sent": ("lines of what past turns were sent", ""),
    "sent_sources": ("notes of what past turns were sent", ""),
    "session_starts": ("notes of where a session began", ""),
    "sources": ("bound folders", "`afterword source add` binds them again."),
    "tombstones": ("bars against importing purged texts", ""),
    "touches": ("details of the audit trail", ""),
    "uptimes": ("readings of the clock", ""),
    "uses": ("entries of the audit trail", ""),
}


def repair(tables: Tables, gaps: Mapping[str, MissingRows]) -> list[Loss]:
    """Repair all tables and return the losses. Foreign keys must be off."""
    losses = [*_replace_lost_keys(tables), *RevisionLogRepair(tables, gaps).run()]
    _recreate_projects(tables, gaps)
    losses += [*HistoryRepair(tables, gaps).run(), *_stop_capture(tables, gaps)]
    if gaps.keys() & {"uses", "sent", "sent_sources"}:
        # A purge could not find a line that has lost its sources.
        tables.connection.execute("DELETE FROM sent_sources; DELETE FROM sent")
    _drop_dangling(tables)
    _rebuild(tables, gaps)
    if any(gap.from_snapshot for gap in gaps.values()) and (matcher := tables.blocklist.current()):
        redaction.redact(tables, matcher)
    return [*losses, *_drop_undecryptable(tables), *_other_losses(gaps)]


def _replace_lost_keys(tables: Tables) -> Iterator[Loss]:
    for purpose in KEY_PURPOSES:
        query = "SELECT 1 FROM keys WHERE purpose = ? AND version > 0"
        if tables.connection.execute(query, (purpose,)).fetchone():
            continue
        row = {"purpose": purpose, "version": 1, "secret": os.urandom(32)}
        insert(tables.connection, "keys", row)
        if purpose == "identity":
            advice = (
                "Each folder starts a new project, until `afterword project link` joins it to its "
                "old one. A harvest reads old logs as new, with any message that you purged."
            )
            yield Loss("keys by which folders and messages are recognized", 1, advice=advice)
        elif purpose == "sync" and SyncState(tables.connection).binding():
            SyncState(tables.connection).unbind()
            yield Loss(_LOSS_DESCRIPTIONS["remote"][0], 1, advice=_LOSS_DESCRIPTIONS["remote"][1])


def _recreate_projects(tables: Tables, gaps: Mapping[str, MissingRows]) -> None:
    """Recreate lost projects from the revision log, which has every name, alias and link."""
    execute = tables.connection.execute
    if "projects" in gaps:
        named = f"SELECT subject FROM log WHERE action = '{PROJECT}' UNION SELECT id FROM projects"
        for (project,) in list(execute(named)):
            tables.projects.receive(project, {})
    used = """SELECT project FROM messages UNION SELECT project FROM sessions
              UNION SELECT body ->> 'home' FROM bodies EXCEPT SELECT id FROM projects"""
    for (project,) in list(execute(used)):
        if project:
            insert(tables.connection, "projects", {"id": project, "name": UNNAMED_PROJECT})
    if "log" in gaps:
        # Another device accepts no record of a project that it does not know.
        outlines = tables.projects.outlines().items()
        prepend(tables.connection, [(x, PROJECT, outline._asdict()) for x, outline in outlines])
    if "projects" in gaps:
        tables.projects.follow_links()
    if gap := gaps.get("aliases"):
        missing_keys = {row.get("alias"): key for key, row in gap.missing.items()}
        query = f"""SELECT key, value, subject FROM log JOIN bodies USING (n),
                    json_each(body, '$.aliases') WHERE action = '{PROJECT}' ORDER BY clock DESC"""
        for alias, kind, project in list(execute(query)):
            if alias in missing_keys or not gap.is_exhaustive:
                known = gap.missing.pop(missing_keys.get(alias), {})
                row = {"alias": alias, "kind": kind, "project": project}
                insert(tables.connection, "aliases", row | known)


def _stop_capture(tables: Tables, gaps: Mapping[str, MissingRows]) -> Iterator[Loss]:
    """Turn capture off where settings were lost.

    A lost setting may have turned it off, and the messages of that time must stay out.
    """
    if (gap := gaps.get("switches")) is None:
        return
    projects = {row["project"] for row in gap.missing.values()}
    if not gap.is_exhaustive:
        projects |= {GLOBAL, *tables.projects.ids()}
    for project in projects:
        row = {"project": project, "name": "capture", "value": '"off"'}
        # The global setting is restored when the settings file is next read.
        for time in (0.0, now().timestamp()):
            insert(tables.connection, "switches", row | {"time": time})
    if names := sorted(filter(None, map(tables.projects.name, projects))):
        advice = "Capture is off in these, until `afterword config unset capture --project` there."
        yield Loss("projects' own settings", len(names), (*names,), advice)


def _drop_dangling(tables: Tables) -> None:
    execute = tables.connection.execute
    for table, rowid, *_ in list(execute("PRAGMA foreign_key_check")):
        if table != "memories":
            execute(f"DELETE FROM {table} WHERE rowid = ?", (rowid,))
    execute(
        """DELETE FROM passages WHERE source NOT IN (SELECT id FROM sources);
           DELETE FROM pages WHERE source NOT IN (SELECT id FROM sources)"""
    )


def _rebuild(tables: Tables, gaps: Mapping[str, MissingRows]) -> None:
    connection, execute = tables.connection, tables.connection.execute
    for table in ("sessions", "sources", "edges", "legacy_bindings", "excerpt_groups"):
        # A snapshot's row can be from before a link.
        for (home,) in list(execute(f"SELECT DISTINCT home FROM {table}")) if table in gaps else ():
            query = f"UPDATE {table} SET project = ? WHERE home = ?"
            execute(query, (home and leader_of(connection, home), home))
    if "passages" in gaps:
        execute("UPDATE pages SET stamp = ''")
    if "tombstones" in gaps:
        query = f"SELECT body -> 'barred' FROM log JOIN bodies USING (n) WHERE action IN {ERASING}"
        for (tombstones,) in list(execute(query)):
            tables.tombstones.add(json.loads(tombstones or "[]"))
    purged = [x for (x,) in execute("SELECT id FROM memories WHERE state = 'purged'")]
    Reindexer(tables).rebuild("", 0, drop_vectors=False)
    # Purge again any memory whose purge entry was lost and whose text came from a snapshot.
    for memory in filter(None, map(tables.memories.get, purged)):
        if memory.state is not State.PURGED:
            tables.memory_writer.purge(memory, ChangeStamp(Author.PERSON))
    if gaps.keys() & {"forks", "log", "bodies"}:
        execute("DELETE FROM forks")
        query = """SELECT subject FROM log WHERE subject IN (SELECT id FROM memories)
                   GROUP BY subject HAVING count(DISTINCT device) > 1"""
        for (subject,) in list(execute(query)):
            if len(tables.revision_log.heads(subject)) > 1:
                tables.memory_writer.rebuild(subject)
    if gaps.keys() & {"log", "bodies", "messages"} or any(x.startswith("remote") for x in gaps):
        RemoteBatches(connection).forget()


def _drop_undecryptable(tables: Tables) -> Iterator[Loss]:
    """Drop the vault entries that cannot be decrypted, on this device only.

    A normal removal would sync to the devices that have their key.
    """
    refs = []
    for ref, entry in tables.vault.all().items():
        try:
            tables.vault.open(entry)
        except (LibraryDamaged, ValueError):
            refs.append(ref)
            tables.revision_log.erase_revisions([entry.revision])
            query = """INSERT OR REPLACE INTO arrivals (n, is_bare)
                       SELECT n, true FROM log WHERE id = ?"""
            tables.connection.execute(query, (entry.revision,))
    if refs:
        yield Loss("vault entries", len(refs), (*refs,), "`afterword vault set` sets them again.")


def _other_losses(gaps: Mapping[str, MissingRows]) -> Iterator[Loss]:
    for table, gap in gaps.items():
        if table in _HANDLED_TABLES or is_rebuilt(table):
            continue
        kind, advice = _LOSS_DESCRIPTIONS.get(table, (f"rows of the table {table}", ""))
        if not gap.is_exhaustive:
            yield Loss(kind, None, advice=advice)
        elif gap.missing and table != "messages":
            yield Loss(kind, len(gap.missing), advice=advice)
