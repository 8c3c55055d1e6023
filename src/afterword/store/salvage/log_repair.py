"""Gives the log a stand-in for each entry or body that is lost, so that its chains go on.

A stand-in keeps the entry's id, number and clock, which the indexes hold. Its hashes cannot be the
old ones, so another entry waives them. If a remote has the original, sync puts it back.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import apsw

from afterword.records import Author, State, Trust, now
from afterword.store.hash_chain import body_digest, link, new_salt
from afterword.store.history.excerpts import FORGET_COMMITS
from afterword.store.ids import new_id
from afterword.store.projects.table import PROJECT
from afterword.store.purge.blocklist import SCREEN, SCREEN_FACT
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
    Header,
    Log,
    Stamp,
)
from afterword.store.salvage import placeholders
from afterword.store.salvage.copy_rows import Gap, insert, select
from afterword.store.salvage.record_layout import Row
from afterword.store.salvage.report import Loss
from afterword.store.tables import Tables

Body = dict[str, Any]

UNNAMED_PROJECT = "salvaged project"

_ACTION_BY_FIELD = {"aliases": PROJECT, "into": LINK, "token": VAULT, "sessions": MOVE}
_ACTION_BY_FIELD |= {"until": FORGET_COMMITS, "facts": SCREEN_FACT}
_ACTION_BY_FIELD |= {"values": SCREEN, "lifted": SCREEN}
_ACTION_BY_STATE = {State.PURGED: PURGE, State.FORGOTTEN: "forget"}
_BY_SYNC = "A sync brings back those that had been sent."


class LogMender:
    def __init__(self, tables: Tables, gaps: Mapping[str, Gap]) -> None:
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
            self._waived += self._unlinked()
        self._waive()
        losses = [
            Loss(kind, len({*x}), (*dict.fromkeys(x),), _BY_SYNC) for kind, x in self._lost.items()
        ]
        if not self._gaps.get("log", Gap(is_counted=True)).is_counted:
            losses.append(Loss("changes of which no trace is left", None, advice=_BY_SYNC))
        return losses

    def _replace_headers(self, gap: Gap) -> None:
        execute = self._connection.execute
        listed = {row["n"]: row for row in gap.missing.values()}
        orphans = execute("SELECT n FROM bodies WHERE n NOT IN (SELECT n FROM log)")
        for n in sorted({*listed, *(n for (n,) in orphans)}):
            salt, text = execute("SELECT salt, body FROM bodies WHERE n = ?", (n,)).get or (b"", "")
            known, body = listed.get(n, {}), json.loads(text) if text else None
            if not (subject := known.get("subject") or self._subject(body or {})):
                continue
            header = self._header(n, subject, known, body)
            if body and header.action == SALVAGED and "trust" not in body:
                # Nothing says what it is the body of, and other devices would refuse it.
                execute("DELETE FROM bodies WHERE n = ?", (n,))
            digest = body_digest(salt, text)
            hashes = {"digest": digest, "chain": link(b"", header, digest)}
            if insert(self._connection, "log", {"n": n, **header._asdict(), **hashes}):
                self._waived.append(header.id)

    def _subject(self, body: Body) -> str | None:
        """None where it was a project that the body does not name."""
        if "aliases" in body:
            query = "SELECT project FROM aliases WHERE alias IN (SELECT key FROM json_each(?))"
            projects = self._connection.execute(query, (json.dumps(body["aliases"]),))
            return next((x for (x,) in projects), None)
        if body.keys() & {"into", "sessions", "until"}:
            return None
        return str(body.get("id") or body.get("messages", [new_id()])[0])

    def _header(self, n: int, subject: str, listed: Row, body: Body | None) -> Header:
        fields, execute = body or {}, self._connection.execute
        query = "SELECT id FROM log WHERE subject = ? AND n < ? ORDER BY n DESC LIMIT 1"
        parents = [x for (x,) in execute(query, (subject, n))]
        query = "SELECT time, clock FROM log WHERE n < ? ORDER BY n DESC LIMIT 1"
        time, clock = execute(query, (n,)).get or (now().isoformat(), 0)
        is_agents = fields.get("trust", Trust.CONFIRMED) != Trust.CONFIRMED
        return Header(
            id=listed.get("id") or new_id(),
            device=listed.get("device") or _new_device(),
            seq=listed.get("seq", 1),
            subject=subject,
            action=listed.get("action") or self._action(subject, body, listed.get("undoes")),
            parents=json.dumps(parents),
            change=listed.get("change") or new_id(),
            undoes=listed.get("undoes"),
            author=Author.AGENT if is_agents else Author.PERSON,
            time=fields.get("updated", time),
            clock=listed.get("clock", clock + 1),
        )

    def _action(self, subject: str, body: Body | None, undoes: str | None) -> str:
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
        """A snapshot, or a page that is out of date, can hold a body that was erased since."""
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
            if (body := self._stand_in(entry)) is None:
                query = "INSERT OR REPLACE INTO arrivals VALUES (?, true)"
                self._connection.execute(query, (entry["n"],))
                continue
            salt, text = (
                new_salt(),
                json.dumps(body, ensure_ascii=False, default=datetime.isoformat),
            )
            is_revision = "trust" in body and entry["action"] not in ERASING
            action = SALVAGED if is_revision else entry["action"]
            self._connection.execute(
                """INSERT INTO bodies VALUES (:n, :salt, :text);
                   UPDATE log SET digest = :digest, action = :action WHERE n = :n;
                   DELETE FROM memory_vectors WHERE doc = :n""",
                {"n": entry["n"], "salt": salt, "text": text, "action": action}
                | {"digest": body_digest(salt, text)},
            )

    def _stand_in(self, entry: Row) -> Body | None:
        """What the tables say that the entry did. None leaves it without a body."""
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
            return self._of_messages(subject, State.PURGED if action in ERASING else State(state))
        if action == VAULT:
            self._lose("vault entries", subject)
            return None
        if action in (SCREEN, SCREEN_FACT):
            self._lose("bars against the return of a purged text", subject)
            execute("UPDATE log SET action = ? WHERE n = ?", (SALVAGED, entry["n"]))
            return None
        return self._of_memory(entry)

    def _of_messages(self, first: str, state: State) -> Body:
        """With all that are in this state for no reason that is still on record."""
        rows = self._connection.execute(
            """SELECT id FROM messages WHERE state = ?1 AND ?1 != 'live' EXCEPT
               SELECT value FROM bodies, json_each(body, '$.messages')
               WHERE body ->> 'state' = ?1""",
            (state,),
        )
        return {"messages": [*dict.fromkeys([first, *(x for (x,) in rows)])], "state": state}

    def _of_memory(self, entry: Row) -> Body | None:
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
            # Those that came by sync without a body never had one.
            if "arrivals" not in self._gaps or "bodies" in self._gaps:
                self._lose("earlier revisions and other changes", subject)
            return None
        fingerprint = self._tables.memories.fingerprint
        for body in others:
            if fingerprint(body["text"]) == head.get("fingerprint"):
                self._lose("latest changes to memories whose text is kept", subject)
                return placeholders.as_head(body, head)
        # A proposal's text means nothing without its target.
        if head.get("trust", Trust.PENDING) != Trust.PENDING:
            rows = (x for x in self._gaps.get("bodies", Gap()).unproven if x["n"] == entry["n"])
            for text in (text for row in rows for text in placeholders.texts_in(row["body"])):
                if fingerprint(text) == head["fingerprint"]:
                    self._lose("titles, tags and sources of memories whose text is kept", subject)
                    return placeholders.with_text(text, head, time)
        self._lose("memories", subject)
        # An earlier text was corrected for a reason, so it is for the person to restore.
        return {**others[0], "state": State.FORGOTTEN} if others else None

    def _unlinked(self) -> Iterator[str]:
        rows = self._connection.execute(f"SELECT {HEADER_AS_WRITTEN}, digest, chain FROM log")
        for *fields, digest, chain in rows:
            header = Header(*fields)
            if self._tables.log.predecessor(header, digest, chain) is None:
                yield header.id

    def _waive(self) -> None:
        waived, execute = list(dict.fromkeys(self._waived)), self._connection.execute
        for place in prepend(self._connection, [(x, WAIVER, {}) for x in waived]):
            execute("DELETE FROM bodies WHERE n = ?", (place,))
            execute("INSERT OR REPLACE INTO arrivals VALUES (?, true)", (place,))

    def _lose(self, kind: str, subject: str) -> None:
        self._lost.setdefault(kind, []).append(subject)


def prepend(connection: apsw.Connection, entries: Sequence[tuple[str, str, Body]]) -> range:
    """Put them before all others, for sync to send first, in a chain of their own.

    Each is a subject, an action and a body. Returns their rows.
    """
    log, end = Log(connection, _new_device()), connection.execute("SELECT min(n) FROM log").get
    places = range(min(end or 0, 0) - len(entries), min(end or 0, 0))
    for place, entry in zip(places, entries, strict=True):
        n = log.append(*entry, Stamp(Author.PERSON, clock=1), ())
        for table in ("log", "bodies"):
            connection.execute(f"UPDATE {table} SET n = ? WHERE n = ?", (place, n))
    return places


def _new_device() -> str:
    return new_id()[:16]
