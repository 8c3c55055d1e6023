"""The evidence ledger: what arrived from past sessions, in order, in one hash chain a device."""

import json
from collections.abc import Iterable
from typing import Literal

import apsw

from afterword.records import now
from afterword.store.hash_chain import body_digest, link

EntryKind = Literal["message", "gap", "raw", "closed", "erased", "redacted", "clock"]

_READING_SECONDS = 3600

# What the digest of a message covers: not its state or project, which a person can change.
MESSAGE_COLUMNS = "id, role, time, speaker, ref, text"


def message_body(columns: Iterable[object]) -> str:
    return json.dumps(list(columns), ensure_ascii=False)


class Ledger:
    def __init__(self, connection: apsw.Connection, device: str) -> None:
        self._connection = connection
        self._device = device

    def append(self, kind: EntryKind, subject: str, salt: bytes = b"", body: str = "") -> None:
        self.append_all(kind, [(subject, salt, body)])

    def append_all(self, kind: EntryKind, entries: Iterable[tuple[str, bytes, str]]) -> None:
        """Each is a subject, a salt and a body."""
        last, chain = self._connection.execute(
            "SELECT seq, chain FROM ledger WHERE device = ? ORDER BY seq DESC LIMIT 1",
            (self._device,),
        ).fetchone() or (0, b"")
        rows, time = [], now().timestamp()
        for seq, (subject, salt, body) in enumerate(entries, last + 1):
            header, digest = (self._device, seq, kind, subject, time), body_digest(salt, body)
            chain = link(chain, header, digest)
            rows.append((*header, digest, chain))
        self._connection.executemany("INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def note_time(self) -> None:
        """Leave a reading of the clock for `Clock.confirmed`, unless the last entry is one."""
        query = "SELECT time FROM ledger WHERE device = ? ORDER BY seq DESC LIMIT 1"
        last = self._connection.execute(query, (self._device,)).get
        if last is None or abs(now().timestamp() - last) > _READING_SECONDS:
            self.append("clock", "")

    def redactions(self) -> dict[str, list[bytes]]:
        """The digests that stand in for that of a redacted message or revision, by its id."""
        found: dict[str, list[bytes]] = {}
        query = "SELECT subject, digest FROM ledger WHERE kind = 'redacted'"
        for subject, digest in self._connection.execute(query):
            found.setdefault(subject, []).append(digest)
        return found

    def first_altered(self) -> str | None:
        """Names the first record that the chain does not vouch for, if there is one."""
        erased = self._subjects("SELECT subject FROM ledger WHERE kind = 'erased'")
        redactions = self.redactions()
        rows = self._connection.execute("SELECT * FROM ledger ORDER BY device, seq")
        chains: dict[str, bytes] = {}
        for *header, digest, chain in rows:
            device, _, kind, subject, _ = header
            if kind == "redacted":
                is_sound = True  # Its body is compared at the entry that it amends.
            elif (body := self._body(kind, subject)) is None:
                is_sound = subject in erased
            else:
                amended = redactions.get(subject) if kind == "message" else None
                is_sound = body_digest(*body) in (amended or [digest])
            if not is_sound or link(chains.get(device, b""), header, digest) != chain:
                return f"{kind} {subject}"
            chains[device] = chain
        unlisted = self._subjects(
            """SELECT id FROM messages UNION ALL SELECT id FROM exhibits
               EXCEPT SELECT subject FROM ledger LIMIT 1"""
        )
        return next((f"record {subject}" for subject in unlisted), None)

    def _body(self, kind: str, subject: str) -> tuple[bytes, str] | None:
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
