"""The append-only log of immutable revisions, with one hash chain for each device.

Copies of a library that write under one device id give that device's chain several branches. The
column `device` names the branch: the id for the first one stored, and `ID~ENTRY` for any other.
Hashes cover only the id, so libraries need not agree on those names.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import apsw

from afterword.records import Author, Revision, now
from afterword.store.hash_chain import body_digest, chain_hash, is_redacted, new_salt
from afterword.store.history.ledger import Ledger
from afterword.store.ids import new_id

PURGE = "purge"
SUGGEST = "suggest"
PRUNE = "prune"
FOLD = "fold"
CAPSULE = "capsule"
"""Making a capsule retires each original with FOLD. Its own entry and child moves use this."""
ADD_TRIGGERS = "add triggers"
MERGE_TRIGGERS = "merge triggers"
"""Ends a conflict between devices that is only about triggers."""
DISTILL = "distill"
UNFOLD = "unfold"
REVERT = "revert"
VAULT = "vault"
LINK = "link"
MOVE = "move"
"""A move between projects. Its subject is the memory, or for sessions the target project."""
RESOLVE = "resolve"
"""The person's choice, which ends any conflict between devices."""
SALVAGED = "salvaged"
"""A placeholder for an entry that was lost to corruption."""
WAIVER = "waiver"
"""Exempts the entry named as its subject from hash checks, since a salvage lost its hashes."""
ERASING = (PURGE, PRUNE)

IS_ERASED = f"""EXISTS (SELECT 1 FROM log AS later WHERE later.subject = log.subject AND (
    later.action IN {ERASING} AND log.action NOT IN {ERASING}
        AND (log.action != 'project' OR later.clock >= log.clock)
    OR later.action = '{VAULT}' AND instr(later.parents, log.id)))"""
"""SQL: whether a row of `log` has had its body erased. A deleted project can be named again."""


class EntryHeader(NamedTuple):
    """The fields of an entry that the chain hash covers, apart from the body's digest."""

    id: str
    device: str
    seq: int
    subject: str
    action: str
    parents: str
    change: str
    undoes: str | None
    author: str
    time: str
    clock: int


HEADER = ", ".join(EntryHeader._fields)
HEADER_AS_WRITTEN = HEADER.replace("device", "substr(device, 1, instr(device || '~', '~') - 1)")


class ChainPosition(NamedTuple):
    """An entry's position in the hash chains: its branch and sequence number."""

    branch: str
    seq: int


@dataclass(frozen=True)
class ChangeStamp:
    """The metadata shared by the entries of one change. `undo` reverts a whole change."""

    author: Author
    change: str = field(default_factory=new_id)
    undoes: str | None = None
    time: datetime | None = None
    """When an imported revision was first made. None means now."""
    clock: int | None = None
    """The logical clock of the entry that this one repeats after a restore. None means next."""


@dataclass(frozen=True)
class RevisionLogEntry:
    """A summary of one revision log entry. `n` is its row."""

    n: int
    subject: str
    action: str
    author: Author
    change: str
    is_own: bool
    """False if it arrived by sync."""


