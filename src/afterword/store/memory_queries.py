"""Queries that read memories. `memory_writer` writes them."""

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
    PublishedMemory,
    Record,
    State,
    Trust,
    now,
)
from afterword.store.cache import QueryCache
from afterword.store.concurrent_edits import PRECEDENCE
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.ids import IdentityHasher
from afterword.store.memory_codec import from_body
from afterword.store.projects.table import leader_of
from afterword.store.revision_log import RevisionLog
from afterword.store.search_index import SearchIndex, SqlBindings
from afterword.store.visibility import (
    IN_SCOPE,
    IS_ACTIVE,
    IS_CURRENT,
    IS_LIVE,
    IS_RECALLABLE,
    IS_RETIRED,
    IS_RETIRED_MEMORY,
    Visibility,
)
from afterword.text.caches import put_bounded
from afterword.text.similarity import canonical
from afterword.text.titles import starts_with_title
from afterword.text.tokenize import salience

_MAY_NEED_REVIEW = """memories.rowid IN (
    SELECT rowid FROM memories WHERE trust != 'confirmed'
    AND trust IN ('pending', iif(:strict, 'agent', '')) AND state IN ('live', 'held'))"""
# The unary plus stops SQLite from scanning the project's whole index.
_IS_PROPOSAL = f"""{_MAY_NEED_REVIEW} AND +({IN_SCOPE} AND (
    trust = 'pending' AND state = 'live' AND score IS NULL OR trust = 'agent' AND {IS_CURRENT}))"""
# Candidates are counted whenever one is added, so this must not scan other projects' queues.
_IS_CANDIDATE = f"""memories.rowid IN (
    SELECT rowid FROM memories WHERE project = :project AND state = 'live' AND trust = 'pending'
    UNION ALL
    SELECT rowid FROM memories WHERE project IS NULL AND state = 'live' AND trust = 'pending')
    AND +({IN_SCOPE} AND score IS NOT NULL AND {IS_CURRENT})"""
_IS_CONFIRMED_BEFORE = f"""project IS :project AND {IS_CURRENT} AND trust = 'confirmed'
                  AND updated <= :before"""
_IS_OF_PROJECT = """state != 'purged' AND (project = :id OR project IS NULL AND (
    SELECT body ->> 'derived_from' FROM bodies WHERE n = head
) IN (WITH members(member) AS (
    SELECT :id UNION SELECT projects.id FROM projects JOIN members ON merged_into = member
) SELECT member FROM members))"""
_IS_FROM_EXCERPT = """(SELECT action = 'approve' FROM log AS first
    WHERE first.subject = memories.id ORDER BY first.n LIMIT 1)"""
# Undoing a merge or an approval is not a rejection of the text that it was made from.
_IS_UNDONE_CREATION = f"""state = 'forgotten'
    AND (SELECT undoes NOT NULL FROM log AS latest WHERE latest.n = head)
    AND (json_array_length(body, '$.merges') OR {_IS_FROM_EXCERPT})"""

VERDICT_SCORE = 0
"""The score of a placeholder candidate that records the rejection of an excerpt."""
IS_VERDICT = f"body ->> 'score' IS {VERDICT_SCORE}"

_CACHED_OVERLAPS = 64
_RAREST_TERMS = 12
_MAX_POSTINGS = 1000
_MAX_OVERLAPPING_DOCS = 100

SHOWN_CANDIDATES = 20
"""The review queue shows every proposal, but only this many of the best candidates."""


def searchable_text(record: Record) -> str:
    """Return the text that a record is indexed under."""
    if isinstance(record, Message | Excerpt):
        return record.text
    labels = (
        (*record.tags, *record.triggers) if isinstance(record, Memory | PublishedMemory) else ()
    )
    return joined_text(record.title, record.text, labels)


def joined_text(title: str, text: str, labels: Iterable[str]) -> str:
    """Join the searchable parts of a memory, without a title that only repeats its text."""
    return "\n".join(filter(None, ["" if starts_with_title(text, title) else title, text, *labels]))


