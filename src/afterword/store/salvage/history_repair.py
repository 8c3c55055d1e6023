"""Makes sessions, messages, raw evidence and the ledger agree again, after some are lost."""

from collections.abc import Mapping
from itertools import chain

from afterword.store.hash_chain import body_digest, link
from afterword.store.history import doc_id
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.history.ledger import MESSAGE_COLUMNS, message_body
from afterword.store.salvage.copy_rows import Gap, insert, select
from afterword.store.salvage.report import Loss
from afterword.store.tables import Tables

_AGAIN = "`afterword harvest` reads those again that the hosts' logs still have."
_ERASED = "SELECT subject FROM ledger WHERE kind = 'erased'"


class HistoryMender:
    def __init__(self, tables: Tables, gaps: Mapping[str, Gap]) -> None:
        self._tables = tables
        self._connection = tables.connection
        self._gaps = gaps

    def run(self) -> list[Loss]:
        self._recreate_sessions()
        messages = self._lost_messages()
        self._keep_retired_out()
        self._erase_again()
        if "messages" in self._gaps:
            self._close_up()
        exhibits = self._lost_exhibits()
        if self._gaps.keys() & {"ledger", "messages", "exhibits", "chunks"}:
            self._chain_again()
        if self._gaps.keys() & {"ledger", "messages", "bodies"}:
            self._note_redactions()
        if self._gaps.keys() & {"messages", "exhibits", "chunks"}:
            self._connection.execute("DELETE FROM files_read")
        lost = {"messages": messages, "raw logs and gaps": exhibits}
        return [Loss(kind, len(ids), (*ids,), _AGAIN) for kind, ids in lost.items() if ids]

    def _recreate_sessions(self) -> None:
        listed = {row["n"]: row for row in self._gaps.get("sessions", Gap()).missing.values()}
        query = f"""SELECT doc >> {SESSION_SHIFT} AS n, project, session AS name FROM messages
                    WHERE n NOT IN (SELECT n FROM sessions) GROUP BY n"""
        for row in list(select(self._connection, query)):
            usual = {"home": row["project"], "host": "unknown", "tag": row["n"]}
            insert(self._connection, "sessions", usual | listed.get(row["n"], {}) | row)

    def _lost_messages(self) -> list[str]:
        rows = self._connection.execute(
            f"""SELECT subject FROM ledger WHERE kind = 'message'
                EXCEPT SELECT id FROM messages EXCEPT {_ERASED}"""
        )
        listed = self._gaps.get("messages", Gap()).missing.values()
        unpurged = (x["id"] for x in listed if "id" in x and x.get("state") != "purged")
        return sorted({*(x for (x,) in rows), *unpurged})

    def _keep_retired_out(self) -> None:
        """A tombstone for each that was not live, or a harvest would bring it back."""
        for row in self._gaps.get("messages", Gap()).missing.values():
            if row.get("state", "live") != "live":
                query = "SELECT name FROM sessions WHERE n = ?"
                session = self._connection.execute(query, (row["doc"] >> SESSION_SHIFT,)).get
                role = "user" if row["doc"] & doc_id.USER_BIT else "assistant"
                blank = {"state": "purged", "session": session, "role": role, "text": ""}
                insert(self._connection, "messages", row | blank)

    def _erase_again(self) -> None:
        """A snapshot, or a page that is out of date, can hold what was erased since."""
        self._connection.execute(
            f"""UPDATE messages
                SET state = 'purged', text = '', speaker = NULL, ref = NULL, salt = NULL,
                    metadata = NULL
                WHERE (text != '' OR state != 'purged') AND (state = 'purged' OR id IN (
                    {_ERASED} UNION ALL SELECT value FROM bodies, json_each(body, '$.messages')
                    WHERE body ->> 'state' = 'purged'));
                DELETE FROM exhibits WHERE id IN ({_ERASED})"""
        )

    def _close_up(self) -> None:
        """A session's next message takes the position that equals its size."""
        execute, session, position = self._connection.execute, None, 0
        for (doc,) in list(execute("SELECT doc FROM messages ORDER BY doc")):
            position = position + 1 if doc >> SESSION_SHIFT == session else 0
            session = doc >> SESSION_SHIFT
            if spare := doc_id.position(doc) - position:
                moved = (doc, doc - (spare << doc_id.PLACE_SHIFT))
                execute("UPDATE messages SET doc = ?2 WHERE doc = ?1", moved)
                execute("DELETE FROM message_vectors WHERE doc = ?2 AND ?1", moved)
                execute("UPDATE message_vectors SET doc = ?2 WHERE doc = ?1", moved)

    def _lost_exhibits(self) -> list[str]:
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

    def _chain_again(self) -> None:
        """No other device has the ledger, so it is simply made to list what there is."""
        execute, ledger = self._connection.execute, self._tables.ledger
        execute(
            f"""DELETE FROM ledger WHERE kind NOT IN ('erased', 'clock') AND subject NOT IN (
                    SELECT id FROM messages UNION ALL SELECT id FROM exhibits
                    UNION ALL SELECT id FROM log UNION ALL {_ERASED})"""
        )
        chains: dict[str, bytes] = {}
        for *header, digest, old in list(execute("SELECT * FROM ledger ORDER BY device, seq")):
            new = chains[header[0]] = link(chains.get(header[0], b""), header, digest)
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

    def _note_redactions(self) -> None:
        """Those of a snapshot's rows, and those whose entries are lost."""
        execute, ledger = self._connection.execute, self._tables.ledger
        first = dict(execute("SELECT subject, digest FROM ledger WHERE kind = 'message'"))
        first |= dict(execute("SELECT id, digest FROM log"))
        rows = execute(f"SELECT salt, {MESSAGE_COLUMNS} FROM messages WHERE state != 'purged'")
        texts = chain(
            ((x[0], salt or b"", message_body(x)) for salt, *x in rows),
            execute("SELECT id, salt, body FROM log JOIN bodies USING (n)"),
        )
        amended = ledger.redactions()
        differing = [
            (subject, salt, text)
            for subject, salt, text in texts
            if (subject in amended or "ledger" in self._gaps)
            and body_digest(salt, text) not in amended.get(subject, [first.get(subject)])
        ]
        ledger.append_all("redacted", differing)
