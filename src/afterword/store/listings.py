"""Queries for browsing long lists a page at a time."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

import apsw

from afterword.records import Kind, Scope, Trust
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.search_index import SqlBindings
from afterword.store.visibility import IS_ACTIVE, IS_RECALLABLE, IS_RETIRED_MEMORY, Visibility
from afterword.text.tokenize import terms

TREE_ROOT = ""
"""As a `parent`, selects the top level of the tree."""

_MAX_FILTER_CHARACTERS = 200
_PREFIX_CHARACTERS = 3
_MATCHES = "doc IN (SELECT rowid FROM memory_terms(:{}))"
_CONTAINS_TAIL = """(SELECT instr(lower((body ->> 'title') || (body ->> 'text')), :tail)
                   FROM bodies WHERE n = doc)"""
_IS_AT_TOP = f"""(parent IS NULL OR parent NOT GLOB 'topic:*' AND NOT EXISTS (
                  SELECT 1 FROM memories AS above WHERE id = memories.parent AND {IS_ACTIVE}))"""
_HAS_CHILDREN = "id IN (SELECT parent FROM memories WHERE parent NOT NULL)"


class MemoryCategory(StrEnum):
    """A category of memories that a listing can be limited to."""

    STANDING = "standing"
    """Pinned memories and confirmed rules."""
    MERGED = "merged"
    """Merges and capsules."""
    EXPIRING = "expiring"


_CATEGORY_CONDITIONS = {
    MemoryCategory.STANDING: "rowid IN (SELECT rowid FROM memories WHERE standing)",
    MemoryCategory.MERGED: "rowid IN (SELECT rowid FROM memories WHERE merged)",
    MemoryCategory.EXPIRING: "expires NOT NULL",
}
_SCOPE_CONDITIONS = {Scope.PERSONAL: "project IS NULL", Scope.PROJECT: "project NOT NULL"}


@dataclass(frozen=True, kw_only=True)
class MemoryFilter:
    """A filter for listing memories. Each field that is set narrows the list."""

    words: str = ""
    """Search-as-you-type text, whose last word may be incomplete. Or an id prefix."""
    retired: bool = False
    kind: Kind | None = None
    trust: Trust | None = None
    scope: Scope | None = None
    only: MemoryCategory | None = None
    parent: str | None = None


class LabelFilter(NamedTuple):
    """Selects the memories that are of `kind` and have all `tags`, in upper or lower case."""

    kind: Kind | None = None
    tags: tuple[str, ...] = ()

    def matches(self, kind: Kind, tags: Iterable[str]) -> bool:
        return self.kind in (None, kind) and {*map(str.lower, self.tags)} <= {*map(str.lower, tags)}


class Listings:
    """Lists memories and messages by row number, so that a caller loads only one page of them."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def memories(self, visibility: Visibility, selection: MemoryFilter) -> list[int]:
        """Return the matching rowids, newest first. In the tree, those with children lead."""
        text_conditions, bindings = _text_conditions(selection.words)
        conditions = [
            IS_RETIRED_MEMORY if selection.retired else IS_ACTIVE,
            *text_conditions,
            *(["kind = :kind"] if selection.kind else []),
            *(["trust = :trust"] if selection.trust else []),
            *([_CATEGORY_CONDITIONS[selection.only]] if selection.only else []),
            *([_SCOPE_CONDITIONS[selection.scope]] if selection.scope else []),
        ]
        if selection.parent is not None:
            conditions.append("parent = :parent" if selection.parent else _IS_AT_TOP)
        filters = {"kind": selection.kind, "trust": selection.trust, "parent": selection.parent}
        index = "memories_by_parent" if selection.parent else "memories_by_date"
        rows = self._select_rowids(
            f"""SELECT rowid AS n FROM memories INDEXED BY {index}
                WHERE {" AND ".join(conditions)} ORDER BY updated DESC, doc DESC""",
            {**visibility.bindings, **bindings, **filters},
        )
        if selection.parent is not None:
            parents = set(
                self._select_rowids(f"SELECT rowid AS n FROM memories WHERE {_HAS_CHILDREN}", {})
            )
            rows.sort(key=parents.__contains__, reverse=True)
        return rows

    def by_creation(self, visibility: Visibility, *, retired: bool, recallable: bool) -> list[int]:
        """Return the rowids of the live, the retired or the recallable memories, oldest first."""
        condition = IS_RECALLABLE if recallable else IS_RETIRED_MEMORY if retired else IS_ACTIVE
        query = f"SELECT rowid AS n FROM memories WHERE {condition} ORDER BY created, head"
        return self._select_rowids(query, visibility.bindings)

    def labelled(self, labels: LabelFilter, column: Literal["rowid", "doc"]) -> set[int]:
        """Return that column of the matching memories, in any project and state."""
        conditions = ["kind = :kind" if labels.kind else "true"]
        # Tags are indexed with the text, so only the bodies that have their words are read.
        tag_terms = terms(" ".join(labels.tags).lower())
        conditions += [_MATCHES.format("tags")] if tag_terms else []
        bindings = {"kind": labels.kind, "tags": _match_all(tag_terms)}
        where = " AND ".join(conditions)
        if not labels.tags:
            query = f"SELECT {column} AS n FROM memories WHERE {where}"
            return set(self._select_rowids(query, bindings))
        rows = self._connection.execute(
            f"""SELECT memories.{column}, kind, body ->> 'tags' FROM memories
                CROSS JOIN bodies ON n = head WHERE {where}""",
            bindings,
        )
        return {x for x, kind, tags in rows if labels.matches(kind, json.loads(tags or "[]"))}

    def id_at(self, row: int) -> str:
        return str(self._connection.execute("SELECT id FROM memories WHERE rowid = ?", (row,)).get)

    def count_children(self, visibility: Visibility, parents: list[str]) -> dict[str, int]:
        rows = self._connection.execute(
            # The unary plus stops SQLite from scanning the project's whole index.
            f"""SELECT parent, count(*) FROM memories WHERE +({IS_ACTIVE})
                AND parent IN (SELECT value FROM json_each(:parents)) GROUP BY parent""",
            {**visibility.bindings, "parents": json.dumps(parents)},
        )
        return dict(rows)

    def session_messages(self, project: str | None, session: str) -> list[int]:
        """Return the documents of the session's live messages, in chronological order."""
        return [doc for (doc,) in self._session_docs("ORDER BY time, doc", project, session)]

    def _select_rowids(self, query: str, bindings: SqlBindings) -> list[int]:
        # One row of JSON is much faster to fetch than a row for each memory.
        aggregate = f"SELECT json_group_array(n) FROM ({query})"
        return list(json.loads(self._connection.execute(aggregate, bindings).get))

    def _session_docs(self, rest: str, project: str | None, session: str) -> apsw.Cursor:
        return self._connection.execute(
            f"""SELECT doc FROM sessions CROSS JOIN messages
                ON doc >= n << {SESSION_SHIFT} AND doc < n + 1 << {SESSION_SHIFT}
                WHERE sessions.project = ? AND name = ? AND state = 'live' {rest}""",
            (project, session),
        )


