"""Verifies by their hashes that rows from a snapshot or a damaged page are the lost ones.

Each verifier returns the row to store, or None. `damaged_rows` is None for a snapshot's row, and
otherwise all the rows that were read from damaged pages.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence

import apsw

from afterword.store.hash_chain import body_digest, chain_hash, is_redacted
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.history.ledger import MESSAGE_COLUMNS, message_body
from afterword.store.revision_log import EntryHeader
from afterword.store.salvage.record_layout import Row

DamagedRows = Sequence[Row] | None


def _verify_entry(draft: apsw.Connection, row: Row, damaged_rows: DamagedRows) -> Row | None:
    # The chain hash does not cover the row number, which joins an entry to its body.
    body = draft.execute("SELECT salt, body FROM bodies WHERE n = ?", (row["n"],)).get
    if body and not is_redacted(body[0]) and body_digest(*body) != row["digest"]:
        return None
    if damaged_rows is None:
        return row  # An entry never changes.
    header = EntryHeader(*(row[x] for x in EntryHeader._fields))
    written = header._replace(device=header.device.partition("~")[0])
    return row if _is_linked(draft, "log", written, row, damaged_rows) else None


def _verify_ledger_entry(draft: apsw.Connection, row: Row, damaged_rows: DamagedRows) -> Row | None:
    header = (row["device"], row["seq"], row["kind"], row["subject"], float(row["time"]))
    return row if _is_linked(draft, "ledger", header, row, damaged_rows or ()) else None


def _verify_body(draft: apsw.Connection, row: Row, damaged_rows: DamagedRows) -> Row | None:
    query = "SELECT id, subject, digest FROM log WHERE n = ?"
    entry_id, subject, digest = draft.execute(query, (row["n"],)).get or ("", None, b"")
    redacted = _digests(draft, "redacted", entry_id)
    if redacted and damaged_rows is None:
        # Each copy is redacted under a salt of its own. An unredacted one has the purged text.
        is_same = json.loads(row["body"]).get("id", subject) == subject
        return row if is_same and is_redacted(row["salt"]) else None
    return row if body_digest(row["salt"], row["body"]) in (redacted or [digest]) else None


def _verify_message(draft: apsw.Connection, row: Row, damaged_rows: DamagedRows) -> Row | None:
    if row["state"] == "purged":
        return None if damaged_rows else row
    columns = (float(row[x]) if x == "time" else row[x] for x in MESSAGE_COLUMNS.split(", "))
    redacted, first = (_digests(draft, x, row["id"]) for x in ("redacted", "message"))
    digest = body_digest(row["salt"] or b"", message_body(columns))
    if damaged_rows is None:
        # If the ledger entry is lost too, the snapshot has to be trusted.
        return row if not first or (digest in first) != bool(redacted) else None
    if digest not in (redacted or first):
        return None
    # No hash covers these. A harvest reads the metadata again.
    query = "SELECT name FROM sessions WHERE n = ?"
    session = draft.execute(query, (row["doc"] >> SESSION_SHIFT,)).get or row["session"]
    return {name: x for name, x in row.items() if name != "metadata"} | {"session": session}


def _verify_evidence(draft: apsw.Connection, row: Row, _: DamagedRows) -> Row | None:
    is_same = body_digest(row["salt"], row["body"]) in _digests(draft, row["kind"], row["id"])
    return row if is_same else None


def _verify_chunk(_draft: apsw.Connection, row: Row, _: DamagedRows) -> Row | None:
    import zstandard

    try:
        data = zstandard.ZstdDecompressor().decompressobj().decompress(row["data"])
    except zstandard.ZstdError:
        return None
    return row if hashlib.sha256(data).hexdigest() == row["digest"] else None


def _is_linked(
    draft: apsw.Connection,
    table: str,
    header: Sequence[object],
    row: Row,
    damaged_rows: Iterable[Row],
) -> bool:
    previous_position = row["device"], row["seq"] - 1
    query = f"SELECT chain FROM {table} WHERE device = ? AND seq = ?"
    before = [draft.execute(query, previous_position).get or b""]
    before += [x["chain"] for x in damaged_rows if x["seq"] == previous_position[1]]
    return any(chain_hash(x, header, row["digest"]) == row["chain"] for x in before)


def _digests(draft: apsw.Connection, kind: str, subject: str) -> list[bytes]:
    query = "SELECT digest FROM temp.ledger_digests WHERE subject = ? AND kind = ?"
    draft.execute(
        """CREATE TEMP TABLE IF NOT EXISTS ledger_digests
               AS SELECT subject, kind, digest FROM ledger;
           CREATE INDEX IF NOT EXISTS temp.digests_by_subject ON ledger_digests (subject)"""
    )
    return [digest for (digest,) in draft.execute(query, (subject, kind))]


VERIFIERS: dict[str, Callable[[apsw.Connection, Row, DamagedRows], Row | None]] = {
    "log": _verify_entry,
    "ledger": _verify_ledger_entry,
    "bodies": _verify_body,
    "messages": _verify_message,
    "exhibits": _verify_evidence,
    "chunks": _verify_chunk,
}
