"""Makes sessions, messages, raw evidence and the ledger consistent after rows are lost."""

from collections.abc import Mapping
from itertools import chain

from afterword.store.hash_chain import body_digest, chain_hash
from afterword.store.history import doc_id
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.history.ledger import MESSAGE_COLUMNS, message_body
from afterword.store.salvage.copy_rows import MissingRows, insert, select
from afterword.store.salvage.report import Loss
from afterword.store.tables import Tables

_HARVEST_ADVICE = "`afterword harvest` reads those again that the hosts' logs still have."
_ERASED = "SELECT subject FROM ledger WHERE kind = 'erased'"


class HistoryRepair:
    """Repairs the history tables of a salvaged library."""

    def __init__(self, tables: Tables, gaps: Mapping[str, MissingRows]) -> None:
        self._tables = tables
        self._connection = tables.connection
        self._gaps = gaps

    def run(self) -> list[Loss]:
        self._recreate_sessions()
        messages = self._lost_messages()
        self._add_tombstones()
        self._erase_again()
        if "messages" in self._gaps:
            self._renumber_messages()
        evidence = self._lost_evidence()
        if self._gaps.keys() & {"ledger", "messages", "exhibits", "chunks"}:
            self._rebuild_ledger_chain()
        if self._gaps.keys() & {"ledger", "messages", "bodies"}:
            self._record_redactions()
        if self._gaps.keys() & {"messages", "exhibits", "chunks"}:
            self._connection.execute("DELETE FROM files_read")
        lost = {"messages": messages, "raw logs and gaps": evidence}
        return [Loss(kind, len(ids), (*ids,), _HARVEST_ADVICE) for kind, ids in lost.items() if ids]

    def _recreate_sessions(self) -> None:
        indexed = {
            row["n"]: row for row in self._gaps.get("sessions", MissingRows()).missing.values()
        }
        query = f"""SELECT doc >> {SESSION_SHIFT} AS n, project, session AS name FROM messages
                    WHERE n NOT IN (SELECT n FROM sessions) GROUP BY n"""
        for row in list(select(self._connection, query)):
            defaults = {"home": row["project"], "host": "unknown", "tag": row["n"]}
            insert(self._connection, "sessions", defaults | indexed.get(row["n"], {}) | row)

    def _lost_messages(self) -> list[str]:
        rows = self._connection.execute(
            f"""SELECT subject FROM ledger WHERE kind = 'message'
                EXCEPT SELECT id FROM messages EXCEPT {_ERASED}"""
        )
        indexed = self._gaps.get("messages", MissingRows()).missing.values()
        unpurged = (x["id"] for x in indexed if "id" in x and x.get("state") != "purged")
        return sorted({*(x for (x,) in rows), *unpurged})

    def _add_tombstones(self) -> None:
        """Add a tombstone for each lost message that was not live, so no harvest restores it."""
        for row in self._gaps.get("messages", MissingRows()).missing.values():
            if row.get("state", "live") != "live":
                query = "SELECT name FROM sessions WHERE n = ?"
                session = self._connection.execute(query, (row["doc"] >> SESSION_SHIFT,)).get
                role = "user" if row["doc"] & doc_id.USER_BIT else "assistant"
                blank = {"state": "purged", "session": session, "role": role, "text": ""}
                insert(self._connection, "messages", row | blank)

    def _erase_again(self) -> None:
        """Reapply purges, since a snapshot or a stale page can contain what was erased since."""
        self._connection.execute(
            f"""UPDATE messages
                SET state = 'purged', text = '', speaker = NULL, ref = NULL, salt = NULL,
                    metadata = NULL
                WHERE (text != '' OR state != 'purged') AND (state = 'purged' OR id IN (
                    {_ERASED} UNION ALL SELECT value FROM bodies, json_each(body, '$.messages')
                    WHERE body ->> 'state' = 'purged'));
                DELETE FROM exhibits WHERE id IN ({_ERASED})"""
        )

    def _renumber_messages(self) -> None:
        """Close the gaps in message positions: a session's size is its next message's position."""
        execute, session, position = self._connection.execute, None, 0
        for (doc,) in list(execute("SELECT doc FROM messages ORDER BY doc")):
            position = position + 1 if doc >> SESSION_SHIFT == session else 0
            session = doc >> SESSION_SHIFT
            if shift := doc_id.position(doc) - position:
                moved = (doc, doc - (shift << doc_id.POSITION_SHIFT))
                execute("UPDATE messages SET doc = ?2 WHERE doc = ?1", moved)
                execute("DELETE FROM message_vectors WHERE doc = ?2 AND ?1", moved)
                execute("UPDATE message_vectors SET doc = ?2 WHERE doc = ?1", moved)

    def _lost_evidence(self) -> list[str]:
        """Delete incomplete evidence and unused chunks, and return the ids of the lost evidence."""
        self._connection.execute(
            """DELETE FROM exhibits WHERE EXISTS (SELECT 1 FROM json_each(body, '$.chunks')
                   WHERE value NOT IN (SELECT digest FROM chunks));
               DELETE FROM chunks WHERE digest NOT IN (
                   SELECT value FROM exhibits, json_each(body, '$.chunks'))"""
        )
        rows = self._connection.execute(
            f"""SELECT subject FROM ledger WHERE kind IN ('gap', 'raw')
                EXCEPT SELECT id FROM exhibits EXCEPT {_ERASED}"""
        )
        return [x for (x,) in rows]

    def _rebuild_ledger_chain(self) -> None:
        """Rewrite the ledger to list what survived, which is safe since it is never synced."""
        execute, ledger = self._connection.execute, self._tables.ledger
        execute(
            f"""DELETE FROM ledger WHERE kind NOT IN ('erased', 'clock') AND subject NOT IN (
                    SELECT id FROM messages UNION ALL SELECT id FROM exhibits
                    UNION ALL SELECT id FROM log UNION ALL {_ERASED})"""
        )
        chains: dict[str, bytes] = {}
        for *header, digest, old in list(execute("SELECT * FROM ledger ORDER BY device, seq")):
            new = chains[header[0]] = chain_hash(chains.get(header[0], b""), header, digest)
            if new != old:
                query = "UPDATE ledger SET chain = ? WHERE device = ? AND seq = ?"
                execute(query, (new, *header[:2]))
        unlisted = "id NOT IN (SELECT subject FROM ledger)"
        rows = execute(f"SELECT salt, {MESSAGE_COLUMNS} FROM messages WHERE {unlisted}")
        ledger.append_all("message", [(x[0], salt or b"", message_body(x)) for salt, *x in rows])
        for row in list(execute(f"SELECT kind, id, salt, body FROM exhibits WHERE {unlisted}")):
            ledger.append(*row)
        rows = execute(f"SELECT id FROM messages WHERE state = 'purged' EXCEPT {_ERASED}")
        ledger.append_all("erased", [(x, b"", "") for (x,) in rows])

    def _record_redactions(self) -> None:
        """Add ledger entries for redactions in a snapshot's rows, or whose entries were lost."""
        execute, ledger = self._connection.execute, self._tables.ledger
        first = dict(execute("SELECT subject, digest FROM ledger WHERE kind = 'message'"))
        first |= dict(execute("SELECT id, digest FROM log"))
        rows = execute(f"SELECT salt, {MESSAGE_COLUMNS} FROM messages WHERE state != 'purged'")
        texts = chain(
            ((x[0], salt or b"", message_body(x)) for salt, *x in rows),
            execute("SELECT id, salt, body FROM log JOIN bodies USING (n)"),
        )
        redactions = ledger.redactions()
        differing = [
            (subject, salt, text)
            for subject, salt, text in texts
            if (subject in redactions or "ledger" in self._gaps)
            and body_digest(salt, text) not in redactions.get(subject, [first.get(subject)])
        ]
        ledger.append_all("redacted", differing)