def _text_conditions(words: str) -> tuple[list[str], dict[str, str]]:
    """Return the SQL conditions for search-as-you-type text, and their bindings."""
    *finished, tail = ["", *words[:_MAX_FILTER_CHARACTERS].split()]
    finished_terms, tail_terms = terms(" ".join(finished)), terms(tail)
    bindings = {
        "before": _match_all(finished_terms),
        "own": _match_all(tail_terms),
        "tail": tail.lower(),
    }
    conditions = [_MATCHES.format("before")] if finished_terms else []
    if not tail:
        return conditions, bindings
    alternatives = [_MATCHES.format("own")] if tail_terms else []
    # The index stores stems, and "stagin" is not a prefix of "stage". So the text itself is
    # scanned, for the memories that match the other words, or else the first letters.
    if finished_terms:
        alternatives.append(_CONTAINS_TAIL if tail_terms else "true")
    elif prefix := (tail_terms or re.findall(r"[^\W_]+", tail.lower()) or [""])[0][
        :_PREFIX_CHARACTERS
    ]:
        bindings["lead"] = f'"{prefix}"*'
        alternatives.append(
            _MATCHES.format("lead")
            + (f" AND {_CONTAINS_TAIL}" if prefix != bindings["tail"] else "")
        )
    if re.fullmatch("[0-9a-f]{4,32}", bindings["tail"]):
        alternatives.append(
            "rowid IN (SELECT rowid FROM memories WHERE id >= :tail AND id < :tail || '~')"
        )
    return [*conditions, f"({' OR '.join(alternatives) or 'false'})"], bindings


def _match_all(query_terms: list[str]) -> str:
    # A term contains no quotation mark, so quoting it escapes all FTS5 syntax.
    return " AND ".join(f'"{term}"' for term in dict.fromkeys(query_terms))
