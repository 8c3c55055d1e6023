"""Concurrent edits of a memory on different devices: which one wins, and which ones conflict."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import apsw

from afterword.records import Memory, State
from afterword.store.memory_codec import comparable_fields, from_body
from afterword.store.projects.table import leader_of
from afterword.store.revision_log import ADD_TRIGGERS, ERASING, RevisionLog

PRECEDENCE = f"action IN {ERASING} DESC, clock DESC, action = '{ADD_TRIGGERS}' DESC, log.id DESC"
"""An ORDER BY clause that puts the current revision first, identically on every device.

A model's triggers have their parent's clock, so they follow it and precede any concurrent edit.
"""


class TriggerFork(NamedTuple):
    """The triggers of conflicting heads, current one first, and of their common ancestor."""

    base: Sequence[str]
    heads: Sequence[Sequence[str]]


class _Version(NamedTuple):
    id: str
    action: str
    body: str
    home: str | None


class Forks:
    """Read access to the `forks` table. `memory_writer` keeps it current."""

    def __init__(self, connection: apsw.Connection, log: RevisionLog) -> None:
        self._connection = connection
        self._log = log

    def memory_ids(self) -> set[str]:
        """Return the ids of the memories with conflicting changes from different devices."""
        return {memory_id for (memory_id,) in self._connection.execute("SELECT id FROM forks")}

    def other_heads(self, memory_id: str) -> list[Memory]:
        """Return the memory's conflicting heads: those that differ from the current revision."""
        return [
            from_body(x.id, x.body, x.home and leader_of(self._connection, x.home))
            for x in self._conflicting(memory_id, self._versions(memory_id))
        ]

    def in_triggers_only(self, memory_id: str) -> TriggerFork | None:
        """Return the memory's conflict, if its heads differ in nothing but their triggers."""
        versions = self._versions(memory_id)
        heads = [versions[0], *self._conflicting(memory_id, versions)]
        fields = [comparable_fields(each.body) for each in heads]
        triggers = [each.pop("triggers") for each in fields]
        if len(heads) == 1 or any(each != fields[0] for each in fields):
            return None
        common = set.intersection(*(self._ancestors(memory_id, each.id) for each in heads))
        base = next((json.loads(x.body) for x in versions if x.id in common), None)
        return TriggerFork(base["triggers"] if base else (), triggers)

    def _versions(self, memory_id: str) -> list[_Version]:
        rows = self._connection.execute(
            f"""SELECT id, action, body, body ->> 'home' FROM log JOIN bodies USING (n)
                WHERE subject = ? ORDER BY {PRECEDENCE}""",
            (memory_id,),
        )
        return [_Version(*row) for row in rows]

    def _conflicting(self, memory_id: str, versions: Sequence[_Version]) -> list[_Version]:
        current, *others = versions
        if (fields := comparable_fields(current.body))["state"] == State.PURGED:
            return []
        heads = self._log.heads(memory_id)

        def is_obsolete(head: _Version) -> bool:
            """Whether it only adds a model's triggers to what the current revision builds on."""
            return head.action == ADD_TRIGGERS and (
                self._ancestors(memory_id, head.id) <= self._ancestors(memory_id, current.id)
            )

        return [
            x
            for x in others
            if x.id in heads and comparable_fields(x.body) != fields and not is_obsolete(x)
        ]

    def _ancestors(self, memory_id: str, revision: str) -> set[str]:
        parents = {each.id: each.parents for each in self._log.revisions(memory_id)}
        found, stack = set[str](), [*parents[revision]]
        while stack:
            if (each := stack.pop()) not in found:
                found.add(each)
                stack += parents.get(each, ())
        return found
