"""Decides by their hashes whether rows from a snapshot or a damaged page are the lost ones.

Each proof gives the row to store, or None. `beside` is None for a snapshot's row, and otherwise
all the rows that were read from damaged pages.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence

import apsw

from afterword.store.hash_chain import body_digest, is_redacted, link
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.history.ledger import MESSAGE_COLUMNS, message_body
from afterword.store.revision_log import Header
from afterword.store.salvage.record_layout import Row

Beside = Sequence[Row] | None


def _entry(draft: apsw.Connection, row: Row, beside: Beside) -> Row | None:
    # The chain does not cover an entry's number, by which it has its body.
    body = draft.execute("SELECT salt, body FROM bodies WHERE n = ?", (row["n"],)).get
    if body and not is_redacted(body[0]) and body_digest(*body) != row["digest"]:
        return None
    if beside is None:
        return row  # An entry never changes.
    header = Header(*(row[x] for x in Header._fields))
    written = header._replace(device=header.device.partition("~")[0])
    return row if _is_linked(draft, "log", written, row, beside) else None


def _ledger_entry(draft: apsw.Connection, row: Row, beside: Beside) -> Row | None:
    header = (row["device"], row["seq"], row["kind"], row["subject"], float(row["time"]))
    return row if _is_linked(draft, "ledger", header, row, beside or ()) else None


def _body(draft: apsw.Connection, row: Row, beside: Beside) -> Row | None:
    query = "SELECT id, subject, digest FROM log WHERE n = ?"
    entry_id, subject, digest = draft.execute(query, (row["n"],)).get or ("", None, b"")
    redacted = _digests(draft, "redacted", entry_id)
    if redacted and beside is None:
        # Each copy is redacted under a salt of its own. One that is not has the purged text.
        is_same = json.loads(row["body"]).get("id", subject) == subject
        return row if is_same and is_redacted(row["salt"]) else None
    return row if body_digest(row["salt"], row["body"]) in (redacted or [digest]) else None


def _message(draft: apsw.Connection, row: Row, beside: Beside) -> Row | None:
    if row["state"] == "purged":
        return None if beside else row
    columns = (float(row[x]) if x == "time" else row[x] for x in MESSAGE_COLUMNS.split(", "))
    redacted, first = (_digests(draft, x, row["id"]) for x in ("redacted", "message"))
    digest = body_digest(row["salt"] or b"", message_body(columns))
    if beside is None:
        # Where the ledger is lost too, a snapshot's word is all there is.
        return row if not first or (digest in first) != bool(redacted) else None
    if digest not in (redacted or first):
        return None
    # No hash covers these. A harvest reads the metadata again.
    query = "SELECT name FROM sessions WHERE n = ?"
    session = draft.execute(query, (row["doc"] >> SESSION_SHIFT,)).get or row["session"]
    return {name: x for name, x in row.items() if name != "metadata"} | {"session": session}


def _exhibit(draft: apsw.Connection, row: Row, _: Beside) -> Row | None:
    is_same = body_digest(row["salt"], row["body"]) in _digests(draft, row["kind"], row["id"])
    return row if is_same else None


def _chunk(_draft: apsw.Connection, row: Row, _: Beside) -> Row | None:
    import zstandard

    try:
        data = zstandard.ZstdDecompressor().decompressobj().decompress(row["data"])
    except zstandard.ZstdError:
        return None
    return row if hashlib.sha256(data).hexdigest() == row["digest"] else None


def _is_linked(
    draft: apsw.Connection, table: str, header: Sequence[object], row: Row, beside: Iterable[Row]
) -> bool:
    place = row["device"], row["seq"] - 1
    query = f"SELECT chain FROM {table} WHERE device = ? AND seq = ?"
    before = [draft.execute(query, place).get or b""]
    before += [x["chain"] for x in beside if x["seq"] == place[1]]
    return any(link(x, header, row["digest"]) == row["chain"] for x in before)


def _digests(draft: apsw.Connection, kind: str, subject: str) -> list[bytes]:
    query = "SELECT digest FROM temp.ledger_digests WHERE subject = ? AND kind = ?"
    draft.execute(
        """CREATE TEMP TABLE IF NOT EXISTS ledger_digests
               AS SELECT subject, kind, digest FROM ledger;
           CREATE INDEX IF NOT EXISTS temp.digests_by_subject ON ledger_digests (subject)"""
    )
    return [digest for (digest,) in draft.execute(query, (subject, kind))]


PROOFS: dict[str, Callable[[apsw.Connection, Row, Beside], Row | None]] = {
    "log": _entry,
    "ledger": _ledger_entry,
    "bodies": _body,
    "messages": _message,
    "exhibits": _exhibit,
    "chunks": _chunk,
}
