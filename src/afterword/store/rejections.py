"""Keyed hashes of the texts that the person has rejected, forgotten, edited out or purged.

All but the purged ones are derived from the revision log, so undo, restore and sync need no code
here.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import apsw

from afterword.records import SYSTEM_HOST, Author, State
from afterword.store.ids import IdentityHasher
from afterword.store.memory_queries import IS_VERDICT
from afterword.store.revision_log import MOVE, RESOLVE

if TYPE_CHECKING:
    from afterword.text.normalized_text import TextKey

_IMPORT = "import"
_RETIRING_ACTIONS = ("forget", "reject", RESOLVE, _IMPORT)
_REPLACING_ACTIONS = ("supersede", "approve", "place")
_HASHES = "(SELECT value FROM json_each(:marks))"


class _Revision(NamedTuple):
    id: str
    parents: str
    change: str
    is_effective: bool
    """Neither undone, nor itself an undo or a move to another project."""
    action: str
    author: str
    text: str
    state: str
    successor: str | None
    has_own_text: bool
    """False for a proposal that only repeats the text of the memories that it is about."""
    is_excerpt: bool
    follows_messages: bool
    """Whether it is a candidate forgotten only along with its messages, which can be restored."""


class Rejections:
    """The index of rejected texts, by the keys of their normalized form."""

    def __init__(self, connection: apsw.Connection, identity: IdentityHasher) -> None:
        self._connection = connection
        self._identity = identity

    def any_in(self, project: str | None) -> bool:
        """Whether any rejection or tombstone may apply to the project."""
        query = """SELECT EXISTS (SELECT 1 FROM tombstones) OR EXISTS (
            SELECT 1 FROM rejections CROSS JOIN memories ON id = memory
            WHERE project IS NULL OR project = ?)"""
        return bool(self._connection.execute(query, (project,)).get)

    def among(
        self, keys: Iterable["TextKey"], project: str | None, change: str = ""
    ) -> set["TextKey"]:
        """Return the keys rejected in the project or in all projects, other than by `change`."""
        by_hash = {digest: key for key in keys for digest in self._identity.digests(*key)}
        rows = self._connection.execute(
            f"""SELECT mark FROM rejections CROSS JOIN memories ON id = memory
                WHERE mark IN {_HASHES} AND (project IS NULL OR project = :project)
                AND change != :change
                UNION SELECT fingerprint FROM tombstones
                WHERE fingerprint IN {_HASHES} AND project IN (:project, '')""",
            {"marks": json.dumps([*by_hash]), "project": project, "change": change},
        )
        return {by_hash[digest] for (digest,) in rows}

    def occurs_in(self, text: str, project: str | None) -> bool:
        """Whether any span of `text` is a rejected text."""
        if not self.any_in(project):
            return False
        from afterword.text.normalized_text import (  # Most projects never get here.
            TextKey,
            normalized_spans,
        )

        return bool(
            self.among((TextKey("whole", each) for each in normalized_spans(text)), project)
        )

    def has_verdict(self, memory: str) -> bool:
        query = "SELECT 1 FROM rejections WHERE memory = ? LIMIT 1"
        return bool(self._connection.execute(query, (memory,)).get)

    def refresh(self) -> None:
        """Update the index from the revision log entries added since the last refresh."""
        execute = self._connection.execute
        last_indexed, last = execute(
            "SELECT (SELECT coalesce(max(n), 0) FROM rejections_read), (SELECT max(n) FROM log)"
        ).get
        if last_indexed == (last or 0):
            return
        changed = execute(
            """SELECT DISTINCT subject FROM log CROSS JOIN memories ON memories.id = subject
               WHERE n > ? AND (parents != '[]' OR state NOT IN ('live', 'held'))""",
            (last_indexed,),
        ).fetchall()
        for memory in (str(subject) for (subject,) in changed):
            execute("DELETE FROM rejections WHERE memory = ?", (memory,))
            self._connection.executemany(
                "INSERT OR IGNORE INTO rejections (mark, memory, change) VALUES (?, ?, ?)",
                [(self._identity.digest(*key), memory, by) for key, by in self._verdicts(memory)],
            )
        execute("DELETE FROM rejections_read; INSERT INTO rejections_read VALUES (?)", (last or 0,))

    def rebuild(self) -> None:
        self._connection.execute("DELETE FROM rejections; DELETE FROM rejections_read")
        self.refresh()

    def _verdicts(self, memory: str) -> Iterator[tuple["TextKey", str]]:
        """Yield each key rejected in a memory's revisions, with the change that rejected it."""
        revisions = self._revisions(memory)
        text, state = self._head(memory)
        decided = [x for x in revisions if x.is_effective and x.author == Author.PERSON]
        if not decided or state == State.PURGED:
            return
        from afterword.text import normalized_text  # Most writes contain no verdict.

        texts = {each.id: each.text for each in revisions}
        for each in decided:
            # An import follows its file, which may go back to an earlier text.
            parents = json.loads(each.parents) if each.action != _IMPORT else ()
            for old in {texts.get(parent, each.text) for parent in parents} - {each.text}:
                keys = normalized_text.removed_keys(old, each.text) & normalized_text.removed_keys(
                    old, text
                )
                yield from ((key, each.change) for key in keys)
        last = [each for each in revisions if each.is_effective][-1]
        if last is decided[-1] and last.state == state and last.has_own_text:
            yield from ((key, last.change) for key in self._keys_retired_by(last))

    def _keys_retired_by(self, last: _Revision) -> Collection["TextKey"]:
        from afterword.text import normalized_text

        if last.follows_messages:
            return ()
        if last.state in (State.FORGOTTEN, State.REJECTED) and last.action in _RETIRING_ACTIONS:
            # Rejecting a long excerpt does not reject each of its sentences.
            return [
                x
                for x in normalized_text.text_keys(last.text)
                if x.role == "whole" or not last.is_excerpt
            ]
        if last.successor and last.action in _REPLACING_ACTIONS:
            return normalized_text.removed_keys(last.text, self._head(last.successor)[0])
        return ()

    def _head(self, memory: str) -> tuple[str, str]:
        query = "SELECT body ->> 'text', state FROM memories JOIN bodies ON n = head WHERE id = ?"
        return self._connection.execute(query, (memory,)).fetchone() or ("", State.PURGED)

    def _revisions(self, memory: str) -> list[_Revision]:
        rows = self._connection.execute(
            f"""SELECT id, parents, change, action != '{MOVE}' AND undoes IS NULL AND NOT EXISTS (
                        SELECT 1 FROM log AS undo WHERE undo.undoes = log.change),
                    coalesce(body ->> '$.origin.action', action),
                    coalesce(body ->> '$.origin.author', author),
                    body ->> 'text', body ->> 'state', body ->> 'superseded_by',
                    coalesce(instr(body ->> '$.proposal.fields', '"text"'), NOT (
                        body ->> 'trust' = 'pending' AND json_array_length(body, '$.merges')
                        AND body ->> '$.provenance.host' = '{SYSTEM_HOST}')),
                    {IS_VERDICT},
                    action = 'forget' AND body ->> 'trust' = 'pending' AND EXISTS (
                        SELECT 1 FROM log AS other WHERE other.change = log.change
                        AND other.n < log.n AND other.subject != log.subject)
                FROM log JOIN bodies USING (n) WHERE subject = ? ORDER BY clock, id""",
            (memory,),
        )
        return [_Revision(*row) for row in rows]
