"""Storage for the ledger's records other than messages: gaps and raw evidence."""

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
from afterword.store.ids import IdentityHasher

if TYPE_CHECKING:
    from afterword.text.value_matcher import ValueMatcher

CHUNK_BYTES = 256 * 1024
"""With fixed-size chunks, a grown log shares all but the last chunk of its older copy."""

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# Bounds memory: a decompressor expands its whole input at once, by up to 32,768 times.
_FEED_BYTES = 1024
# The maximum ratio of a value's escaped length to its own.
_MAX_EXPANSION = 12


class EvidenceStore:
    """Gaps and raw evidence (the `exhibits` table), with content-addressed, compressed chunks."""

    def __init__(
        self, connection: apsw.Connection, ledger: Ledger, identity: IdentityHasher
    ) -> None:
        self._connection = connection
        self._ledger = ledger
        self._identity = identity

    def add_gap(self, gap: Gap) -> tuple[str, bool]:
        """Record or reopen a gap, and return its id and whether it is new. Idempotent."""
        line = None if gap.reason == "unknown event" else gap.line
        parts = (gap.session or gap.source, gap.reason, gap.detail, str(line))
        gap_id = self._identity.digest("gap", *parts)
        self._connection.execute(
            "UPDATE exhibits SET closed = 0 WHERE id = ? AND closed", (gap_id,)
        )
        return gap_id, self._add("gap", gap_id, gap)

    def close_gaps(self, source: str, still_open: Collection[str]) -> None:
        """Close the file's gaps that did not recur when it was read again."""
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
        """Return the open gaps, oldest first."""
        return [Gap(**body) for body in self._bodies("gap")]

    def put_chunk(self, data: bytes) -> str:
        """Compress and store a chunk unless it is already stored, and return its SHA-256."""
        import zstandard  # Only raw capture needs it.

        digest = hashlib.sha256(data).hexdigest()
        if not self._connection.execute("SELECT 1 FROM chunks WHERE digest = ?", (digest,)).get:
            compressed = zstandard.compress(data)
            self._connection.execute(
                "INSERT INTO chunks (digest, data) VALUES (?, ?)", (digest, compressed)
            )
        return digest

    def add_raw(self, raw: RawEvidence) -> bool:
        """Record raw evidence. Returns False if these bytes were recorded before."""
        return self._add("raw", self._identity.digest("raw", raw.session, *raw.chunks), raw)

    def raw(self) -> list[RawEvidence]:
        found = (RawEvidence(**body) for body in self._bodies("raw"))
        return [replace(x, chunks=tuple(x.chunks), related=tuple(x.related)) for x in found]

    def content(self, raw: RawEvidence) -> Iterator[bytes]:
        """Yield the original bytes by chunk. Raises LibraryDamaged on a checksum mismatch."""
        import zstandard

        for digest in raw.chunks:
            compressed = self._connection.execute(
                "SELECT data FROM chunks WHERE digest = ?", (digest,)
            )
            try:
                data = zstandard.decompress(compressed.get or b"")
            except zstandard.ZstdError:
                data = b""
            if hashlib.sha256(data).hexdigest() != digest:
                raise LibraryDamaged(
                    f"The raw evidence of session {raw.session} was altered outside Afterword. "
                    f"{RESTORE_REMEDY}"
                )
            yield data

    def contains(self, raw: RawEvidence, matcher: "ValueMatcher") -> bool:
        """Whether the evidence contains one of the matcher's values. True too if unreadable."""
        import zstandard

        overlap, window = matcher.longest * _MAX_EXPANSION, b""
        try:
            for piece in _decompress(self.content(raw)) if matcher else ():
                if matcher.matches(window := window[-overlap:] + piece):
                    return True
        except (zstandard.ZstdError, LibraryDamaged):
            return True
        return False

    def containing(self, matcher: "ValueMatcher") -> dict[str, RawEvidence | Gap]:
        """Return, by id, the records that contain one of the values, closed gaps included."""
        found: dict[str, RawEvidence | Gap] = {}
        rows = self._connection.execute("SELECT id, kind, project, body FROM exhibits")
        for evidence_id, kind, project, text in list(rows):
            fields = _parse_body(project, text)
            record = RawEvidence(**fields) if kind == "raw" else Gap(**fields)
            if isinstance(record, RawEvidence):
                is_match = matcher.matches(record.name) or self.contains(record, matcher)
            else:
                is_match = matcher.matches(f"{record.detail}\0{record.source or ''}")
            if is_match:
                found[evidence_id] = record
        return found

    def erased_ids(self) -> list[str]:
        rows = self._connection.execute(
            """SELECT subject FROM ledger WHERE kind IN ('gap', 'raw')
               AND subject NOT IN (SELECT id FROM exhibits)"""
        )
        return [evidence_id for (evidence_id,) in rows]

    def erase_ids(self, ids: Collection[str]) -> None:
        self._erase_where("id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)))

    def erase(
        self,
        project: str,
        sessions: Collection[str] | None,
        *,
        kinds: Collection[str] = ("gap", "raw"),
    ) -> None:
        """Erase the records of `sessions` and of sessions that repeat their messages.

        If `sessions` is None, erase those of the whole project.
        """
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
        for (evidence_id,) in rows:
            self._ledger.append("erased", str(evidence_id))
        if rows:
            self._connection.execute(
                """DELETE FROM chunks WHERE digest NOT IN (
                       SELECT value FROM exhibits, json_each(body, '$.chunks'))"""
            )

    def _add(
        self, kind: Literal["gap", "raw"], evidence_id: str, record: Gap | RawEvidence
    ) -> bool:
        # Checks the ledger, not the table, so that an erased record is not added again.
        if self._connection.execute(
            "SELECT 1 FROM ledger WHERE subject = ? AND kind IN ('gap', 'raw')", (evidence_id,)
        ).get:
            return False
        fields = asdict(record)
        project, time = fields.pop("project"), record.time.timestamp()
        salt, body = new_salt(), json.dumps(fields, default=datetime.isoformat)
        self._connection.execute(
            """INSERT INTO exhibits (id, kind, project, time, closed, salt, body)
               VALUES (?, ?, ?, ?, 0, ?, ?)""",
            (evidence_id, kind, project, time, salt, body),
        )
        self._ledger.append(kind, evidence_id, salt, body)
        return True

    def _bodies(self, kind: str) -> Iterator[dict[str, Any]]:
        rows = self._connection.execute(
            "SELECT project, body FROM exhibits WHERE kind = ? AND NOT closed ORDER BY time, rowid",
            (kind,),
        )
        return (_parse_body(project, text) for project, text in rows)


def _parse_body(project: str | None, text: str) -> dict[str, Any]:
    body: dict[str, Any] = json.loads(text)
    return body | {"project": project, "time": datetime.fromisoformat(body["time"])}


def _decompress(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield a session log's bytes, decompressed if its host wrote it with Zstandard."""
    import zstandard

    first = next(chunks, b"")
    if not first.startswith(_ZSTD_MAGIC):
        yield from chain([first], chunks)
        return
    frames = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
    for chunk in chain([first], chunks):
        for start in range(0, len(chunk), _FEED_BYTES):
            yield frames.decompress(chunk[start : start + _FEED_BYTES])