class RevisionLog:
    """Appends to, reads and verifies the `log` and `bodies` tables."""

    def __init__(self, connection: apsw.Connection, device: str) -> None:
        self._connection = connection
        self._device = device
        self._ledger = Ledger(connection, device)

    def append(
        self,
        subject: str,
        action: str,
        body: dict[str, Any],
        stamp: ChangeStamp,
        parents: Sequence[str] | None = None,
    ) -> int:
        """Add a revision on top of `parents`, or of all the subject's heads. Returns its row."""
        seq, previous = self.end_of(self._device)
        text = json.dumps(body, ensure_ascii=False, default=datetime.isoformat)
        salt = new_salt()
        digest = body_digest(salt, text)
        header = EntryHeader(
            new_id(),
            self._device,
            seq + 1,
            subject,
            action,
            json.dumps(self.heads(subject) if parents is None else parents),
            stamp.change,
            stamp.undoes,
            stamp.author,
            (stamp.time or now()).isoformat(),
            stamp.clock
            or self._connection.execute("SELECT coalesce(max(clock), 0) + 1 FROM log").get,
        )
        return self._insert(header, digest, chain_hash(previous, header, digest), (salt, text))

    def receive(
        self, header: EntryHeader, digest: bytes, chain: bytes, body: tuple[bytes, str] | None
    ) -> int | None:
        """Add another device's entry or its missing body, and return its row. None if it is stored.

        Raises ValueError unless it follows an entry of that device's chain.
        """
        if stored_chain := self._connection.execute(
            "SELECT chain FROM log WHERE id = ?", header[:1]
        ).get:
            if self._is_waived(header.id):
                return self._replace_placeholder(header, digest, chain, body)
            if stored_chain != chain:
                raise ValueError(f"entry {header.id} is here with other content")
            return body and self._add_withheld_body(header, digest, body)
        if (predecessor := self.predecessor(header, digest, chain)) is None:
            raise ValueError(f"entry {header.id} does not follow the one before it")
        self._verify_body(header, digest, body)
        is_at_end = self.end_of(predecessor.branch)[0] == predecessor.seq
        branch = predecessor.branch if is_at_end else f"{header.device}~{header.id}"
        n = self._insert(header._replace(device=branch), digest, chain, body)
        self._connection.execute(
            "INSERT INTO arrivals (n, is_bare) VALUES (?, ?)", (n, body is None)
        )
        return n

    def position(self, entry_id: str) -> ChainPosition | None:
        row = self._connection.execute("SELECT device, seq FROM log WHERE id = ?", (entry_id,)).get
        return ChainPosition(*row) if row else None

    def predecessor(self, header: EntryHeader, digest: bytes, chain: bytes) -> ChainPosition | None:
        """Return the position of the stored entry that this one's hash builds on, if any.

        The start of a chain has sequence number 0.
        """
        branch, seq = header.device, header.seq - 1
        while branch:
            query = "SELECT chain FROM log WHERE device = ? AND seq = ?"
            previous = self._connection.execute(query, (branch, seq)).get if seq else b""
            if previous is not None and chain_hash(previous, header, digest) == chain:
                return ChainPosition(branch, seq)
            branch = self._connection.execute(
                "SELECT min(device) FROM log WHERE device > ? AND device < ?",
                (max(branch, f"{header.device}~"), f"{header.device}~~"),
            ).get
        return ChainPosition(header.device, seq) if self._is_waived(header.id) else None

    def has_written_as(self, device: str) -> bool:
        """Whether this library has itself written entries under that device id."""
        query = "SELECT 1 FROM log WHERE device = ? AND n NOT IN (SELECT n FROM arrivals) LIMIT 1"
        return bool(self._connection.execute(query, (device,)).get)

    def end_of(self, branch: str) -> tuple[int, bytes]:
        """Return the sequence number and chain hash of the branch's last entry."""
        return self._connection.execute(
            "SELECT seq, chain FROM log WHERE device = ? ORDER BY seq DESC LIMIT 1", (branch,)
        ).fetchone() or (0, b"")

    def version(self) -> str | None:
        """Return the latest entry's id. Unlike a row number, it is not reused after a rollback."""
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
        """Return the ids of the revisions without a child. More than one is a conflict."""
        revisions = self.revisions(subject)
        parent_ids = {parent for revision in revisions for parent in revision.parents}
        return [revision.id for revision in revisions if revision.id not in parent_ids]

    def entries_of_change(self, change: str) -> list[RevisionLogEntry]:
        return list(self._entries("change = ? ORDER BY n", change))

    def undoable_entries(
        self, subject: str | None = None, unfinished: Sequence[str] = ()
    ) -> Iterator[RevisionLogEntry]:
        """Return the entries that `undo` can still revert, newest first, without housekeeping.

        `unfinished` names changes that have been undone only in part.
        """
        undoable = f"""undoes IS NULL AND action NOT IN ('{SUGGEST}', '{PRUNE}', '{WAIVER}')
            AND (NOT EXISTS (SELECT 1 FROM log AS undo WHERE undo.undoes = log.change)
                 OR instr(?, change))
            AND action NOT IN ('{VAULT}', '{MOVE}') ORDER BY n DESC"""
        if subject is None:
            return self._entries(undoable, " ".join(unfinished))
        return self._entries(f"subject = ? AND {undoable}", subject, " ".join(unfinished))

    def messages_of(self, n: int) -> list[str]:
        """Return the ids of the messages whose state row `n` sets."""
        query = "SELECT body -> 'messages' FROM bodies WHERE n = ?"
        return list(json.loads(self._connection.execute(query, (n,)).get or "[]"))

    def undone_changes(self) -> list[str]:
        query = "SELECT DISTINCT undoes FROM log WHERE undoes IS NOT NULL"
        return [change for (change,) in self._connection.execute(query)]

    def last_row(self) -> int:
        return int(self._connection.execute("SELECT coalesce(max(n), 0) FROM log").get)

    def is_changed_by_others(self, subject: str, after: int, change: str) -> bool:
        """Whether the subject has an entry after row `after` that is not part of `change`."""
        query = "SELECT 1 FROM log WHERE subject = ? AND +n > ? AND +change != ? LIMIT 1"
        return bool(self._connection.execute(query, (subject, after, change)).get)

    def erase_bodies(self, subject: str) -> None:
        """Erase a subject's bodies, except those of purges and links.

        Those contain no text, and other devices need them.
        """
        self._connection.execute(
            """DELETE FROM bodies WHERE n IN (
                   SELECT n FROM log WHERE subject = ? AND action NOT IN (?, ?, ?))""",
            (subject, *ERASING, LINK),
        )

    def erase_revisions(self, ids: Sequence[str]) -> None:
        self._connection.executemany(
            "DELETE FROM bodies WHERE n = (SELECT n FROM log WHERE id = ?)", [(x,) for x in ids]
        )

    def first_altered(self) -> str | None:
        """Verify all hashes, and return the subject of the first entry that fails, if any."""
        rows = self._connection.execute(
            f"""SELECT device, {HEADER_AS_WRITTEN}, digest, chain, salt, body, is_bare OR EXISTS (
                    SELECT 1 FROM log AS purge WHERE purge.subject = log.subject
                    AND (purge.action IN {ERASING} AND log.action NOT IN {ERASING}
                         OR purge.action = '{VAULT}' AND purge.n > log.n))
                FROM log LEFT JOIN bodies USING (n) LEFT JOIN arrivals USING (n)
                ORDER BY device, seq"""
        )
        chains: dict[str, bytes] = {}
        redactions = self._ledger.redactions()
        for branch, *fields, digest, chain, salt, body, purged in rows:
            header = EntryHeader(*fields)
            valid_digests = redactions.get(header.id, [digest])
            is_body_valid = purged if body is None else body_digest(salt, body) in valid_digests
            if branch in chains:
                follows = chain_hash(chains[branch], header, digest) == chain
                is_linked = follows or self._is_waived(header.id)
            else:
                is_linked = self.predecessor(header, digest, chain) is not None
            if not (is_body_valid and is_linked):
                return header.subject
            chains[branch] = chain
        return None

    def _verify_body(
        self, header: EntryHeader, digest: bytes, body: tuple[bytes, str] | None
    ) -> None:
        if body and is_redacted(body[0]):
            self._ledger.append("redacted", header.id, *body)
        elif body and body_digest(*body) != digest:
            raise ValueError(f"entry {header.id} does not match its digest")

    def _add_withheld_body(
        self, header: EntryHeader, digest: bytes, body: tuple[bytes, str]
    ) -> int | None:
        """Complete a verdict that came without its text, and return its row. Otherwise None."""
        n: int | None = self._connection.execute(
            f"""UPDATE arrivals SET is_bare = false WHERE is_bare AND n = (
                    SELECT n FROM log WHERE id = ? AND NOT ({IS_ERASED}))
                AND NOT EXISTS (SELECT 1 FROM bodies WHERE bodies.n = arrivals.n)
                AND ? RETURNING n""",
            (header.id, json.loads(body[1]).get("score") is not None),
        ).get
        if n is not None:
            self._verify_body(header, digest, body)
            query = "INSERT INTO bodies (n, salt, body) VALUES (?, ?, ?)"
            self._connection.execute(query, (n, *body))
        return n

    def _is_waived(self, entry_id: str) -> bool:
        query = f"SELECT 1 FROM log WHERE subject = ? AND action = '{WAIVER}' LIMIT 1"
        return bool(self._connection.execute(query, (entry_id,)).get)

    def _replace_placeholder(
        self, header: EntryHeader, digest: bytes, chain: bytes, body: tuple[bytes, str] | None
    ) -> int | None:
        """Replace a salvage placeholder with the original entry, and return its row.

        None if there is nothing to replace, or the entry has been erased since.
        """
        n: int | None = self._connection.execute(
            f"""SELECT n FROM log WHERE id = ? AND NOT ({IS_ERASED})
                AND (action = '{SALVAGED}' OR n NOT IN (SELECT n FROM bodies))""",
            (header.id,),
        ).get
        if n is None or body is None or header.action == SALVAGED:
            return None
        self._verify_body(header, digest, body)
        self._connection.execute(
            """UPDATE log SET action = ?, parents = ?, author = ?, time = ?, digest = ?, chain = ?
               WHERE n = ?; INSERT OR REPLACE INTO bodies (n, salt, body) VALUES (?, ?, ?)""",
            (header.action, header.parents, header.author, header.time, digest, chain, n, n, *body),
        )
        return n

    def _insert(
        self, header: EntryHeader, digest: bytes, chain: bytes, body: tuple[bytes, str] | None
    ) -> int:
        self._connection.execute(
            f"INSERT INTO log ({HEADER}, digest, chain) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
            (*header, digest, chain),
        )
        n = self._connection.last_insert_rowid()
        if body:
            self._connection.execute(
                "INSERT INTO bodies (n, salt, body) VALUES (?, ?, ?)", (n, *body)
            )
        return n

    def _entries(self, condition: str, *values: str) -> Iterator[RevisionLogEntry]:
        rows = self._connection.execute(
            f"""SELECT n, subject, action, author, change, n NOT IN (SELECT n FROM arrivals)
                FROM log WHERE {condition}""",
            values,
        )
        for n, subject, action, author, change, is_own in rows:
            yield RevisionLogEntry(n, subject, action, Author(author), change, bool(is_own))
