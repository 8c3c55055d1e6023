"""Repairs the revision log with a placeholder for each lost entry or body.

A placeholder keeps the entry's id, sequence number and clock, which the indexes contain. Its hashes
cannot be the old ones, so a waiver entry exempts it from verification. If a remote has the
original, sync restores it.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import apsw

from afterword.records import Author, State, Trust, now
from afterword.store.hash_chain import body_digest, chain_hash, new_salt
from afterword.store.history.excerpts import FORGET_COMMITS
from afterword.store.ids import new_id
from afterword.store.projects.table import PROJECT
from afterword.store.purge.blocklist import BLOCK_FACTS, BLOCK_VALUES
from afterword.store.revision_log import (
    ERASING,
    HEADER_AS_WRITTEN,
    IS_ERASED,
    LINK,
    MOVE,
    PURGE,
    SALVAGED,
    VAULT,
    WAIVER,
    ChangeStamp,
    EntryHeader,
    RevisionLog,
)
from afterword.store.salvage import placeholders
from afterword.store.salvage.copy_rows import MissingRows, insert, select
from afterword.store.salvage.record_layout import Row
from afterword.store.salvage.report import Loss
from afterword.store.tables import Tables

Body = dict[str, Any]

UNNAMED_PROJECT = "salvaged project"

_ACTION_BY_FIELD = {"aliases": PROJECT, "into": LINK, "token": VAULT, "sessions": MOVE}
_ACTION_BY_FIELD |= {"until": FORGET_COMMITS, "facts": BLOCK_FACTS}
_ACTION_BY_FIELD |= {"values": BLOCK_VALUES, "lifted": BLOCK_VALUES}
_ACTION_BY_STATE = {State.PURGED: PURGE, State.FORGOTTEN: "forget"}
_SYNC_ADVICE = "A sync brings back those that had been sent."


class RevisionLogRepair:
    """Repairs the revision log of a salvaged library, so that its hash chains can continue."""

    def __init__(self, tables: Tables, gaps: Mapping[str, MissingRows]) -> None:
        self._tables = tables
        self._connection = tables.connection
        self._gaps = gaps
        self._waived: list[str] = []
        self._lost: dict[str, list[str]] = {}

    def run(self) -> list[Loss]:
        if "log" in self._gaps:
            self._replace_headers(self._gaps["log"])
        self._erase_again()
        if self._gaps.keys() & {"log", "bodies", "arrivals"}:
            self._replace_bodies()
        if "log" in self._gaps:
            self._waived += self._broken_links()
        self._add_waivers()
        losses = [
            Loss(kind, len({*x}), (*dict.fromkeys(x),), _SYNC_ADVICE)
            for kind, x in self._lost.items()
        ]
        if not self._gaps.get("log", MissingRows(is_exhaustive=True)).is_exhaustive:
            losses.append(Loss("changes of which no trace is left", None, advice=_SYNC_ADVICE))
        return losses

    def _replace_headers(self, gap: MissingRows) -> None:
        execute = self._connection.execute
        indexed = {row["n"]: row for row in gap.missing.values()}
        orphans = execute("SELECT n FROM bodies WHERE n NOT IN (SELECT n FROM log)")
        for n in sorted({*indexed, *(n for (n,) in orphans)}):
            salt, text = execute("SELECT salt, body FROM bodies WHERE n = ?", (n,)).get or (b"", "")
            known, body = indexed.get(n, {}), json.loads(text) if text else None
            if not (subject := known.get("subject") or self._infer_subject(body or {})):
                continue
            header = self._infer_header(n, subject, known, body)
            if body and header.action == SALVAGED and "trust" not in body:
                # Nothing shows which action the body belongs to, and other devices would reject it.
                execute("DELETE FROM bodies WHERE n = ?", (n,))
            digest = body_digest(salt, text)
            hashes = {"digest": digest, "chain": chain_hash(b"", header, digest)}
            if insert(self._connection, "log", {"n": n, **header._asdict(), **hashes}):
                self._waived.append(header.id)

    def _infer_subject(self, body: Body) -> str | None:
        """Infer an entry's subject from its body. None for a project that it does not name."""
        if "aliases" in body:
            query = "SELECT project FROM aliases WHERE alias IN (SELECT key FROM json_each(?))"
            projects = self._connection.execute(query, (json.dumps(body["aliases"]),))
            return next((x for (x,) in projects), None)
        if body.keys() & {"into", "sessions", "until"}:
            return None
        return str(body.get("id") or body.get("messages", [new_id()])[0])

    def _infer_header(self, n: int, subject: str, indexed: Row, body: Body | None) -> EntryHeader:
        fields, execute = body or {}, self._connection.execute
        query = "SELECT id FROM log WHERE subject = ? AND n < ? ORDER BY n DESC LIMIT 1"
        parents = [x for (x,) in execute(query, (subject, n))]
        query = "SELECT time, clock FROM log WHERE n < ? ORDER BY n DESC LIMIT 1"
        time, clock = execute(query, (n,)).get or (now().isoformat(), 0)
        is_by_agent = fields.get("trust", Trust.CONFIRMED) != Trust.CONFIRMED
        return EntryHeader(
            id=indexed.get("id") or new_id(),
            device=indexed.get("device") or _new_device(),
            seq=indexed.get("seq", 1),
            subject=subject,
            action=indexed.get("action")
            or self._infer_action(subject, body, indexed.get("undoes")),
            parents=json.dumps(parents),
            change=indexed.get("change") or new_id(),
            undoes=indexed.get("undoes"),
            author=Author.AGENT if is_by_agent else Author.PERSON,
            time=fields.get("updated", time),
            clock=indexed.get("clock", clock + 1),
        )

    def _infer_action(self, subject: str, body: Body | None, undoes: str | None) -> str:
        if body is None:
            return SALVAGED
        if not body and undoes:
            return FORGET_COMMITS
        if not body:
            return VAULT if self._tables.projects.name(subject) is None else PURGE
        if action := next(filter(None, map(_ACTION_BY_FIELD.get, body)), None):
            return action
        if "messages" in body:
            return _ACTION_BY_STATE.get(body["state"], "restore")
        return PURGE if body.get("state") == State.PURGED else SALVAGED

    def _erase_again(self) -> None:
        """Reapply purges, since a snapshot or a stale page can contain a body erased since."""
        self._connection.execute(
            f"""DELETE FROM bodies WHERE n NOT IN (SELECT n FROM log) OR n IN (
                SELECT n FROM log JOIN bodies USING (n) WHERE {IS_ERASED}
                AND action NOT IN ('{LINK}', '{MOVE}') AND body -> 'messages' IS NULL)"""
        )

    def _replace_bodies(self) -> None:
        query = f"""SELECT * FROM log WHERE n NOT IN (SELECT n FROM bodies)
                    AND n NOT IN (SELECT n FROM arrivals WHERE is_bare)
                    AND (action = '{LINK}' OR NOT ({IS_ERASED})) ORDER BY n"""
        for entry in list(select(self._connection, query)):
            self._waived.append(entry["id"])
            if (body := self._placeholder_body(entry)) is None:
                query = "INSERT OR REPLACE INTO arrivals (n, is_bare) VALUES (?, true)"
                self._connection.execute(query, (entry["n"],))
                continue
            salt, text = (
                new_salt(),
                json.dumps(body, ensure_ascii=False, default=datetime.isoformat),
            )
            is_revision = "trust" in body and entry["action"] not in ERASING
            action = SALVAGED if is_revision else entry["action"]
            self._connection.execute(
                """INSERT INTO bodies (n, salt, body) VALUES (:n, :salt, :text);
                   UPDATE log SET digest = :digest, action = :action WHERE n = :n;
                   DELETE FROM memory_vectors WHERE doc = :n""",
                {"n": entry["n"], "salt": salt, "text": text, "action": action}
                | {"digest": body_digest(salt, text)},
            )

    def _placeholder_body(self, entry: Row) -> Body | None:
        """Reconstruct an entry's body from the other tables. None leaves it without a body."""
        subject, action, execute = entry["subject"], entry["action"], self._connection.execute
        project = execute("SELECT name, merged_into FROM projects WHERE id = ?", (subject,)).get
        if action == LINK:
            return {"into": project and project[1]}
        if action == PROJECT:
            aliases = execute("SELECT alias, kind FROM aliases WHERE project = ?", (subject,))
            name = project[0] if project else UNNAMED_PROJECT
            return {"name": name, "aliases": dict(aliases), "mark": None}
        if project:
            return {} if action == PURGE else None
        if state := execute("SELECT state FROM messages WHERE id = ?", (subject,)).get:
            return self._messages_body(subject, State.PURGED if action in ERASING else State(state))
        if action == VAULT:
            self._record_loss("vault entries", subject)
            return None
        if action in (BLOCK_VALUES, BLOCK_FACTS):
            self._record_loss("bars against the return of a purged text", subject)
            execute("UPDATE log SET action = ? WHERE n = ?", (SALVAGED, entry["n"]))
            return None
        return self._memory_body(entry)

    def _messages_body(self, first: str, state: State) -> Body:
        """Return a body naming `first`, and every message in this state that no entry explains."""
        rows = self._connection.execute(
            """SELECT id FROM messages WHERE state = ?1 AND ?1 != 'live' EXCEPT
               SELECT value FROM bodies, json_each(body, '$.messages')
               WHERE body ->> 'state' = ?1""",
            (state,),
        )
        return {"messages": [*dict.fromkeys([first, *(x for (x,) in rows)])], "state": state}

    def _memory_body(self, entry: Row) -> Body | None:
        subject, connection = entry["subject"], self._connection
        head = next(select(connection, "SELECT * FROM memories WHERE id = ?", subject), {})
        time = datetime.fromisoformat(entry["time"])
        if entry["action"] in ERASING:
            return placeholders.tombstone(subject, head, time)
        query = "SELECT body FROM log JOIN bodies USING (n) WHERE subject = ? ORDER BY n DESC"
        bodies = [json.loads(x) for (x,) in connection.execute(query, (subject,))]
        others = [x for x in bodies if "trust" in x]
        latest = connection.execute("SELECT max(n) FROM log WHERE subject = ?", (subject,)).get
        if entry["n"] != head.get("head", latest) or not (head or others):
            # Entries that arrived by sync without a body have lost nothing.
            if "arrivals" not in self._gaps or "bodies" in self._gaps:
                self._record_loss("earlier revisions and other changes", subject)
            return None
        fingerprint = self._tables.memories.fingerprint
        for body in others:
            if fingerprint(body["text"]) == head.get("fingerprint"):
                self._record_loss("latest changes to memories whose text is kept", subject)
                return placeholders.as_head(body, head)
        # A proposal's text means nothing without its target.
        if head.get("trust", Trust.PENDING) != Trust.PENDING:
            rows = (
                x
                for x in self._gaps.get("bodies", MissingRows()).unverified
                if x["n"] == entry["n"]
            )
            for text in (text for row in rows for text in placeholders.texts_in(row["body"])):
                if fingerprint(text) == head["fingerprint"]:
                    self._record_loss(
                        "titles, tags and sources of memories whose text is kept", subject
                    )
                    return placeholders.with_text(text, head, time)
        self._record_loss("memories", subject)
        # The earlier text was corrected for a reason, so only the person may restore it.
        return {**others[0], "state": State.FORGOTTEN} if others else None

    def _broken_links(self) -> Iterator[str]:
        """Yield the ids of the entries whose chain hash follows no stored entry."""
        rows = self._connection.execute(f"SELECT {HEADER_AS_WRITTEN}, digest, chain FROM log")
        for *fields, digest, chain in rows:
            header = EntryHeader(*fields)
            if self._tables.revision_log.predecessor(header, digest, chain) is None:
                yield header.id

    def _add_waivers(self) -> None:
        waived, execute = list(dict.fromkeys(self._waived)), self._connection.execute
        for row_number in prepend(self._connection, [(x, WAIVER, {}) for x in waived]):
            execute("DELETE FROM bodies WHERE n = ?", (row_number,))
            execute("INSERT OR REPLACE INTO arrivals (n, is_bare) VALUES (?, true)", (row_number,))

    def _record_loss(self, kind: str, subject: str) -> None:
        self._lost.setdefault(kind, []).append(subject)


def prepend(connection: apsw.Connection, entries: Sequence[tuple[str, str, Body]]) -> range:
    """Insert entries before all others, in a chain of their own, so that sync sends them first.

    Each is a subject, an action and a body. Returns their rows.
    """
    log, end = (
        RevisionLog(connection, _new_device()),
        connection.execute("SELECT min(n) FROM log").get,
    )
    row_numbers = range(min(end or 0, 0) - len(entries), min(end or 0, 0))
    for row_number, entry in zip(row_numbers, entries, strict=True):
        n = log.append(*entry, ChangeStamp(Author.PERSON, clock=1), ())
        for table in ("log", "bodies"):
            connection.execute(f"UPDATE {table} SET n = ? WHERE n = ?", (row_number, n))
    return row_numbers


def _new_device() -> str:
    return new_id()[:16]
