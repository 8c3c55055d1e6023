"""The log of immutable revisions: one hash chain for each device."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import apsw

from afterword.records import Author, Revision, now
from afterword.store.chain import body_digest, link, new_salt
from afterword.store.identity import new_id

PURGE = "purge"
SUGGEST = "suggest"
PRUNE = "prune"
FOLD = "fold"
CAPSULE = "capsule"
"""Folding retires each original with FOLD, and makes the capsule and moves children with this."""
UNFOLD = "unfold"
REVERT = "revert"
VAULT = "vault"

_HEADER = "id, device, seq, subject, action, parents, change, undoes, author, time"


@dataclass(frozen=True)
class Stamp:
    """What the entries of one change share. `undo` takes back a whole change."""

    author: Author
    change: str = field(default_factory=new_id)
    undoes: str | None = None


@dataclass(frozen=True)
class Entry:
    n: int
    subject: str
    action: str
    author: Author
    change: str


class Log:
    def __init__(self, connection: apsw.Connection, device: str) -> None:
        self._connection = connection
        self._device = device

    def append(self, subject: str, action: str, body: dict[str, Any], stamp: Stamp) -> int:
        """Add a revision on top of the subject's heads and return its row number."""
        seq, previous = self._connection.execute(
            "SELECT seq, chain FROM log WHERE device = ? ORDER BY seq DESC LIMIT 1", (self._device,)
        ).fetchone() or (0, b"")
        text = json.dumps(body, ensure_ascii=False, default=datetime.isoformat)
        salt = new_salt()
        digest = body_digest(salt, text)
        header = (
            new_id(),
            self._device,
            seq + 1,
            subject,
            action,
            json.dumps(self.heads(subject)),
            stamp.change,
            stamp.undoes,
            stamp.author,
            now().isoformat(),
        )
        self._connection.execute(
            f"INSERT INTO log ({_HEADER}, digest, chain) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)",
            (*header, digest, link(previous, header, digest)),
        )
        n = self._connection.last_insert_rowid()
        self._connection.execute("INSERT INTO bodies VALUES (?, ?, ?)", (n, salt, text))
        return n

    def version(self) -> str | None:
        """The latest entry's id. Unlike its number, one that was rolled back is never reused."""
        latest: str | None = self._connection.execute(
            "SELECT id FROM log ORDER BY n DESC LIMIT 1"
        ).get
        return latest

    def revisions(self, subject: str) -> list[Revision]:
        rows = self._connection.execute(
            "SELECT id, action, author, time, parents FROM log WHERE subject = ? ORDER BY n",
            (subject,),
        )
        return [
            Revision(
                id_, action, Author(author), datetime.fromisoformat(at), (*json.loads(parents),)
            )
            for id_, action, author, at, parents in rows
        ]

    def heads(self, subject: str) -> list[str]:
        """The revisions that no other builds on. More than one is a conflict."""
        revisions = self.revisions(subject)
        built_on = {parent for revision in revisions for parent in revision.parents}
        return [revision.id for revision in revisions if revision.id not in built_on]

    def entries_of_change(self, change: str) -> list[Entry]:
        return list(self._entries("change = ? ORDER BY n", change))

    def standing_entries(self, subject: str | None = None) -> Iterator[Entry]:
        """The entries that `undo` can still reach, newest first. It passes over housekeeping."""
        standing = f"""undoes IS NULL AND action NOT IN ('{SUGGEST}', '{PRUNE}') AND NOT EXISTS (
            SELECT 1 FROM log AS undo WHERE undo.undoes = log.change)
            AND action != '{VAULT}' ORDER BY n DESC"""
        if subject is None:
            return self._entries(standing)
        return self._entries(f"subject = ? AND {standing}", subject)

    def erase_bodies(self, subject: str) -> None:
        self._connection.execute(
            "DELETE FROM bodies WHERE n IN (SELECT n FROM log WHERE subject = ?)", (subject,)
        )

    def first_altered(self) -> str | None:
        """The subject of the first entry that its hashes do not vouch for, if there is one."""
        rows = self._connection.execute(
            f"""SELECT {_HEADER}, digest, chain, salt, body, EXISTS (
                    SELECT 1 FROM log AS purge WHERE purge.subject = log.subject
                    AND purge.action IN ('{PURGE}', '{PRUNE}', '{VAULT}') AND purge.n > log.n)
                FROM log LEFT JOIN bodies USING (n) ORDER BY device, seq"""
        )
        chains: dict[str, bytes] = {}
        for *header, digest, chain, salt, body, purged in rows:
            device, subject = header[1], header[3]
            body_is_sound = purged if body is None else body_digest(salt, body) == digest
            if not body_is_sound or link(chains.get(device, b""), header, digest) != chain:
                return str(subject)
            chains[device] = chain
        return None

    def _entries(self, condition: str, *values: str) -> Iterator[Entry]:
        rows = self._connection.execute(
            f"SELECT n, subject, action, author, change FROM log WHERE {condition}", values
        )
        for n, subject, action, author, change in rows:
            yield Entry(n, subject, action, Author(author), change)
