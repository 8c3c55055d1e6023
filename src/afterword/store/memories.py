"""The ways to look memories up. `heads` writes them."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

import apsw

from afterword.records import (
    HOLD_TIME,
    Excerpt,
    Kind,
    Memory,
    Message,
    Record,
    State,
    Trust,
    now,
)
from afterword.store.cache import Memo
from afterword.store.codec import from_body, substance
from afterword.store.ids import Identity
from afterword.store.projects.table import leader_of
from afterword.store.revision_log import ERASING, Log
from afterword.store.search_index import Bindings, Index
from afterword.store.visibility import (
    IN_SCOPE,
    IS_BELIEVED,
    IS_CURRENT,
    IS_IN_FORCE,
    IS_LIVE,
    IS_RECALLABLE,
    IS_RETIRED,
    IS_RETIRED_MEMORY,
    Visibility,
)
from afterword.text.display import opens_with
from afterword.text.similarity import canonical
from afterword.text.tokenize import salience

_MAY_WAIT = """memories.rowid IN (
    SELECT rowid FROM memories WHERE trust != 'confirmed'
    AND trust IN ('pending', iif(:strict, 'agent', '')) AND state IN ('live', 'held'))"""
# The plus keeps SQLite from walking the project's whole index.
_IS_PROPOSAL = f"""{_MAY_WAIT} AND +({IN_SCOPE} AND (
    trust = 'pending' AND state = 'live' AND score IS NULL OR trust = 'agent' AND {IS_CURRENT}))"""
# Counted for each new one, so the other projects' queues must not be read.
_IS_CANDIDATE = f"""memories.rowid IN (
    SELECT rowid FROM memories WHERE project = :project AND state = 'live' AND trust = 'pending'
    UNION ALL
    SELECT rowid FROM memories WHERE project IS NULL AND state = 'live' AND trust = 'pending')
    AND +({IN_SCOPE} AND score IS NOT NULL AND {IS_CURRENT})"""
_IS_SETTLED = f"""project IS :project AND {IS_CURRENT} AND trust = 'confirmed'
                  AND updated <= :before"""
_IS_FROM_EXCERPT = """(SELECT action = 'approve' FROM log AS first
    WHERE first.subject = memories.id ORDER BY first.n LIMIT 1)"""
# Undoing a merge or an approval says nothing against the words that it was made of.
_IS_UNMADE = f"""state = 'forgotten'
    AND (SELECT undoes NOT NULL FROM log AS latest WHERE latest.n = head)
    AND (json_array_length(body, '$.merges') OR {_IS_FROM_EXCERPT})"""

VERDICT_SCORE = 0
"""Marks the candidate that stands for a rejected excerpt."""
IS_VERDICT = f"body ->> 'score' IS {VERDICT_SCORE}"

PRECEDENCE = f"action IN {ERASING} DESC, clock DESC, log.id DESC"
"""Puts the revision in force first, on every device alike."""

_RAREST_TERMS = 12
_MOST_POSTINGS = 1000
_MOST_SHARING = 100

SHOWN_CANDIDATES = 20
"""The queue holds every proposal, but only this many of the best candidates."""


def searchable_text(record: Record) -> str:
    """All that a record can be found by."""
    if isinstance(record, Message | Excerpt):
        return record.text
    title = "" if opens_with(record.text, record.title) else record.title
    labels = (*record.tags, *record.triggers) if isinstance(record, Memory) else ()
    return "\n".join(filter(None, [title, record.text, *labels]))


class Memories:
    def __init__(
        self, connection: apsw.Connection, log: Log, identity: Identity, memo: Memo
    ) -> None:
        self._memo = memo
        self._connection = connection
        self._log = log
        self._identity = identity
        self.index = Index(connection, "memory", "memories")

    def get(self, memory_id: str) -> Memory | None:
        return next(iter(self._select("memories.id = :id", {"id": memory_id})), None)

    def by_docs(self, docs: Iterable[int]) -> dict[int, Memory]:
        wanted = {"docs": json.dumps(list(docs))}
        return dict(self._rows("doc IN (SELECT value FROM json_each(:docs))", wanted))

    def before(self, memory: Memory, n: int) -> Memory | None:
        """The memory as it was before log row `n`, or None if that row created it."""
        return next((old for row, old in self._revisions(memory) if row < n), None)

    def texts_of(self, memory: Memory) -> set[str]:
        """Every text that the memory has had."""
        return {old.text for _, old in self._revisions(memory)}

    def live(self, view: Visibility) -> list[Memory]:
        """Unreviewed notes are listed even under `strict`, which only hides them from agents."""
        return self._select(IS_BELIEVED, view.bindings)

    def recallable(self, view: Visibility) -> list[Memory]:
        return self._select(IS_RECALLABLE, view.bindings)

    def retired(self, view: Visibility) -> list[Memory]:
        return self._select(IS_RETIRED_MEMORY, view.bindings)

    def sizes(self, view: Visibility) -> Mapping[int, int]:
        """The size in terms of each recallable memory, by document."""

        def read() -> dict[int, int]:
            docs, sizes = self._connection.execute(
                f"""SELECT json_group_array(doc), json_group_array(size) FROM memories
                    WHERE {IS_RECALLABLE}""",
                view.bindings,
            ).get
            return dict(zip(json.loads(docs), json.loads(sizes), strict=True))

        key = ("sizes", replace(view, session=None, visible_since=0.0, worktree=None))
        return self._memo.get(key, self.version(), read)

    def written_between(self, start: datetime, end: datetime) -> list[int]:
        query = "SELECT doc FROM memories WHERE updated >= ? AND updated < ? AND doc NOT NULL"
        return [x for (x,) in self._connection.execute(query, (start.timestamp(), end.timestamp()))]

    def nearest(self, view: Visibility, like: Iterable[str], most: int) -> list[Memory]:
        """Those in scope, of any state and trust, that share the most words with `like`."""
        rows = self._connection.execute(
            f"""SELECT doc FROM json_each(:docs) CROSS JOIN memories ON doc = value
                WHERE {IN_SCOPE} LIMIT :most""",
            {**view.bindings, "docs": self._sharing_words(like), "most": most},
        )
        return list(self.by_docs(doc for (doc,) in rows).values())

    def former_texts(self, view: Visibility, like: Iterable[str]) -> dict[str, bool]:
        """The nearest texts, by terms, that no longer hold: retired, or since reworded.

        With each, whether it is a verdict on an excerpt.
        """
        rows = self._connection.execute(
            f"""SELECT body ->> 'text', {IS_VERDICT}
                FROM json_each(:docs) CROSS JOIN log ON log.n = value
                CROSS JOIN memories ON memories.id = subject CROSS JOIN bodies ON bodies.n = log.n
                WHERE {IN_SCOPE} AND (trust != 'pending' OR state IN ('rejected', 'applied'))
                AND (doc IS NOT log.n OR {IS_RETIRED}) AND NOT ({_IS_UNMADE}) LIMIT 10""",
            {**view.bindings, "docs": self._sharing_words(like)},
        )
        return {text: bool(is_verdict) for text, is_verdict in rows}

    def is_from_excerpt(self, memory: Memory) -> bool:
        query = f"SELECT {_IS_FROM_EXCERPT} FROM memories WHERE id = ?"
        return bool(self._connection.execute(query, (memory.id,)).get)

    def standing(self, view: Visibility) -> list[Memory]:
        """Pinned memories and confirmed rules."""
        standing = "memories.id IN (SELECT id FROM memories WHERE standing)"
        # The plus keeps SQLite from walking the project's whole index.
        return self._select(f"{standing} AND +({IS_RECALLABLE})", view.bindings)

    def standing_anywhere(self) -> list[Memory]:
        """The pinned memories and confirmed rules of every project and task."""
        standing = "memories.id IN (SELECT id FROM memories WHERE standing)"
        condition = f"{standing} AND +({IS_CURRENT} AND trust != 'pending')"
        return self._select(condition, Visibility(None).bindings)

    def settled(self, project: str | None, before: datetime, most: int) -> list[Memory]:
        """A random sample of one scope's live, confirmed memories whose text is that old."""
        sample = f"SELECT id FROM memories WHERE {_IS_SETTLED} ORDER BY random() LIMIT :most"
        wanted = {**Visibility(project).bindings, "before": before.timestamp(), "most": most}
        return self._select(f"memories.id IN ({sample})", wanted)

    def settled_duplicates(self, project: str | None, before: datetime) -> list[list[str]]:
        """Of all such memories, the ids of each set with one text, task and kind."""
        rows = self._connection.execute(
            f"""SELECT json_group_array(id) FROM memories WHERE {_IS_SETTLED}
                GROUP BY fingerprint, task, kind HAVING count(*) > 1""",
            {**Visibility(project).bindings, "before": before.timestamp()},
        )
        return [json.loads(ids) for (ids,) in rows]

    def merges_in(self, project: str | None, trust: Trust | None = None) -> list[Memory]:
        """One scope's merges and capsules, in any state."""
        return self._select(
            """memories.id IN (SELECT id FROM memories WHERE merged) AND +project IS :project
               AND (:trust IS NULL OR +trust = :trust)""",
            {"project": project, "trust": trust},
        )

    def awaiting_review(
        self, view: Visibility, candidates: int | None = SHOWN_CANDIDATES
    ) -> list[Memory]:
        """Proposals, oldest first, and then candidates, best first."""
        best = sorted(self.candidates(view), key=lambda x: (x.score, x.updated), reverse=True)
        return self._select(_IS_PROPOSAL, view.bindings) + best[:candidates]

    def candidates(self, view: Visibility) -> list[Memory]:
        """All that are waiting."""
        return self._select(_IS_CANDIDATE, view.bindings)

    def weakest_candidate(self, view: Visibility, once_there_are: int) -> Memory | None:
        if self._count(_IS_CANDIDATE, view) < once_there_are:
            return None
        weakest = f"SELECT id FROM memories WHERE {_IS_CANDIDATE} ORDER BY score"
        return self.get(self._connection.execute(f"{weakest}, created LIMIT 1", view.bindings).get)

    def latest(self, view: Visibility, kind: Kind, limit: int) -> list[Memory]:
        """The project's newest recallable memories of a kind."""
        newest = f"""SELECT id FROM memories WHERE kind = :kind AND project = :project
                     AND {IS_RECALLABLE} ORDER BY updated DESC LIMIT :limit"""
        wanted = {**view.bindings, "kind": kind, "limit": limit}
        found = self._select(f"memories.id IN ({newest})", wanted)
        return sorted(found, key=lambda each: each.updated, reverse=True)

    def of_project(self, project: str) -> list[Memory]:
        """All that belong to the project or came out of it, in any state but purged."""
        return self._select(
            "(project = :id OR project IS NULL AND body ->> 'derived_from' = :id"
            " OR project IS NULL AND body ->> 'derived_from' IN ("
            "SELECT id FROM projects WHERE merged_into = :id)) AND state != 'purged'",
            {"id": project},
        )

    def candidates_from(self, messages: Iterable[str]) -> list[Memory]:
        """The candidates, waiting or turned down, that quote any of these messages."""
        return self._select(
            """trust = 'pending' AND body ->> 'score' IS NOT NULL AND EXISTS (
                   SELECT 1 FROM json_each(body, '$.evidence')
                   WHERE value IN (SELECT value FROM json_each(:ids)))""",
            {"ids": json.dumps(list(messages))},
        )

    def anchored(self, view: Visibility) -> list[Memory]:
        """The live memories that have anchors."""
        has_some = "json_array_length(body, '$.anchors')"
        return self._select(f"{IS_BELIEVED} AND {has_some}", view.bindings)

    def anchored_to(
        self, view: Visibility, paths: Iterable[str], kinds: Iterable[Kind]
    ) -> list[Memory]:
        """The recallable memories of these kinds that are anchored to any of the files."""
        return self._select(
            f"""{IS_RECALLABLE} AND kind IN (SELECT value FROM json_each(:kinds)) AND EXISTS (
                    SELECT 1 FROM json_each(body, '$.anchors')
                    WHERE value ->> 'path' IN (SELECT value FROM json_each(:paths)))""",
            {**view.bindings, "kinds": json.dumps([*kinds]), "paths": json.dumps([*paths])},
        )

    def claims(self, view: Visibility) -> dict[int, tuple[str, list[str]]]:
        """The text and terms of each live memory, by document, but for reports on work in hand."""
        rows = self._connection.execute(
            f"""SELECT doc, body ->> 'text', terms FROM memories CROSS JOIN bodies ON n = head
                CROSS JOIN memory_terms ON memory_terms.rowid = doc
                WHERE {IS_BELIEVED} AND {IS_IN_FORCE} AND kind NOT IN ('progress', 'next')""",
            view.bindings,
        )
        return {doc: (text, terms.split()) for doc, text, terms in rows}

    def held(self) -> list[Memory]:
        return [each for each in self._select("state = 'held'", {}) if each.state is State.HELD]

    def children(self, parent: str) -> list[Memory]:
        return [each for each in self._select("parent = :id", {"id": parent}) if each.is_active]

    def with_text(self, text: str) -> list[Memory]:
        """Every memory whose text is exactly `text`, in any scope and state."""
        return self._select("fingerprint = :mark", {"mark": self.fingerprint(text)})

    def with_refs(self, view: Visibility, refs: Collection[str]) -> list[Memory]:
        """Those in any state that have one of these as their outside id."""
        condition = f"{IN_SCOPE} AND body ->> 'ref' IN (SELECT value FROM json_each(:refs))"
        return (
            self._select(condition, {**view.bindings, "refs": json.dumps([*refs])}) if refs else []
        )

    def holding(self, text: str, view: Visibility) -> list[Memory]:
        """Those in any state that have `text` within one of their revisions."""
        return self._select(
            f"""{IN_SCOPE} AND memories.id IN (
                    SELECT subject FROM bodies CROSS JOIN log USING (n)
                    WHERE instr(body ->> 'text', :text))""",
            {**view.bindings, "text": text},
        )

    def copies_of(self, memory_id: str) -> list[Memory]:
        """The proposals about a memory and the holds that went into it: they repeat its text."""
        return self._select(
            """json_extract(body, '$.proposal.target') = :id
               OR state = 'applied' AND json_extract(body, '$.superseded_by') = :id""",
            {"id": memory_id},
        )

    def exportable(self, view: Visibility | None) -> Iterator[Memory]:
        """All that still have a text of their own, in `view` or else in the whole library."""
        condition = f"{IN_SCOPE if view else 'true'} AND state NOT IN ('purged', 'applied')"
        return (memory for _, memory in self._rows(condition, view.bindings if view else {}))

    def contested(self) -> set[str]:
        """The ids of the memories that a waiting proposal would change or replace."""
        rows = self._connection.execute("SELECT contests FROM memories WHERE contests IS NOT NULL")
        return {memory_id for (ids,) in rows for memory_id in ids.split()}

    def count_recallable(self, view: Visibility) -> int:
        return len(self.sizes(view))

    def count_awaiting_review(self, view: Visibility) -> int:
        candidates = min(self._count(_IS_CANDIDATE, view), SHOWN_CANDIDATES)
        return self._count(_IS_PROPOSAL, view) + candidates

    def count_in_all_projects(self, view: Visibility) -> int:
        return self._count(f"{IS_CURRENT} AND trust IN ('confirmed', 'agent')", view)

    def count_elsewhere(self, view: Visibility) -> int:
        return self._count(f"project IS NOT :project AND project IS NOT NULL AND {IS_LIVE}", view)

    def was_purged(self, text: str, project: str | None) -> bool:
        query = "SELECT 1 FROM tombstones WHERE fingerprint = ? AND project IN (?, '')"
        return any(
            self._connection.execute(query, (mark, project or "")).get
            for mark in self._identity.digests("text", canonical(text))
        )

    def tombstones_of(self, text: str) -> list[str]:
        """The hashes by which a purged text is recognized, exactly and in another wording."""
        from afterword.text.normalized_text import keys_of

        return [self.fingerprint(text), *(self._identity.digest(*key) for key in keys_of(text))]

    def forked(self) -> set[str]:
        """The ids of the memories that devices have changed in different ways."""
        return {memory_id for (memory_id,) in self._connection.execute("SELECT id FROM forks")}

    def other_heads(self, memory_id: str) -> list[Memory]:
        """The revisions that nothing builds on and that differ from the one in force."""
        heads = self._log.heads(memory_id)
        (_, in_force, _), *others = self._connection.execute(
            f"""SELECT id, body, body ->> 'home' FROM log JOIN bodies USING (n)
                WHERE subject = ? ORDER BY {PRECEDENCE}""",
            (memory_id,),
        )
        if (said := substance(in_force))["state"] == State.PURGED:
            return []
        return [
            from_body(revision, body, home and leader_of(self._connection, home))
            for revision, body, home in others
            if revision in heads and substance(body) != said
        ]

    def with_parents(self, view: Visibility) -> list[Memory]:
        return [
            x for x in self._select(f"parent NOT NULL AND {IN_SCOPE}", view.bindings) if x.is_active
        ]

    def _sharing_words(self, like: Iterable[str]) -> str:
        """As JSON, the documents of any project that hold the most of its rarer words."""
        telling = tuple(term for term in like if salience(term) > 0.5)
        return self._memo.get(
            "sharing", (telling, self._log.version()), lambda: self._share(telling)
        )

    def _share(self, telling: Iterable[str]) -> str:
        frequencies = self.index.frequencies(telling)
        shared: Counter[int] = Counter()
        for term in sorted(frequencies, key=frequencies.__getitem__)[:_RAREST_TERMS]:
            if shared.total() < _MOST_POSTINGS:
                shared.update(self.index.holders(term))
        return json.dumps([doc for doc, _ in shared.most_common()[:_MOST_SHARING]])

    def version(self) -> tuple[object, ...]:
        """Differs once a memory has changed, by a write or because its time has come."""
        latest, moment = self._log.version(), now().timestamp()
        query = """SELECT expires FROM memories WHERE expires NOT NULL
                   UNION SELECT created + ? FROM memories WHERE state = 'held'"""

        def read() -> list[float]:
            return [x for (x,) in self._connection.execute(query, (HOLD_TIME.total_seconds(),))]

        return latest, sum(time <= moment for time in self._memo.get("times", latest, read))

    def fingerprint(self, text: str) -> str:
        return self._identity.digest("text", canonical(text))

    def _revisions(self, memory: Memory) -> list[tuple[int, Memory]]:
        rows = self._connection.execute(
            f"""SELECT n, id, body, body ->> 'home' FROM log JOIN bodies USING (n)
                WHERE subject = ? ORDER BY {PRECEDENCE}""",
            (memory.id,),
        )

        def project_of(home: str | None) -> str | None:
            """Each keeps its own scope, which a later revision may have changed."""
            return home and (memory.project or leader_of(self._connection, home))

        return [(n, from_body(id, body, project_of(home))) for n, id, body, home in rows]

    def _count(self, condition: str, view: Visibility) -> int:
        query = f"SELECT count(*) FROM memories WHERE {condition}"
        return int(self._connection.execute(query, view.bindings).get)

    def _select(self, condition: str, bindings: Bindings) -> list[Memory]:
        return [memory for _, memory in self._rows(condition, bindings)]

    def _rows(self, condition: str, bindings: Bindings) -> Iterator[tuple[int, Memory]]:
        rows = self._connection.execute(
            f"""SELECT doc, log.id, body, project FROM memories
                CROSS JOIN log ON log.n = head CROSS JOIN bodies ON bodies.n = head
                WHERE {condition} ORDER BY created, head""",
            bindings,
        )
        for doc, revision, body, project in rows:
            yield doc, from_body(revision, body, project)
