"""The evidence ledger: an append-only record of captured history, with a hash chain per device."""

import json
from collections.abc import Iterable
from typing import Literal

import apsw

from afterword.records import now
from afterword.store.hash_chain import body_digest, chain_hash

EntryKind = Literal["message", "gap", "raw", "closed", "erased", "redacted", "clock"]

_CLOCK_INTERVAL_SECONDS = 3600

# The columns that a message's digest covers. State and project can change, so they are omitted.
MESSAGE_COLUMNS = "id, role, time, speaker, ref, text"


def message_body(columns: Iterable[object]) -> str:
    """Serialize a message's `MESSAGE_COLUMNS` for hashing."""
    return json.dumps(list(columns), ensure_ascii=False)


class Ledger:
    """Appends to this device's hash chain, and verifies the chains of all devices."""

    def __init__(self, connection: apsw.Connection, device: str) -> None:
        self._connection = connection
        self._device = device

    def append(self, kind: EntryKind, subject: str, salt: bytes = b"", body: str = "") -> None:
        self.append_all(kind, [(subject, salt, body)])

    def append_all(self, kind: EntryKind, entries: Iterable[tuple[str, bytes, str]]) -> None:
        """Append one entry for each (subject, salt, body)."""
        last, chain = self._connection.execute(
            "SELECT seq, chain FROM ledger WHERE device = ? ORDER BY seq DESC LIMIT 1",
            (self._device,),
        ).fetchone() or (0, b"")
        rows, time = [], now().timestamp()
        for seq, (subject, salt, body) in enumerate(entries, last + 1):
            header, digest = (self._device, seq, kind, subject, time), body_digest(salt, body)
            chain = chain_hash(chain, header, digest)
            rows.append((*header, digest, chain))
        self._connection.executemany(
            """INSERT INTO ledger (device, seq, kind, subject, time, digest, chain)
               VALUES (?, ?, ?, ?, ?, ?, ?)""",
            rows,
        )

    def record_time(self) -> None:
        """Append a clock reading for `Clock.confirmed`, unless the last entry is within an hour."""
        query = "SELECT time FROM ledger WHERE device = ? ORDER BY seq DESC LIMIT 1"
        last = self._connection.execute(query, (self._device,)).get
        if last is None or abs(now().timestamp() - last) > _CLOCK_INTERVAL_SECONDS:
            self.append("clock", "")

    def redactions(self) -> dict[str, list[bytes]]:
        """Return the replacement digests of each redacted message or revision, by its id."""
        found: dict[str, list[bytes]] = {}
        query = "SELECT subject, digest FROM ledger WHERE kind = 'redacted'"
        for subject, digest in self._connection.execute(query):
            found.setdefault(subject, []).append(digest)
        return found

    def first_altered(self) -> str | None:
        """Verify the chains, and return the name of the first record that fails, if any."""
        erased = self._subjects("SELECT subject FROM ledger WHERE kind = 'erased'")
        redactions = self.redactions()
        rows = self._connection.execute("SELECT * FROM ledger ORDER BY device, seq")
        chains: dict[str, bytes] = {}
        for *header, digest, chain in rows:
            device, _, kind, subject, _ = header
            if kind == "redacted":
                is_valid = True  # Its body is compared at the entry that it amends.
            elif (body := self._body(kind, subject)) is None:
                is_valid = subject in erased
            else:
                amended = redactions.get(subject) if kind == "message" else None
                is_valid = body_digest(*body) in (amended or [digest])
            if not is_valid or chain_hash(chains.get(device, b""), header, digest) != chain:
                return f"{kind} {subject}"
            chains[device] = chain
        unlisted = self._subjects(
            """SELECT id FROM messages UNION ALL SELECT id FROM exhibits
               EXCEPT SELECT subject FROM ledger LIMIT 1"""
        )
        return next((f"record {subject}" for subject in unlisted), None)

    def _body(self, kind: str, subject: str) -> tuple[bytes, str] | None:
        """Return the salt and body of an entry's subject, or None if it is erased or missing."""
        if kind in ("closed", "erased", "clock"):
            return b"", ""
        if kind != "message":
            query = "SELECT salt, body FROM exhibits WHERE id = ?"
            return self._connection.execute(query, (subject,)).fetchone()
        row = self._connection.execute(
            f"""SELECT coalesce(salt, x''), {MESSAGE_COLUMNS} FROM messages
                WHERE id = ? AND (state != 'purged' OR text != '')""",
            (subject,),
        ).fetchone()
        return row and (row[0], message_body(row[1:]))

    def _subjects(self, query: str) -> set[str]:
        return {subject for (subject,) in self._connection.execute(query)}