class Memories:
    """Read access to the `memories` table and each memory's revisions."""

    def __init__(
        self,
        connection: apsw.Connection,
        log: RevisionLog,
        identity: IdentityHasher,
        cache: QueryCache,
    ) -> None:
        self._cache = cache
        self._connection = connection
        self._log = log
        self._identity = identity
        self.index = SearchIndex(connection, "memory", "memories")

    def get(self, memory_id: str) -> Memory | None:
        return next(iter(self._select("memories.id = :id", {"id": memory_id})), None)

    def by_docs(self, docs: Iterable[int]) -> dict[int, Memory]:
        parameters = {"docs": json.dumps(list(docs))}
        return dict(self._rows("doc IN (SELECT value FROM json_each(:docs))", parameters))

    def before(self, memory: Memory, n: int) -> Memory | None:
        """Return the memory as it was before revision log row `n`. None if that row created it."""
        return next((old for row, old in self._revisions(memory) if row < n), None)

    def texts_of(self, memory: Memory) -> set[str]:
        """Return every text that the memory has had."""
        return {old.text for _, old in self._revisions(memory)}

    def live(self, visibility: Visibility) -> list[Memory]:
        """Return the live memories in scope.

        Unreviewed notes are included even under `strict`, which only hides them from agents.
        """
        return self._select(IS_ACTIVE, visibility.bindings)

    def recallable(self, visibility: Visibility) -> list[Memory]:
        return self._select(IS_RECALLABLE, visibility.bindings)

    def retired(self, visibility: Visibility) -> list[Memory]:
        return self._select(IS_RETIRED_MEMORY, visibility.bindings)

    def sizes(self, visibility: Visibility) -> Mapping[int, int]:
        """Return the length in terms of each recallable memory, by document."""

        def read() -> dict[int, int]:
            docs, sizes = self._connection.execute(
                f"""SELECT json_group_array(doc), json_group_array(size) FROM memories
                    WHERE {IS_RECALLABLE}""",
                visibility.bindings,
            ).get
            return dict(zip(json.loads(docs), json.loads(sizes), strict=True))

        key = ("sizes", replace(visibility, session=None, visible_since=0.0, worktree=None))
        return self._cache.get(key, self.version(), read)

    def written_between(self, start: datetime, end: datetime) -> list[int]:
        query = "SELECT doc FROM memories WHERE updated >= ? AND updated < ? AND doc NOT NULL"
        return [x for (x,) in self._connection.execute(query, (start.timestamp(), end.timestamp()))]

    def most_overlapping(
        self, visibility: Visibility, query_terms: Iterable[str], limit: int
    ) -> list[Memory]:
        """Return the memories in scope, of any state and trust, with the most term overlap."""
        rows = self._connection.execute(
            f"""SELECT doc FROM json_each(:docs) CROSS JOIN memories ON doc = value
                WHERE {IN_SCOPE} LIMIT :most""",
            {**visibility.bindings, "docs": self._overlapping_docs(query_terms), "most": limit},
        )
        return list(self.by_docs(doc for (doc,) in rows).values())

    def former_texts(self, visibility: Visibility, query_terms: Iterable[str]) -> dict[str, bool]:
        """Return the retired or since edited texts with the most term overlap.

        Each maps to whether it is a verdict on an excerpt.
        """
        rows = self._connection.execute(
            f"""SELECT body ->> 'text', {IS_VERDICT}
                FROM json_each(:docs) CROSS JOIN log ON log.n = value
                CROSS JOIN memories ON memories.id = subject CROSS JOIN bodies ON bodies.n = log.n
                WHERE {IN_SCOPE} AND (trust != 'pending' OR state IN ('rejected', 'applied'))
                AND (doc IS NOT log.n OR {IS_RETIRED}) AND NOT ({_IS_UNDONE_CREATION}) LIMIT 10""",
            {**visibility.bindings, "docs": self._overlapping_docs(query_terms)},
        )
        return {text: bool(is_verdict) for text, is_verdict in rows}

    def is_from_excerpt(self, memory: Memory) -> bool:
        query = f"SELECT {_IS_FROM_EXCERPT} FROM memories WHERE id = ?"
        return bool(self._connection.execute(query, (memory.id,)).get)

    def pins_and_rules(self, visibility: Visibility) -> list[Memory]:
        """Return the pinned memories and confirmed rules."""
        standing = "memories.id IN (SELECT id FROM memories WHERE standing)"
        # The unary plus stops SQLite from scanning the project's whole index.
        return self._select(f"{standing} AND +({IS_RECALLABLE})", visibility.bindings)

    def all_pins_and_rules(self) -> list[Memory]:
        """Return the pinned memories and confirmed rules of every project and task."""
        standing = "memories.id IN (SELECT id FROM memories WHERE standing)"
        condition = f"{standing} AND +({IS_CURRENT} AND trust != 'pending')"
        return self._select(condition, Visibility(None).bindings)

    def sample_confirmed(self, project: str | None, before: datetime, limit: int) -> list[Memory]:
        """Return a random sample of one scope's live, confirmed memories updated by `before`."""
        sample = (
            f"SELECT id FROM memories WHERE {_IS_CONFIRMED_BEFORE} ORDER BY random() LIMIT :most"
        )
        parameters = {**Visibility(project).bindings, "before": before.timestamp(), "most": limit}
        return self._select(f"memories.id IN ({sample})", parameters)

    def confirmed_duplicates(self, project: str | None, before: datetime) -> list[list[str]]:
        """Group one scope's live, confirmed memories updated by `before` into exact duplicates.

        Returns the ids of each group with the same text, task and kind.
        """
        rows = self._connection.execute(
            f"""SELECT json_group_array(id) FROM memories WHERE {_IS_CONFIRMED_BEFORE}
                GROUP BY fingerprint, task, kind HAVING count(*) > 1""",
            {**Visibility(project).bindings, "before": before.timestamp()},
        )
        return [json.loads(ids) for (ids,) in rows]

    def merges_in(self, project: str | None, trust: Trust | None = None) -> list[Memory]:
        """Return one scope's merges and capsules, in any state."""
        return self._select(
            """memories.id IN (SELECT id FROM memories WHERE merged) AND +project IS :project
               AND (:trust IS NULL OR +trust = :trust)""",
            {"project": project, "trust": trust},
        )

    def awaiting_review(
        self, visibility: Visibility, candidates: int | None = SHOWN_CANDIDATES
    ) -> list[Memory]:
        """Return the review queue: proposals, oldest first, and then candidates, best first."""
        best = sorted(self.candidates(visibility), key=lambda x: (x.score, x.updated), reverse=True)
        return self._select(_IS_PROPOSAL, visibility.bindings) + best[:candidates]

    def candidates(self, visibility: Visibility) -> list[Memory]:
        """Return all candidates that await review."""
        return self._select(_IS_CANDIDATE, visibility.bindings)

    def lowest_candidate(self, visibility: Visibility, min_count: int) -> Memory | None:
        """Return the lowest-scoring candidate, or None if there are fewer than `min_count`."""
        if self._count(_IS_CANDIDATE, visibility) < min_count:
            return None
        weakest = f"SELECT id FROM memories WHERE {_IS_CANDIDATE} ORDER BY score"
        return self.get(
            self._connection.execute(f"{weakest}, created LIMIT 1", visibility.bindings).get
        )

    def latest(
        self, visibility: Visibility, kind: Kind, limit: int, *, distilled: bool = False
    ) -> list[Memory]:
        """Return the project's newest recallable memories of a kind: distilled, or the others."""
        origin = "quoted IS NOT NULL" if distilled else "quoted IS NULL"
        newest = f"""SELECT id FROM memories WHERE kind = :kind AND project = :project AND {origin}
                     AND {IS_RECALLABLE} ORDER BY updated DESC LIMIT :limit"""
        parameters = {**visibility.bindings, "kind": kind, "limit": limit}
        found = self._select(f"memories.id IN ({newest})", parameters)
        return sorted(found, key=lambda each: each.updated, reverse=True)

    def of_project(self, project: str, *, session: str | None = None) -> list[Memory]:
        """Return the unpurged memories that belong to the project or were derived from it.

        With `session`, only those that were stored in it.
        """
        in_session = ":session IS NULL OR body ->> '$.provenance.session' = :session"
        bindings = {"id": project, "session": session}
        return self._select(f"{_IS_OF_PROJECT} AND ({in_session})", bindings)

    def ids_of_project(self, project: str) -> list[str]:
        """Like `of_project`, but only the ids, with those of the personal memories last."""
        rows = self._connection.execute(
            f"""SELECT id FROM memories WHERE {_IS_OF_PROJECT}
                ORDER BY project IS NULL, created, head""",
            {"id": project},
        )
        return [memory_id for (memory_id,) in rows]

    def with_proposals(self, ids: Iterable[str]) -> list[Memory]:
        """Return those of these memories that are no proposals, and the proposals about them."""
        named = "(SELECT value FROM json_each(:ids))"
        return self._select(
            f"""(memories.id IN {named} OR trust = 'pending')
                AND coalesce(body ->> '$.proposal.target', memories.id) IN {named}""",
            {"ids": json.dumps([*ids])},
        )

    def candidates_from(self, messages: Iterable[str]) -> list[Memory]:
        """Return the candidates, pending or rejected, that quote any of these messages."""
        return self._select(
            """trust != 'confirmed' AND trust = 'pending'
               AND body ->> 'score' IS NOT NULL AND EXISTS (
                   SELECT 1 FROM json_each(body, '$.evidence')
                   WHERE value IN (SELECT value FROM json_each(:ids)))""",
            {"ids": json.dumps(list(messages))},
        )

    def distilled_from(self, messages: Iterable[str]) -> list[Memory]:
        """Return the unconfirmed notes, in any state, that quote any of these messages."""
        condition = "quoted IN (SELECT value FROM json_each(:ids))"
        found = self._select(condition, {"ids": json.dumps([*messages])})
        return [each for each in found if each.is_distilled]

    def hand_offs_of(self, messages: Iterable[str]) -> list[Memory]:
        """Return the distilled hand-offs of these messages' sessions, which sum all of them up."""
        condition = f"""quoted IS NOT NULL AND kind = 'progress' AND (
                SELECT doc >> {SESSION_SHIFT} FROM messages WHERE id = quoted) IN (
                SELECT doc >> {SESSION_SHIFT} FROM messages
                WHERE id IN (SELECT value FROM json_each(:ids)))"""
        found = self._select(condition, {"ids": json.dumps([*messages])})
        return [each for each in found if each.is_hand_off]

    def distilled_in(self, project: str, session: str) -> list[Memory]:
        """Return the unconfirmed notes of a session, even if its messages have been pruned."""
        return [each for each in self.of_project(project, session=session) if each.is_distilled]

    def derived_from(self, messages: Collection[str]) -> list[Memory]:
        """Return the candidates and distilled notes that go when these messages do."""
        found = (*self.candidates_from(messages), *self.distilled_from(messages))
        return [*{each.id: each for each in found}.values()]

    def without_triggers(self, visibility: Visibility) -> list[Memory]:
        """Return the recallable memories that have no trigger, newest first."""
        condition = f"{IS_RECALLABLE} AND NOT json_array_length(body, '$.triggers')"
        found = self._select(condition, visibility.bindings)
        return sorted(found, key=lambda each: each.updated, reverse=True)

    def anchored_to(
        self, visibility: Visibility, paths: Iterable[str], kinds: Iterable[Kind]
    ) -> list[Memory]:
        """Return the recallable memories of these kinds that are anchored to any of the files."""
        # The query reads every memory of the project, and most files have no anchor.
        if not (paths := self._anchored_paths(visibility.project).intersection(paths)):
            return []
        return self._select(
            f"""{IS_RECALLABLE} AND kind IN (SELECT value FROM json_each(:kinds)) AND EXISTS (
                    SELECT 1 FROM json_each(body, '$.anchors')
                    WHERE value ->> 'path' IN (SELECT value FROM json_each(:paths)))""",
            {**visibility.bindings, "kinds": json.dumps([*kinds]), "paths": json.dumps([*paths])},
        )

    def held(self) -> list[Memory]:
        return [each for each in self._select("state = 'held'", {}) if each.state is State.HELD]

    def children(self, parent: str) -> list[Memory]:
        return [each for each in self._select("parent = :id", {"id": parent}) if each.is_active]

    def with_text(self, text: str) -> list[Memory]:
        """Return every memory whose text has the fingerprint of `text`, in any scope and state."""
        return self._select("fingerprint = :mark", {"mark": self.fingerprint(text)})

    def with_refs(self, visibility: Visibility, refs: Collection[str]) -> list[Memory]:
        """Return the memories, in any state, whose external id is one of `refs`."""
        condition = f"{IN_SCOPE} AND body ->> 'ref' IN (SELECT value FROM json_each(:refs))"
        return (
            self._select(condition, {**visibility.bindings, "refs": json.dumps([*refs])})
            if refs
            else []
        )

    def containing(self, text: str, visibility: Visibility) -> list[Memory]:
        """Return the memories, in any state, with `text` as a substring of any revision."""
        return self._select(
            f"""{IN_SCOPE} AND memories.id IN (
                    SELECT subject FROM bodies CROSS JOIN log USING (n)
                    WHERE instr(body ->> 'text', :text))""",
            {**visibility.bindings, "text": text},
        )

    def copies_of(self, memory_id: str) -> list[Memory]:
        """Return the records that repeat a memory's text: its proposals, and holds placed in it."""
        return self._select(
            """json_extract(body, '$.proposal.target') = :id
               OR state = 'applied' AND json_extract(body, '$.superseded_by') = :id""",
            {"id": memory_id},
        )

    def exportable(self, visibility: Visibility | None) -> Iterator[Memory]:
        """Return the memories that are neither purged nor applied. None means every scope."""
        condition = f"{IN_SCOPE if visibility else 'true'} AND state NOT IN ('purged', 'applied')"
        return (
            memory for _, memory in self._rows(condition, visibility.bindings if visibility else {})
        )

    def contested(self) -> set[str]:
        """Return the ids of the memories that a pending proposal would change or replace."""
        rows = self._connection.execute("SELECT contests FROM memories WHERE contests IS NOT NULL")
        return {memory_id for (ids,) in rows for memory_id in ids.split()}

    def count_recallable(self, visibility: Visibility) -> int:
        return len(self.sizes(visibility))

    def count_awaiting_review(self, visibility: Visibility) -> int:
        return self._count(_IS_PROPOSAL, visibility) + self._count(_IS_CANDIDATE, visibility)

    def count_in_all_projects(self, visibility: Visibility) -> int:
        return self._count(f"{IS_CURRENT} AND trust IN ('confirmed', 'agent')", visibility)

    def count_elsewhere(self, visibility: Visibility) -> int:
        return self._count(
            f"project IS NOT :project AND project IS NOT NULL AND {IS_LIVE}", visibility
        )

    def with_parents(self, visibility: Visibility) -> list[Memory]:
        return [
            x
            for x in self._select(f"parent NOT NULL AND {IN_SCOPE}", visibility.bindings)
            if x.is_active
        ]

    def _anchored_paths(self, project: str | None) -> set[str]:
        """Return the anchors' paths of the project's and the personal memories, in any state."""
        query = """SELECT value ->> 'path' FROM memories CROSS JOIN bodies ON n = head
                   CROSS JOIN json_each(body, '$.anchors') WHERE project = ? OR project IS NULL"""

        def read() -> set[str]:
            return {path for (path,) in self._connection.execute(query, (project,))}

        return self._cache.get(("anchored paths", project), self._log.version(), read)

    def _overlapping_docs(self, query_terms: Iterable[str]) -> str:
        """Return as JSON the documents, of any project, that contain the most of the rare terms."""
        salient_terms = tuple(term for term in query_terms if salience(term) > 0.5)
        known: dict[tuple[str, ...], str] = self._cache.get("sharing", self._log.version(), dict)
        if salient_terms not in known:
            put_bounded(
                known, salient_terms, self._rank_by_overlap(salient_terms), _CACHED_OVERLAPS
            )
        return known[salient_terms]

    def _rank_by_overlap(self, salient_terms: Iterable[str]) -> str:
        frequencies = self.index.document_frequencies(salient_terms)
        shared: Counter[int] = Counter()
        for term in sorted(frequencies, key=frequencies.__getitem__)[:_RAREST_TERMS]:
            if shared.total() < _MAX_POSTINGS:
                shared.update(self.index.postings(term))
        return json.dumps([doc for doc, _ in shared.most_common()[:_MAX_OVERLAPPING_DOCS]])

    def version(self) -> tuple[object, ...]:
        """Return a value that changes when any memory is written or expires, or a hold ends."""
        latest, moment = self._log.version(), now().timestamp()
        query = """SELECT expires FROM memories WHERE expires NOT NULL
                   UNION SELECT created + ? FROM memories WHERE state = 'held'"""

        def read() -> list[float]:
            return [x for (x,) in self._connection.execute(query, (HOLD_TIME.total_seconds(),))]

        return latest, sum(time <= moment for time in self._cache.get("times", latest, read))

    def fingerprint(self, text: str) -> str:
        """Return the keyed hash of the text's canonical form."""
        return self._identity.digest("text", canonical(text))

    def _revisions(self, memory: Memory) -> list[tuple[int, Memory]]:
        rows = self._connection.execute(
            f"""SELECT n, id, body, body ->> 'home' FROM log JOIN bodies USING (n)
                WHERE subject = ? ORDER BY {PRECEDENCE}""",
            (memory.id,),
        )

        def project_of(home: str | None) -> str | None:
            """Return a revision's own scope, which a later revision may have changed."""
            return home and (memory.project or leader_of(self._connection, home))

        return [(n, from_body(id, body, project_of(home))) for n, id, body, home in rows]

    def _count(self, condition: str, visibility: Visibility) -> int:
        query = f"SELECT count(*) FROM memories WHERE {condition}"
        return int(self._connection.execute(query, visibility.bindings).get)

    def _select(self, condition: str, bindings: SqlBindings) -> list[Memory]:
        return [memory for _, memory in self._rows(condition, bindings)]

    def _rows(self, condition: str, bindings: SqlBindings) -> Iterator[tuple[int, Memory]]:
        rows = self._connection.execute(
            f"""SELECT doc, log.id, body, project FROM memories
                CROSS JOIN log ON log.n = head CROSS JOIN bodies ON bodies.n = head
                WHERE {condition} ORDER BY created, head""",
            bindings,
        )
        for doc, revision, body, project in rows:
            yield doc, from_body(revision, body, project)
