"""Finds values in every table and replaces them with a marker, keeping the rest of a record."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import apsw

from afterword.records import Excerpt, Gap, Message, Part, RawEvidence, Source, State
from afterword.store.hash_chain import new_salt
from afterword.store.history.evidence import EvidenceStore
from afterword.store.history.excerpts import IndexedExcerpt, terms_of
from afterword.store.history.ledger import Ledger
from afterword.store.ids import IdentityHasher
from afterword.store.purge.blocklist import redact_fields
from afterword.store.purge.scan import Prescan, matching_keys, matching_rows
from afterword.store.tables import Tables
from afterword.text.titles import title_for
from afterword.text.value_matcher import ValueMatcher

# The other fields of a revision's body are ids, dates and states, which must not change.
_FREE_TEXT_FIELDS = frozenset(
    {"title", "text", "tags", "triggers", "path", "ref", "refs", "task", "skill"}
    | {"branch", "folder", "name"}
)
_BATCH_SIZE = 200


@dataclass(frozen=True)
class _Column:
    kind: str
    table: str
    name: str
    is_json: bool = False
    condition: str = "true"


# The columns that no hash, index or vector depends on.
_PLAIN_COLUMNS = (
    _Column("project name", "projects", "name"),
    _Column("setting", "switches", "value", is_json=True, condition="name = 'task'"),
    *(_Column("edge", "edges", name) for name in ("source", "relation", "target")),
    *(_Column("chat message", "outbox", name) for name in ("heading", "text", "detail")),
    _Column("session note", "session_notes", "notes", is_json=True),
    _Column("audit note", "touches", "note"),
    _Column("text sent to an agent", "sent", "text"),
    _Column("sync failure", "remote", "failure"),
    _Column("model's failure", "distill_requests", "failure"),
)


@dataclass(frozen=True)
class RedactionMatches:
    """The records that contain a value, as they are before the redaction."""

    bodies: dict[str, dict[int, str]]
    """The redacted bodies, by subject and revision log row."""
    messages: list[Message]
    excerpts: dict[int, Excerpt]
    pages: list[tuple[Source, str]]
    evidence: dict[str, RawEvidence | Gap]
    cells: list[tuple[_Column, int, str]]
    """Each as (column, rowid, redacted text)."""

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def other_kinds(self) -> Counter[str]:
        """Count the matching rows of the plain columns, by kind."""
        return Counter(kind for kind, _ in {(column.kind, row) for column, row, _ in self.cells})


def find(tables: Tables, matcher: ValueMatcher, prescan: Prescan | None = None) -> RedactionMatches:
    """Find every record that contains a match. Nothing is changed."""
    execute = tables.connection.execute
    messages = tables.messages.by_docs(matching_rows(tables, "messages", matcher, prescan)).values()
    excerpts = tables.excerpts.by_docs(matching_rows(tables, "excerpts", matcher, prescan))
    docs = json.dumps(matching_rows(tables, "passages", matcher, prescan))
    pages = execute(
        """SELECT DISTINCT sources.id, project, sources.path, page FROM json_each(?)
           CROSS JOIN passages ON doc = value JOIN sources ON sources.id = source""",
        (docs,),
    )
    return RedactionMatches(
        _redact_bodies(tables, matcher, matching_rows(tables, "bodies", matcher, prescan)),
        [x for x in messages if x.state is not State.PURGED and redact_fields(x, matcher) != x],
        {doc: x for doc, x in excerpts.items() if _redact_excerpt(x, matcher) != x},
        [(Source(*source), page) for *source, page in pages],
        tables.evidence.containing(matcher),
        [cell for column in _PLAIN_COLUMNS for cell in _redact_cells(tables, column, matcher)],
    )


def redact(
    tables: Tables, matcher: ValueMatcher, prescan: Prescan | None = None
) -> RedactionMatches:
    """Redact every match. The caller must then rewrite the file, where purged bytes remain."""
    matches = find(tables, matcher, prescan)
    docs = matching_rows(tables, "passages", matcher, prescan) if matches.pages else []
    passages = [x.id for x in tables.passages.by_docs(docs).values()]
    _rewrite_bodies(tables, matches.bodies)
    for message in matches.messages:
        tables.messages.rewrite(redact_fields(message, matcher))
    for doc, excerpt in matches.excerpts.items():
        clean = _redact_excerpt(excerpt, matcher)
        tables.excerpts.rewrite(doc, IndexedExcerpt(clean, terms_of(clean.text)))
    for source, page in matches.pages:
        tables.passages.rewrite_page(source, page, matcher.redact)
    # Raw evidence is verbatim, so nothing can be cut out of it.
    tables.evidence.erase_ids(matches.evidence)
    for column, row, text in matches.cells:
        query = f"UPDATE {column.table} SET {column.name} = ? WHERE rowid = ?"
        tables.connection.execute(query, (text, row))
    # A title or a passage of these may have been cut in the middle of the value.
    tables.sent.erase_quoting(x.id for x in matches.excerpts.values())
    tables.sent.erase_quoting(passages)
    if matches:
        tables.invalidate_caches()
    return matches


def redact_entries(tables: Tables, matcher: ValueMatcher, after: int) -> bool:
    """Redact only the revision log rows after `after`. Returns whether any had a match."""
    if not matcher:
        return False
    rows = tables.connection.execute("SELECT n, body FROM bodies WHERE n > ?", (after,))
    bodies = _redact_bodies(tables, matcher, matching_keys(rows, matcher))
    _rewrite_bodies(tables, bodies)
    return bool(bodies)


def columns_containing(connection: apsw.Connection, matcher: ValueMatcher) -> Iterator[str]:
    """Yield each `table.column` that contains a match, in a library of any format.

    The tables are listed from the schema, so none is missed.
    """
    tables = connection.execute("SELECT name FROM pragma_table_list WHERE type = 'table'")
    for (table,) in tables.fetchall():
        query = "SELECT name FROM pragma_table_info(?) WHERE type = 'TEXT'"
        for (name,) in connection.execute(query, (table,)).fetchall():
            cells = connection.execute(f'SELECT DISTINCT "{name!s}" FROM "{table!s}"')
            if any(matcher.matches(_join_texts(batch)) for batch in _batches(cells)):
                yield f"{table!s}.{name!s}"
    if EvidenceStore(connection, Ledger(connection, ""), IdentityHasher(connection)).containing(
        matcher
    ):
        yield "chunks.data"


def _redact_bodies(
    tables: Tables, matcher: ValueMatcher, rows: list[int]
) -> dict[str, dict[int, str]]:
    execute, matches = tables.connection.execute, dict[str, dict[int, str]]()
    for n in rows:
        query = "SELECT subject, body FROM log JOIN bodies USING (n) WHERE n = ?"
        subject, text = execute(query, (n,)).get
        body = json.loads(text)
        if (clean := _redact_json(body, matcher, is_text=False)) != body:
            if "title" in body and body["title"] == title_for(body["text"]):
                # The title may have been truncated in the middle of the value.
                clean["title"] = title_for(clean["text"])
            matches.setdefault(subject, {})[n] = json.dumps(clean, ensure_ascii=False)
    return matches


def _rewrite_bodies(tables: Tables, bodies: dict[str, dict[int, str]]) -> None:
    execute = tables.connection.execute
    for subject, revisions in bodies.items():
        for n, text in revisions.items():
            salt = new_salt(redacted=True)
            execute("UPDATE bodies SET salt = ?, body = ? WHERE n = ?", (salt, text, n))
            # The entry's digest is of the former body, so the ledger records the digest of this
            # one.
            revision = execute("SELECT id FROM log WHERE n = ?", (n,)).get
            tables.ledger.append("redacted", revision, salt, text)
        if tables.memories.get(subject):
            tables.memory_writer.rebuild(subject)
        elif tables.projects.name(subject):
            tables.projects.receive(subject, {})
    if bodies:
        tables.sent.erase_quoting(bodies)
        # Verdicts now apply to the redacted text.
        tables.rejections.rebuild()
        tables.comparisons.clear()


def _redact_json(value: Any, matcher: ValueMatcher, *, is_text: bool) -> Any:
    if isinstance(value, dict):
        return {
            name: _redact_json(each, matcher, is_text=is_text or name in _FREE_TEXT_FIELDS)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_redact_json(each, matcher, is_text=is_text) for each in value]
    return matcher.redact(value) if is_text and isinstance(value, str) else value


def _redact_excerpt(excerpt: Excerpt, matcher: ValueMatcher) -> Excerpt:
    return replace(
        excerpt,
        parts=tuple(Part(role, matcher.redact(text)) for role, text in excerpt.parts),
        branch=excerpt.branch and matcher.redact(excerpt.branch),
        folder=excerpt.folder and matcher.redact(excerpt.folder),
    )


def _redact_cells(
    tables: Tables, column: _Column, matcher: ValueMatcher
) -> Iterator[tuple[_Column, int, str]]:
    query = f"SELECT rowid, {column.name} FROM {column.table} WHERE {column.condition}"
    for row, text in tables.connection.execute(query):
        if text and matcher.matches(text):
            if column.is_json:
                clean = _redact_json(json.loads(text), matcher, is_text=True)
                yield column, row, json.dumps(clean)
            else:
                yield column, row, matcher.redact(text)


def _batches(rows: apsw.Cursor) -> Iterator[list[Any]]:
    while batch := [row for _, row in zip(range(_BATCH_SIZE), rows, strict=False)]:
        yield batch


def _join_texts(rows: list[Any]) -> str:
    return "\0".join(text for (text,) in rows if text)
