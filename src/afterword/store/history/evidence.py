"""What the ledger holds besides messages: gaps, and raw evidence."""

import hashlib
import json
from collections.abc import Collection, Iterator
from dataclasses import asdict, replace
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import apsw

from afterword.errors import RESTORE_REMEDY, LibraryDamaged
from afterword.records import Gap, RawEvidence
from afterword.store.hash_chain import new_salt
from afterword.store.history.ledger import Ledger
from afterword.store.ids import Identity

if TYPE_CHECKING:
    from afterword.text.value_matcher import Screen

CHUNK_BYTES = 256 * 1024
"""Cut at fixed offsets, a log that has grown shares all but its last chunk with the older copy."""

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# A decompressor returns all that its input holds, which can be 32,768 times as much.
_FEED_BYTES = 1024
# How much longer than a value its escaped form can be.
_MOST_EXPANSION = 12


class Exhibits:
    def __init__(self, connection: apsw.Connection, ledger: Ledger, identity: Identity) -> None:
        self._connection = connection
        self._ledger = ledger
        self._identity = identity

    def add_gap(self, gap: Gap) -> tuple[str, bool]:
        """Its id, and whether it is new. Finding the same gap again adds nothing."""
        place = None if gap.reason == "unknown event" else gap.line
        parts = (gap.session or gap.source, gap.reason, gap.detail, str(place))
        gap_id = self._identity.digest("gap", *parts)
        self._connection.execute(
            "UPDATE exhibits SET closed = 0 WHERE id = ? AND closed", (gap_id,)
        )
        return gap_id, self._add("gap", gap_id, gap)

    def close_gaps(self, source: str, still_open: Collection[str]) -> None:
        """Close the gaps that a new reading of the file did not meet again."""
        rows = self._connection.execute(
            """UPDATE exhibits SET closed = 1
               WHERE kind = 'gap' AND NOT closed AND body ->> 'source' = ?
               AND body ->> 'reason' != 'cut message'
               AND id NOT IN (SELECT value FROM json_each(?)) RETURNING id""",
            (source, json.dumps(list(still_open))),
        ).fetchall()
        for (gap_id,) in rows:
            self._ledger.append("closed", str(gap_id))

    def gaps(self) -> list[Gap]:
        return [Gap(**body) for body in self._bodies("gap")]

    def put_chunk(self, data: bytes) -> str:
        import zstandard  # Only raw capture needs it.

        digest = hashlib.sha256(data).hexdigest()
        if not self._connection.execute("SELECT 1 FROM chunks WHERE digest = ?", (digest,)).get:
            packed = zstandard.compress(data)
            self._connection.execute("INSERT INTO chunks VALUES (?, ?)", (digest, packed))
        return digest

    def add_raw(self, raw: RawEvidence) -> bool:
        """False if these bytes are kept already."""
        return self._add("raw", self._identity.digest("raw", raw.session, *raw.chunks), raw)

    def raw(self) -> list[RawEvidence]:
        found = (RawEvidence(**body) for body in self._bodies("raw"))
        return [replace(x, chunks=tuple(x.chunks), related=tuple(x.related)) for x in found]

    def content(self, raw: RawEvidence) -> Iterator[bytes]:
        """The bytes as they were delivered. Raises LibraryDamaged."""
        import zstandard

        for digest in raw.chunks:
            packed = self._connection.execute("SELECT data FROM chunks WHERE digest = ?", (digest,))
            try:
                data = zstandard.decompress(packed.get or b"")
            except zstandard.ZstdError:
                data = b""
            if hashlib.sha256(data).hexdigest() != digest:
                raise LibraryDamaged(
                    f"The raw evidence of session {raw.session} was altered outside Afterword. "
                    f"{RESTORE_REMEDY}"
                )
            yield data

    def holds(self, raw: RawEvidence, screen: "Screen") -> bool:
        """True too if that cannot be told."""
        import zstandard

        overlap, seen = screen.longest * _MOST_EXPANSION, b""
        try:
            for piece in _unpacked(self.content(raw)) if screen else ():
                if screen.holds(seen := seen[-overlap:] + piece):
                    return True
        except (zstandard.ZstdError, LibraryDamaged):
            return True
        return False

    def holding(self, screen: "Screen") -> dict[str, RawEvidence | Gap]:
        """By id, closed gaps included."""
        found: dict[str, RawEvidence | Gap] = {}
        rows = self._connection.execute("SELECT id, kind, project, body FROM exhibits")
        for exhibit_id, kind, project, text in list(rows):
            fields = _fields(project, text)
            record = RawEvidence(**fields) if kind == "raw" else Gap(**fields)
            if isinstance(record, RawEvidence):
                is_held = screen.holds(record.name) or self.holds(record, screen)
            else:
                is_held = screen.holds(f"{record.detail}\0{record.source or ''}")
            if is_held:
                found[exhibit_id] = record
        return found

    def erased_ids(self) -> list[str]:
        rows = self._connection.execute(
            """SELECT subject FROM ledger WHERE kind IN ('gap', 'raw')
               AND subject NOT IN (SELECT id FROM exhibits)"""
        )
        return [exhibit_id for (exhibit_id,) in rows]

    def erase_ids(self, ids: Collection[str]) -> None:
        self._erase_where("id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)))

    def erase(
        self,
        project: str,
        sessions: Collection[str] | None,
        *,
        kinds: Collection[str] = ("gap", "raw"),
    ) -> None:
        """Erase those of the sessions, and of sessions that repeat them; or else of the project."""
        self._erase_where(
            """kind IN (SELECT value FROM json_each(?1)) AND CASE WHEN ?3 = 'null' THEN project = ?2
               ELSE project = ?2 AND body ->> 'session' IN (SELECT value FROM json_each(?3))
               OR EXISTS (SELECT 1 FROM json_each(body, '$.related')
                          WHERE value IN (SELECT value FROM json_each(?3))) END""",
            json.dumps(list(kinds)),
            project,
            json.dumps(None if sessions is None else list(sessions)),
        )

    def erase_older(self, project: str, cutoff: datetime) -> None:
        self._erase_where("project = ? AND time < ?", project, cutoff.timestamp())

    def _erase_where(self, condition: str, *values: str | float) -> None:
        query = f"DELETE FROM exhibits WHERE {condition} RETURNING id"
        rows = self._connection.execute(query, values).fetchall()
        for (exhibit_id,) in rows:
            self._ledger.append("erased", str(exhibit_id))
        if rows:
            self._connection.execute(
                """DELETE FROM chunks WHERE digest NOT IN (
                       SELECT value FROM exhibits, json_each(body, '$.chunks'))"""
            )

    def _add(self, kind: Literal["gap", "raw"], exhibit_id: str, record: Gap | RawEvidence) -> bool:
        # The ledger is asked, not the table, so that what was erased does not come back.
        if self._connection.execute(
            "SELECT 1 FROM ledger WHERE subject = ? AND kind IN ('gap', 'raw')", (exhibit_id,)
        ).get:
            return False
        fields = asdict(record)
        project, time = fields.pop("project"), record.time.timestamp()
        salt, body = new_salt(), json.dumps(fields, default=datetime.isoformat)
        self._connection.execute(
            "INSERT INTO exhibits VALUES (?, ?, ?, ?, 0, ?, ?)",
            (exhibit_id, kind, project, time, salt, body),
        )
        self._ledger.append(kind, exhibit_id, salt, body)
        return True

    def _bodies(self, kind: str) -> Iterator[dict[str, Any]]:
        rows = self._connection.execute(
            "SELECT project, body FROM exhibits WHERE kind = ? AND NOT closed ORDER BY time, rowid",
            (kind,),
        )
        return (_fields(project, text) for project, text in rows)


def _fields(project: str | None, text: str) -> dict[str, Any]:
    body: dict[str, Any] = json.loads(text)
    return body | {"project": project, "time": datetime.fromisoformat(body["time"])}


def _unpacked(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The text of a log that its host may have compressed."""
    import zstandard

    first = next(chunks, b"")
    if not first.startswith(_ZSTD_MAGIC):
        yield from chain([first], chunks)
        return
    frames = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
    for chunk in chain([first], chunks):
        for start in range(0, len(chunk), _FEED_BYTES):
            yield frames.decompress(chunk[start : start + _FEED_BYTES])
