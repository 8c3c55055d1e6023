"""Finds values in every table, and replaces them with a mark while the rest of a record stays."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import apsw

from afterword.records import Excerpt, Gap, Message, Part, RawEvidence, Source
from afterword.store.hash_chain import new_salt
from afterword.store.history.evidence import Exhibits
from afterword.store.history.excerpts import Indexed, terms_of
from afterword.store.history.ledger import Ledger
from afterword.store.ids import Identity
from afterword.store.purge.blocklist import redacted
from afterword.store.tables import Tables
from afterword.text.display import title_for
from afterword.text.value_matcher import Screen

# The other fields of a log body are ids, dates and states, which must stay as they are.
_FREE_TEXT = frozenset(
    {"title", "text", "tags", "triggers", "path", "ref", "refs", "task", "skill"}
    | {"branch", "folder", "name"}
)
_ROWS_AT_ONCE = 200


@dataclass(frozen=True)
class _Column:
    kind: str
    table: str
    name: str
    is_json: bool = False
    condition: str = "true"


# Those that no hash, index or vector depends on.
_PLAIN_COLUMNS = (
    _Column("project name", "projects", "name"),
    _Column("setting", "switches", "value", is_json=True, condition="name = 'task'"),
    *(_Column("edge", "edges", name) for name in ("source", "relation", "target")),
    *(_Column("chat message", "outbox", name) for name in ("heading", "text", "detail")),
    _Column("session note", "session_notes", "notes", is_json=True),
    _Column("audit note", "touches", "note"),
    _Column("sync failure", "remote", "failure"),
)


@dataclass(frozen=True)
class Found:
    """What holds a value, as it is before the redaction."""

    bodies: dict[str, dict[int, str]]
    """By subject and log row, each as it will be."""
    messages: list[Message]
    excerpts: dict[int, Excerpt]
    pages: list[tuple[Source, str]]
    exhibits: dict[str, RawEvidence | Gap]
    cells: list[tuple[_Column, int, str]]
    """With the row, and the text as it will be."""

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def other_kinds(self) -> Counter[str]:
        return Counter(kind for kind, _ in {(column.kind, row) for column, row, _ in self.cells})


def find(tables: Tables, screen: Screen) -> Found:
    execute = tables.connection.execute
    rows = execute("SELECT doc, text, speaker, ref, metadata FROM messages WHERE state != 'purged'")
    messages = tables.messages.by_docs(_holding(rows, screen)).values()
    rows = execute("SELECT doc, parts, branch, folder FROM excerpts")
    excerpts = tables.excerpts.by_docs(_holding(rows, screen))
    docs = json.dumps(_holding(execute("SELECT doc, title, text FROM passages"), screen))
    pages = execute(
        """SELECT DISTINCT sources.id, project, sources.path, page FROM json_each(?)
           CROSS JOIN passages ON doc = value JOIN sources ON sources.id = source""",
        (docs,),
    )
    return Found(
        _bodies(tables, screen, 0),
        [x for x in messages if redacted(x, screen) != x],
        {doc: x for doc, x in excerpts.items() if _redacted_excerpt(x, screen) != x},
        [(Source(*source), page) for *source, page in pages],
        tables.exhibits.holding(screen),
        [cell for column in _PLAIN_COLUMNS for cell in _cells(tables, column, screen)],
    )


def redact(tables: Tables, screen: Screen) -> Found:
    """The caller then rewrites the file, in whose indexes and pages scraps remain."""
    found = find(tables, screen)
    _rewrite_bodies(tables, found.bodies)
    for message in found.messages:
        tables.messages.rewrite(redacted(message, screen))
    for doc, excerpt in found.excerpts.items():
        clean = _redacted_excerpt(excerpt, screen)
        tables.excerpts.rewrite(doc, Indexed(clean, terms_of(clean.text)))
    for source, page in found.pages:
        tables.passages.rewrite_page(source, page, screen.redact)
    # Raw evidence is verbatim, so nothing can be cut out of it.
    tables.exhibits.erase_ids(found.exhibits)
    for column, row, text in found.cells:
        query = f"UPDATE {column.table} SET {column.name} = ? WHERE rowid = ?"
        tables.connection.execute(query, (text, row))
    if found:
        tables.new_edition()
    return found


def last_row(tables: Tables) -> int:
    return int(tables.connection.execute("SELECT coalesce(max(n), 0) FROM log").get)


def redact_entries(tables: Tables, screen: Screen, after: int) -> bool:
    """Only the log rows after that one. Returns whether any held a value."""
    bodies = _bodies(tables, screen, after) if screen else {}
    _rewrite_bodies(tables, bodies)
    return bool(bodies)


def columns_holding(connection: apsw.Connection, screen: Screen) -> Iterator[str]:
    """Of a library of any format. It knows no table by name, and so misses none."""
    tables = connection.execute("SELECT name FROM pragma_table_list WHERE type = 'table'")
    for (table,) in tables.fetchall():
        query = "SELECT name FROM pragma_table_info(?) WHERE type = 'TEXT'"
        for (name,) in connection.execute(query, (table,)).fetchall():
            cells = connection.execute(f'SELECT DISTINCT "{name!s}" FROM "{table!s}"')
            if any(screen.holds(_joined(batch)) for batch in _batches(cells)):
                yield f"{table!s}.{name!s}"
    if Exhibits(connection, Ledger(connection, ""), Identity(connection)).holding(screen):
        yield "chunks.data"


def _bodies(tables: Tables, screen: Screen, after: int) -> dict[str, dict[int, str]]:
    execute, found = tables.connection.execute, dict[str, dict[int, str]]()
    for n in _holding(execute("SELECT n, body FROM bodies WHERE n > ?", (after,)), screen):
        query = "SELECT subject, body FROM log JOIN bodies USING (n) WHERE n = ?"
        subject, text = execute(query, (n,)).get
        body = json.loads(text)
        if (clean := _redacted_json(body, screen, is_text=False)) != body:
            if "title" in body and body["title"] == title_for(body["text"]):
                # It may have been cut in the middle of the value.
                clean["title"] = title_for(clean["text"])
            found.setdefault(subject, {})[n] = json.dumps(clean, ensure_ascii=False)
    return found


def _rewrite_bodies(tables: Tables, bodies: dict[str, dict[int, str]]) -> None:
    execute = tables.connection.execute
    for subject, revisions in bodies.items():
        for n, text in revisions.items():
            salt = new_salt(redacted=True)
            execute("UPDATE bodies SET salt = ?, body = ? WHERE n = ?", (salt, text, n))
            # The entry's digest is of the former body, so the ledger vouches for this one.
            revision = execute("SELECT id FROM log WHERE n = ?", (n,)).get
            tables.ledger.append("redacted", revision, salt, text)
        if tables.memories.get(subject):
            tables.heads.rebuild(subject)
        elif tables.projects.name(subject):
            tables.projects.receive(subject, {})
    if bodies:
        # A verdict now holds for the redacted wording.
        tables.rejections.rebuild()


def _redacted_json(value: Any, screen: Screen, *, is_text: bool) -> Any:
    if isinstance(value, dict):
        return {
            name: _redacted_json(each, screen, is_text=is_text or name in _FREE_TEXT)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_redacted_json(each, screen, is_text=is_text) for each in value]
    return screen.redact(value) if is_text and isinstance(value, str) else value


def _redacted_excerpt(excerpt: Excerpt, screen: Screen) -> Excerpt:
    return replace(
        excerpt,
        parts=tuple(Part(role, screen.redact(text)) for role, text in excerpt.parts),
        branch=excerpt.branch and screen.redact(excerpt.branch),
        folder=excerpt.folder and screen.redact(excerpt.folder),
    )


def _cells(tables: Tables, column: _Column, screen: Screen) -> Iterator[tuple[_Column, int, str]]:
    query = f"SELECT rowid, {column.name} FROM {column.table} WHERE {column.condition}"
    for row, text in tables.connection.execute(query):
        if text and screen.holds(text):
            if column.is_json:
                clean = _redacted_json(json.loads(text), screen, is_text=True)
                yield column, row, json.dumps(clean)
            else:
                yield column, row, screen.redact(text)


def _holding(rows: apsw.Cursor, screen: Screen) -> list[int]:
    """The first column of each row whose other columns hold a value."""
    return [key for key, *texts in rows if screen.holds("\0".join(filter(None, texts)))]


def _batches(rows: apsw.Cursor) -> Iterator[list[Any]]:
    while batch := [row for _, row in zip(range(_ROWS_AT_ONCE), rows, strict=False)]:
        yield batch


def _joined(rows: list[Any]) -> str:
    return "\0".join(text for (text,) in rows if text)
