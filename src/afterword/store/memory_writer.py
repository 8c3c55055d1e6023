"""Writes memories: appends each revision to the log, then updates the head and the indexes."""

import json
from collections.abc import Mapping
from dataclasses import replace

import apsw

from afterword.records import SYSTEM_HOST, Kind, Memory, State, Trust
from afterword.store.concurrent_edits import PRECEDENCE, Forks
from afterword.store.graph import Graph
from afterword.store.memory_codec import from_body, to_body
from afterword.store.memory_queries import Memories, searchable_text
from afterword.store.projects.table import leader_of
from afterword.store.purge.tombstones import Tombstones
from afterword.store.revision_log import (
    ADD_TRIGGERS,
    ERASING,
    MERGE_TRIGGERS,
    MOVE,
    PURGE,
    RESOLVE,
    ChangeStamp,
    RevisionLog,
)
from afterword.store.search_index import terms_with_concepts


class MemoryWriter:
    """Appends and replays memory revisions, and keeps the derived tables in step."""

    def __init__(
        self,
        connection: apsw.Connection,
        log: RevisionLog,
        graph: Graph,
        memories: Memories,
        tombstones: Tombstones,
    ) -> None:
        self._connection = connection
        self._log = log
        self._graph = graph
        self._memories = memories
        self._forks = Forks(connection, log)
        self._tombstones = tombstones

    def put(
        self, memory: Memory, action: str, stamp: ChangeStamp, **extra_fields: object
    ) -> Memory:
        """Append a revision and make it the head. The caller must check the write rules."""
        return self._put(memory, action, stamp, None, extra_fields)

    def move(self, memory: Memory, home: str, stamp: ChangeStamp) -> None:
        """Move a memory to another project, where it also stays after an unlink."""
        self._put(replace(memory, project=leader_of(self._connection, home)), MOVE, stamp, home, {})

    def _put(
        self,
        memory: Memory,
        action: str,
        stamp: ChangeStamp,
        home: str | None,
        extra_fields: Mapping[str, object],
    ) -> Memory:
        former_home, is_forked = self._connection.execute(
            """SELECT coalesce((SELECT home FROM memories WHERE id = ?1 AND project = ?2), ?2),
                      ?1 IN (SELECT id FROM forks)""",
            (memory.id, memory.project),
        ).get
        home, parents = home or former_home, None
        if is_forked and action not in (RESOLVE, MERGE_TRIGGERS, *ERASING):
            conflicting = {each.revision for each in self._forks.other_heads(memory.id)}
            parents = [x for x in self._log.heads(memory.id) if x not in conflicting]
        if action == ADD_TRIGGERS:
            # See PRECEDENCE.
            query = """SELECT clock FROM memories JOIN log ON n = head
                       WHERE memories.id = ? AND action != ?"""
            stamp = replace(stamp, clock=self._connection.execute(query, (memory.id, action)).get)
        body = {**to_body(memory), "home": home, **extra_fields}
        n = self._log.append(memory.id, action, body, stamp, parents)
        self._set_head(memory, n, home)
        if is_forked:
            self._update_fork(memory.id)
        revision = self._connection.execute("SELECT id FROM log WHERE n = ?", (n,)).get
        return replace(memory, revision=revision)

    def replay(self, n: int) -> None:
        """Make revision log row `n` the head, unless a stored revision takes precedence."""
        self._replay(n, self._connection.execute("SELECT subject FROM log WHERE n = ?", (n,)).get)

    def rebuild(self, memory_id: str) -> None:
        """Recompute a memory's head and index entries, after a revision was redacted."""
        execute = self._connection.execute
        condition = "n IN (SELECT n FROM log WHERE subject = ?)"
        rows = sorted(execute(f"DELETE FROM bodies WHERE {condition} RETURNING *", (memory_id,)))
        docs = [n for n, *_ in rows]
        self._memories.index.remove(docs)
        self._graph.remove_mentions("memory", docs)
        execute("DELETE FROM memories WHERE id = ?", (memory_id,))
        # Replayed one at a time in their original order, since each text has its own document.
        for row in rows:
            execute("INSERT INTO bodies (n, salt, body) VALUES (?, ?, ?)", row)
            self._replay(row[0], memory_id)
        self._update_fork(memory_id)

    def as_written(self, body: str, home: str | None, state: str) -> Memory:
        """Deserialize a revision in its stored state, even if its hold has since expired."""
        memory = from_body("", body, home and leader_of(self._connection, home))
        return memory if memory.state == state else replace(memory, state=State(state))

    def receive(self, n: int, memory: Memory, home: str | None) -> None:
        """Apply another device's revision. A purge erases the others, whichever arrived first."""
        actions = self._connection.execute(
            "SELECT action FROM log WHERE subject = ?", (memory.id,)
        ).fetchall()
        if any(action in ERASING for (action,) in actions):
            query = "SELECT body -> 'barred' FROM bodies WHERE n = ?"
            self._tombstones.add(json.loads(self._connection.execute(query, (n,)).get or "[]"))
            self._erase(memory.id, add_tombstones=(PURGE,) in actions)
        if len(actions) == 1:
            self._set_head(memory, n, home)
        else:
            self._replay(n, memory.id)
            self._update_fork(memory.id)

    def purge(self, memory: Memory, stamp: ChangeStamp, action: str = PURGE) -> Memory:
        """Erase every revision's text and leave a tombstone, in each scope that it has had."""
        # Pruning old history is not a verdict on the candidates that came from it.
        is_verdict = action == PURGE or memory.state is State.REJECTED
        tombstones = self._erase(memory.id, add_tombstones=is_verdict)
        tombstone = Memory(
            id=memory.id,
            title="",
            text="",
            state=State.PURGED,
            trust=memory.trust,
            project=memory.project,
            provenance=replace(memory.provenance, session=None, branch=None, folder=None),
            created=memory.created,
            updated=memory.updated,
        )
        return self.put(tombstone, action, stamp, barred=tombstones)

    def _erase(self, memory_id: str, *, add_tombstones: bool) -> list[tuple[str, str]]:
        """Erase a memory's bodies and index entries, and return the tombstones that were added."""
        rows = self._connection.execute(
            """SELECT n, body ->> 'text', body ->> 'project'
               FROM log JOIN bodies USING (n) WHERE subject = ?""",
            (memory_id,),
        )
        versions: list[tuple[int, str, str | None]] = list(rows)
        current = self._memories.get(memory_id)
        scoped_texts = {
            (text, scope)
            for _, text, earlier_project in versions
            for scope in (earlier_project, current.project if current else earlier_project)
            if text and add_tombstones
        }
        tombstones = {
            (fingerprint, scope or "")
            for text, scope in scoped_texts
            for fingerprint in self._tombstones.fingerprints_of(text)
        }
        self._tombstones.add(tombstones)
        docs = [n for n, *_ in versions]
        self._memories.index.remove(docs)
        self._graph.remove_mentions("memory", docs)
        self._log.erase_bodies(memory_id)
        return sorted(tombstones)

    def _replay(self, n: int, memory_id: str) -> None:
        first, body, home, state = self._connection.execute(
            f"""SELECT n, body, body ->> 'home', body ->> 'state' FROM log JOIN bodies USING (n)
                WHERE subject = ? ORDER BY {PRECEDENCE} LIMIT 1""",
            (memory_id,),
        ).get
        if first == n:
            self._set_head(self.as_written(body, home, state), n, home)

    def _update_fork(self, memory_id: str) -> None:
        self._connection.execute("DELETE FROM forks WHERE id = ?", (memory_id,))
        if self._forks.other_heads(memory_id):
            self._connection.execute("INSERT INTO forks VALUES (?)", (memory_id,))

    def _set_head(self, memory: Memory, head: int, home: str | None) -> None:
        is_pending = memory.trust is Trust.PENDING and memory.state is State.LIVE
        targets = (memory.proposal.target,) if memory.proposal else ()
        # A housekeeping proposal to merge duplicates does not contest either memory.
        is_contesting = is_pending and memory.provenance.host != SYSTEM_HOST
        doc, size = self._reindex(memory, head)
        is_confirmed = memory.trust is Trust.CONFIRMED
        is_rule = memory.kind is Kind.RULE and is_confirmed
        contested = " ".join((*targets, *memory.replaces)) or None
        row = {
            "id": memory.id,
            "head": head,
            "doc": doc,
            "project": memory.project,
            "task": memory.task,
            "state": memory.state,
            "trust": memory.trust,
            "standing": memory.pinned or is_rule,
            "parent": memory.parent,
            "contests": contested if is_contesting else None,
            "fingerprint": self._memories.fingerprint(memory.text),
            "created": memory.created.timestamp(),
            "expires": memory.expires.timestamp() if memory.expires else None,
            "kind": memory.kind,
            "score": memory.score if is_pending else None,
            "home": home,
            "updated": memory.updated.timestamp(),
            "size": size,
            "merged": bool(memory.merges),
            "overrides": json.dumps(memory.overrides) if memory.overrides else None,
            "corrects": memory.corrects.name if memory.corrects and is_confirmed else None,
            "quoted": next(iter(memory.evidence), "") if memory.quote else None,
        }
        columns, placeholders = ", ".join(row), ", ".join("?" * len(row))
        self._connection.execute(
            f"INSERT OR REPLACE INTO memories ({columns}) VALUES ({placeholders})", [*row.values()]
        )

    def _reindex(self, memory: Memory, head: int) -> tuple[int | None, int]:
        """Index the memory, and return its document and its length in terms.

        The document is a new one only if the searchable text has changed.
        """
        doc, size = self._connection.execute(
            "SELECT doc, size FROM memories WHERE id = ?", (memory.id,)
        ).get or (None, 0)
        text = searchable_text(memory)
        is_indexed = memory.state not in (State.PURGED, State.APPLIED) and not memory.proposal
        if doc is not None:
            if is_indexed and searchable_text(self._memories.by_docs([doc])[doc]) == text:
                return doc, size
            # The old terms stay, so that history that states the old text can be recognized.
            self._memories.index.remove_vectors(doc)
            self._graph.remove_mentions("memory", [doc])
        if not is_indexed:
            return None, 0
        index_terms, size = terms_with_concepts(text)
        self._memories.index.add(head, index_terms)
        self._graph.add_mentions("memory", head, f"{memory.title}\n{memory.text}", memory.tags)
        return head, size
