"""Long lists, a page at a time, for people who browse."""

import json
import re
from dataclasses import dataclass
from enum import StrEnum

import apsw

from afterword.records import Kind, Scope, Trust
from afterword.store.history.doc_id import SESSION_SHIFT, USER_BIT
from afterword.store.search_index import Bindings
from afterword.store.visibility import IS_BELIEVED, IS_RETIRED_MEMORY, Visibility
from afterword.text.tokenize import terms

TOP = ""
"""In place of a parent, the top of the tree."""

_MOST_TYPED = 200
_LEAD_CHARACTERS = 3
_MATCHES = "doc IN (SELECT rowid FROM memory_terms(:{}))"
_SPELLS_TAIL = """(SELECT instr(lower((body ->> 'title') || (body ->> 'text')), :tail)
                   FROM bodies WHERE n = doc)"""
_IS_AT_TOP = f"""(parent IS NULL OR parent NOT GLOB 'topic:*' AND NOT EXISTS (
                  SELECT 1 FROM memories AS above WHERE id = memories.parent AND {IS_BELIEVED}))"""
_HAS_CHILDREN = "id IN (SELECT parent FROM memories WHERE parent NOT NULL)"


class Special(StrEnum):
    STANDING = "standing"
    """Pinned memories and confirmed rules."""
    MERGED = "merged"
    """Merges and capsules."""
    EXPIRING = "expiring"


_IS_SPECIAL = {
    Special.STANDING: "rowid IN (SELECT rowid FROM memories WHERE standing)",
    Special.MERGED: "rowid IN (SELECT rowid FROM memories WHERE merged)",
    Special.EXPIRING: "expires NOT NULL",
}
_IS_IN = {Scope.PERSONAL: "project IS NULL", Scope.PROJECT: "project NOT NULL"}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which memories to list. Each field that is given narrows it."""

    words: str = ""
    """As far as they are typed, so the last may be unfinished. Or the start of an id."""
    retired: bool = False
    kind: Kind | None = None
    trust: Trust | None = None
    scope: Scope | None = None
    only: Special | None = None
    parent: str | None = None


class Listings:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def memories(self, view: Visibility, selection: Selection) -> list[int]:
        """Their rows, newest first. In the tree, those with children come before the rest."""
        typed, bindings = _typed(selection.words)
        conditions = [
            IS_RETIRED_MEMORY if selection.retired else IS_BELIEVED,
            *typed,
            *["kind = :kind"] * bool(selection.kind),
            *["trust = :trust"] * bool(selection.trust),
            *([_IS_SPECIAL[selection.only]] if selection.only else []),
            *([_IS_IN[selection.scope]] if selection.scope else []),
        ]
        if selection.parent is not None:
            conditions.append("parent = :parent" if selection.parent else _IS_AT_TOP)
        chosen = {"kind": selection.kind, "trust": selection.trust, "parent": selection.parent}
        index = "memories_by_parent" if selection.parent else "memories_by_date"
        rows = self._rows(
            f"""SELECT rowid AS n FROM memories INDEXED BY {index}
                WHERE {" AND ".join(conditions)} ORDER BY updated DESC, doc DESC""",
            {**view.bindings, **bindings, **chosen},
        )
        if selection.parent is not None:
            parents = set(self._rows(f"SELECT rowid AS n FROM memories WHERE {_HAS_CHILDREN}", {}))
            rows.sort(key=parents.__contains__, reverse=True)
        return rows

    def id_at(self, row: int) -> str:
        return str(self._connection.execute("SELECT id FROM memories WHERE rowid = ?", (row,)).get)

    def count_children(self, view: Visibility, parents: list[str]) -> dict[str, int]:
        rows = self._connection.execute(
            # The plus keeps SQLite from walking the project's whole index.
            f"""SELECT parent, count(*) FROM memories WHERE +({IS_BELIEVED})
                AND parent IN (SELECT value FROM json_each(:parents)) GROUP BY parent""",
            {**view.bindings, "parents": json.dumps(parents)},
        )
        return dict(rows)

    def said_in(self, project: str | None, session: str) -> list[int]:
        """The documents of its live messages, in the order in which they were said."""
        return [doc for (doc,) in self._of_session("ORDER BY time, doc", project, session)]

    def opening_of(self, project: str | None, session: str) -> int | None:
        """The document of the first thing that the person said in it."""
        doc: int | None = self._of_session(f"AND doc & {USER_BIT} LIMIT 1", project, session).get
        return doc

    def _rows(self, query: str, bindings: Bindings) -> list[int]:
        # One row of JSON crosses into Python far quicker than a row for each memory.
        gathered = f"SELECT json_group_array(n) FROM ({query})"
        return list(json.loads(self._connection.execute(gathered, bindings).get))

    def _of_session(self, rest: str, project: str | None, session: str) -> apsw.Cursor:
        return self._connection.execute(
            f"""SELECT doc FROM sessions CROSS JOIN messages
                ON doc >= n << {SESSION_SHIFT} AND doc < n + 1 << {SESSION_SHIFT}
                WHERE sessions.project = ? AND name = ? AND state = 'live' {rest}""",
            (project, session),
        )


def _typed(words: str) -> tuple[list[str], dict[str, str]]:
    """The conditions for what is typed, and their bindings."""
    *finished, tail = ["", *words[:_MOST_TYPED].split()]
    before, own = terms(" ".join(finished)), terms(tail)
    bindings = {"before": _all_of(before), "own": _all_of(own), "tail": tail.lower()}
    conditions = [_MATCHES.format("before")] * bool(before)
    if not tail:
        return conditions, bindings
    ways = [_MATCHES.format("own")] * bool(own)
    # The index has stems, and "stagin" is not the start of "stage". So the text itself is read,
    # of those memories that the other words leave, or else the first letters.
    if before:
        ways.append(_SPELLS_TAIL if own else "true")
    elif lead := (own or re.findall(r"[^\W_]+", tail.lower()) or [""])[0][:_LEAD_CHARACTERS]:
        bindings["lead"] = f'"{lead}"*'
        ways.append(_MATCHES.format("lead") + f" AND {_SPELLS_TAIL}" * (lead != bindings["tail"]))
    if re.fullmatch("[0-9a-f]{4,32}", bindings["tail"]):
        ways.append("rowid IN (SELECT rowid FROM memories WHERE id >= :tail AND id < :tail || '~')")
    return [*conditions, f"({' OR '.join(ways) or 'false'})"], bindings


def _all_of(some_terms: list[str]) -> str:
    # A term holds no quotation mark, so in quotes it is never syntax.
    return " AND ".join(f'"{term}"' for term in dict.fromkeys(some_terms))
