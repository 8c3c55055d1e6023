"""Storage for the excerpts derived from history and commits, and for which sessions are stale.

An excerpt's document id is its group's tag followed by a serial number, so each group is one
contiguous range. There is a group for each `home`: a project's own id, before links are followed.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import apsw

from afterword.records import Excerpt, ExcerptKind, Part, Role, now
from afterword.store.clock import VerifiedClock
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.ids import IdentityHasher
from afterword.store.revision_log import ChangeStamp, RevisionLog
from afterword.store.search_index import SearchIndex, SqlBindings, terms_with_concepts
from afterword.store.visibility import Visibility

RULES_VERSION = 3
"""Increment it when the same messages would give different excerpts, terms or priors."""

MAX_FILES = 12
"""A change to more files than this is about none of them."""

FORGET_COMMITS = "forget commits"
PURGED_COMMIT = "purged commit"
"""The flag on a commit's hash that keeps the commit from being read again."""

_OF_PROJECT = f"""SELECT doc FROM excerpt_groups CROSS JOIN excerpts
    ON kind = :kind AND doc >= tag << {SESSION_SHIFT} AND doc < tag + 1 << {SESSION_SHIFT}
    WHERE project = :project"""
_OWN_SESSION = "SELECT n FROM sessions WHERE project = :project AND name = :session"
_IS_OF_OWN_SESSION = f"session IN ({_OWN_SESSION}) AND time > :visible_since"
# A commit that was made since the session began is most likely its own work.
_IS_IN_CONTEXT = f"""({_IS_OF_OWN_SESSION} OR session IS NULL AND time > max(:visible_since,
    (SELECT min(time) FROM excerpts WHERE session IN ({_OWN_SESSION}))))"""
_IS_UNEXPIRED = "coalesce(expires > :now, true)"
_IS_RECALLABLE = f"{_IS_UNEXPIRED} AND NOT coalesce({_IS_IN_CONTEXT}, false)"
_IS_DISTILLED = "coalesce(time <= (SELECT distilled_until FROM sessions WHERE n = session), false)"
_DOCS = "(SELECT value FROM json_each(:docs))"


class IndexedExcerpt(NamedTuple):
    """An excerpt with its index terms. One without terms is not searchable."""

    excerpt: Excerpt
    terms: Collection[str]
    files: Collection[str] = ()
    """The paths that it is about, relative to the root of the working tree."""


class StaleSession(NamedTuple):
    """A session whose excerpts are out of date from the time `since`.

    `changes` is its change counter, for optimistic concurrency control.
    """

    number: int
    home: str
    project: str
    since: float
    changes: int


class GroupState(NamedTuple):
    """What changes whenever a group's part of the term index does."""

    size: int
    """The number of searchable excerpts."""
    serial: int
    """The serial number of the next excerpt."""
    indexed: str
    """The analyzer, and how far reindexing has come."""


class Excerpts:
    """The `excerpts` table and its term index."""

    def __init__(self, connection: apsw.Connection, identity: IdentityHasher) -> None:
        self._connection = connection
        self._identity = identity
        self.index = SearchIndex(connection, "excerpt", "excerpts")

    def get(self, excerpt_id: str) -> Excerpt | None:
        return next(iter(self._select("id = :id", {"id": excerpt_id}).values()), None)

    def by_docs(self, docs: Iterable[int]) -> dict[int, Excerpt]:
        return self._select(f"doc IN {_DOCS}", {"docs": json.dumps(list(docs))})

    def recallable(self, view: Visibility, docs: Iterable[int]) -> dict[int, Excerpt]:
        """Return those of `docs` that have not expired and are not in the model's context."""
        bindings = {**view.bindings, "docs": json.dumps(list(docs))}
        return self._select(f"doc IN {_DOCS} AND {_IS_RECALLABLE}", bindings)

    def unexpired(self, view: Visibility, docs: Iterable[int]) -> dict[int, Excerpt]:
        bindings = {**view.bindings, "docs": json.dumps(list(docs))}
        return self._select(f"doc IN {_DOCS} AND {_IS_UNEXPIRED}", bindings)

    def in_context(self, view: Visibility) -> list[int]:
        """Return the documents from the part of the caller's session that is still in context."""
        query = f"SELECT doc FROM excerpts WHERE {_IS_OF_OWN_SESSION}"
        return [doc for (doc,) in self._connection.execute(query, view.bindings)]

    def groups(self, view: Visibility) -> dict[int, GroupState]:
        """Return the project's groups that have searchable excerpts, by tag."""
        rows = self._connection.execute(
            """SELECT tag, size, serial, (SELECT json_array(analyzer, stale_from) FROM index_state
                                          WHERE corpus = 'excerpt')
               FROM excerpt_groups WHERE project = :project AND size""",
            view.bindings,
        )
        return {tag: GroupState(*state) for tag, *state in rows}

    def terms_since(self, tag: int, serial: int) -> dict[int, list[str]]:
        """Return the prefixed terms of a group's excerpts from `serial` on, oldest first."""
        rows = self._connection.execute(
            "SELECT rowid, terms FROM excerpt_terms WHERE rowid >= ? AND rowid < ? ORDER BY rowid",
            (tag << SESSION_SHIFT | serial, tag + 1 << SESSION_SHIFT),
        )
        return {doc: terms.split() for doc, terms in rows}

    def instructions(self, view: Visibility, limit: int) -> dict[int, Excerpt]:
        """Return the project's latest recallable instructions that have a positive prior.

        A model picks better, so those that it has read are left to its notes.
        """
        applies = f"{_IS_RECALLABLE} AND NOT {_IS_DISTILLED}"
        return self._select(
            f"doc IN ({_latest('prior > 0', applies)} LIMIT :most)",
            {**view.bindings, "kind": ExcerptKind.INSTRUCTION, "most": limit},
        )

    def latest(self, view: Visibility, kind: ExcerptKind, limit: int) -> dict[int, Excerpt]:
        """Return the project's latest unexpired excerpts of a kind that may be of lasting use."""
        # Every fix is, and its prior says nothing.
        in_index = "true" if kind is ExcerptKind.FIX else "prior > 0"
        applies = f"state = 'live' AND {_IS_UNEXPIRED}"
        return self._select(
            f"doc IN ({_latest(in_index, applies)} LIMIT :most)",
            {**view.bindings, "kind": kind, "most": limit},
        )

    def hand_off(self, view: Visibility, branch: str | None) -> Excerpt | None:
        """Return the latest hand-off on this branch.

        An unknown branch matches any. Hand-offs of scripted sessions rank last.
        """
        is_scripted = "(SELECT is_scripted IS true FROM sessions WHERE n = session)"
        applies = f"coalesce(branch = :branch, true) AND state = 'live' AND {_IS_RECALLABLE}"
        bindings = {**view.bindings, "kind": ExcerptKind.HAND_OFF, "branch": branch}
        for condition in (f"{applies} AND {is_scripted} IS NOT true", applies):
            if found := self._select(f"doc IN ({_latest('true', condition)} LIMIT 1)", bindings):
                return next(iter(found.values()))
        return None

    def distilled(self, docs: Iterable[int]) -> set[int]:
        """Return those of the documents whose messages a model has read for notes."""
        query = f"SELECT doc FROM excerpts WHERE doc IN {_DOCS} AND {_IS_DISTILLED}"
        return {x for (x,) in self._connection.execute(query, {"docs": json.dumps([*docs])})}

    def of_kinds(self, view: Visibility, kinds: Iterable[ExcerptKind]) -> set[int]:
        """Return the document ids of the project's excerpts of these kinds."""
        query = f"SELECT json_group_array(doc) FROM ({_OF_PROJECT})"
        found = (self._connection.execute(query, {**view.bindings, "kind": x}).get for x in kinds)
        return {doc for docs in found for doc in json.loads(docs)}

    def about_files(self, view: Visibility, paths: Iterable[str], limit: int) -> set[int]:
        """Return, for each file, the latest commits that changed it, and decisions about it."""
        query = """SELECT doc FROM excerpt_files CROSS JOIN excerpts USING (doc)
            WHERE file = ? AND (kind = 'commit' OR prior > 0) ORDER BY doc DESC LIMIT ?"""
        tags = self.groups(view)
        keys = [(self._file_key(tag, path), limit) for path in paths for tag in tags]
        return {doc for (doc,) in self._connection.executemany(query, keys)} if keys else set()

    def discussion_around(self, doc: int) -> Excerpt | None:
        """Return the discussion excerpt of this excerpt's session, if it has one."""
        condition = (
            "kind = 'discussion' AND session = (SELECT session FROM excerpts WHERE doc = :doc)"
        )
        return next(iter(self._select(condition, {"doc": doc}).values()), None)

    def exchanges_of(self, view: Visibility, message_id: str) -> dict[int, Excerpt]:
        """Return the exchanges derived from the round that contains this message."""
        found = self._select(
            f"""session = (SELECT doc >> {SESSION_SHIFT} FROM messages WHERE id = :id)
                AND kind = 'exchange' AND instr(evidence, :id) AND {_IS_UNEXPIRED}""",
            {**view.bindings, "id": message_id},
        )
        first = min((each.time for each in found.values()), default=None)
        return {doc: each for doc, each in found.items() if each.time == first}

    def of_session(self, project: str | None, name: str) -> list[Excerpt]:
        condition = "session IN (SELECT n FROM sessions WHERE project = :project AND name = :name)"
        return list(self._select(condition, {"project": project, "name": name}).values())

    def stale_sessions(self) -> list[StaleSession]:
        """Return the stale sessions, latest first.

        A session whose excerpts were derived under another `RULES_VERSION` is stale from its start.
        """
        rows = self._connection.execute(
            """SELECT n, home, project, iif(rules_version IS ?1, stale_since, -9e99), changes
               FROM sessions WHERE stale_since NOT NULL OR rules_version IS NOT ?1
               ORDER BY stale_since DESC, n DESC""",
            (RULES_VERSION,),
        )
        return [StaleSession(*row) for row in rows]

    def replace_session(
        self,
        session: StaleSession,
        excerpts: Sequence[IndexedExcerpt],
        since: float,
        until: float | None,
    ) -> None:
        """Replace the session's excerpts in [since, until), its discussion and its hand-off.

        Does nothing if a message has changed since `session` was read, as it may have been purged.
        """
        is_current = self._connection.execute(
            """UPDATE sessions SET stale_since = ?, rules_version = ? WHERE n = ? AND changes = ?
               RETURNING true""",
            (until, RULES_VERSION, session.number, session.changes),
        ).get
        if not is_current:
            return
        by_id = {self._id(session.home, each.excerpt): each for each in excerpts}
        rows = self._connection.execute(
            """SELECT doc, id, state FROM excerpts WHERE session = ?
               AND (time >= ? AND time < coalesce(?, 9e99) OR kind IN (?, ?) OR state != 'live')""",
            (session.number, since, until, ExcerptKind.DISCUSSION, ExcerptKind.HAND_OFF),
        )
        # Unchanged excerpts are not reinserted, so they keep their vectors.
        self._remove([doc for doc, id, state in rows if state != "live" or not by_id.pop(id, None)])
        self._add(session.home, session.project, session.number, by_id)

    def commits(self, home: str | None) -> dict[str, int]:
        """Return the document id of each stored commit of this project, by hash."""
        rows = self._connection.execute(
            f"""SELECT ref, doc FROM excerpt_groups CROSS JOIN excerpts ON kind = ?
                AND doc >= tag << {SESSION_SHIFT} AND doc < tag + 1 << {SESSION_SHIFT}
                WHERE home = ?""",
            (ExcerptKind.COMMIT, home),
        )
        return dict(rows)

    def last_read_commit(self, home: str | None) -> str | None:
        """Return the hash of the HEAD up to which the project's commits have been read."""
        query = "SELECT commits_read FROM excerpt_groups WHERE home = ?"
        tip: str | None = self._connection.execute(query, (home,)).get
        return tip

    def add_commits(self, home: str, project: str, commits: Iterable[IndexedExcerpt]) -> None:
        self._add(home, project, None, {self._id(home, each.excerpt): each for each in commits})

    def finish_commits(self, home: str, project: str, tip: str, orphaned: Sequence[int]) -> None:
        """Delete the orphaned commits, and record that commits are read up to `tip`."""
        self._remove(orphaned)
        query = "UPDATE excerpt_groups SET commits_read = ? WHERE tag = ?"
        self._connection.execute(query, (tip, self._tag(home, project)))

    def set_priors(self, priors: Mapping[int, float]) -> None:
        self._connection.executemany(
            "UPDATE excerpts SET prior = ?2 WHERE doc = ?1", priors.items()
        )

    def remove_retired(self, sessions: Iterable[int]) -> None:
        """Erase these sessions' excerpts that quote a message which is no longer live."""
        query = f"SELECT doc FROM excerpts WHERE session IN {_DOCS} AND state != 'live'"
        rows = self._connection.execute(query, {"docs": json.dumps(list(sessions))})
        self._remove([doc for (doc,) in rows])

    def remove_commits(self, homes: Iterable[str], containing: str = "") -> list[str]:
        """Erase these projects' commits, or those containing a text, and return their hashes."""
        hashes = {
            doc: commit_hash for home in homes for commit_hash, doc in self.commits(home).items()
        }
        docs = [doc for doc, commit in self.by_docs(hashes).items() if containing in commit.text]
        self._remove(docs)
        return [hashes[doc] for doc in docs]

    def clear_commits(self, homes: Sequence[str]) -> None:
        """Erase these projects' commits, so that they are read from Git again."""
        self.remove_commits(homes)
        self._reset_commit_cursor(homes)

    def invalidate_message(self, session: int, message_id: str) -> None:
        """Erase the excerpts that quote a rewritten message, and mark its session stale.

        They may contain a fragment of the old text.
        """
        self._connection.execute(
            "UPDATE excerpts SET state = 'forgotten' WHERE session = ? AND instr(evidence, ?)",
            (session, message_id),
        )
        self.remove_retired([session])
        self._connection.execute("UPDATE sessions SET rules_version = NULL WHERE n = ?", (session,))

    def rewrite(self, doc: int, redacted: IndexedExcerpt) -> None:
        """Replace an excerpt with its redacted form, if it still exists."""
        row = self._connection.execute(
            f"""SELECT home, project, session FROM excerpts JOIN excerpt_groups
                ON tag = doc >> {SESSION_SHIFT} WHERE doc = ?""",
            (doc,),
        ).get
        if row:
            home, project, session = row
            self._remove([doc])
            if redacted.excerpt.kind is ExcerptKind.HAND_OFF:
                redacted = redacted._replace(terms=())
            self._add(home, project, session, {self._id(home, redacted.excerpt): redacted})

    def forget_commits(self, project: str, log: RevisionLog, stamp: ChangeStamp) -> None:
        """Hide all of the project's commits up to now, whether or not they have been read.

        This is an entry of the revision log, so `undo` can revert it.
        """
        until, moment = self.commits_forgotten_until(Visibility(project)), now().timestamp()
        rows = self._connection.execute(
            "SELECT home FROM excerpt_groups WHERE project = ?", (project,)
        )
        for (home,) in list(rows):
            commits = self.by_docs(self.commits(home).values()).values()
            if not until or any(each.time.timestamp() > until for each in commits):
                VerifiedClock(self._connection).record_uptime(moment)
                log.append(home, FORGET_COMMITS, {"until": moment}, stamp)

    def commits_forgotten_until(self, view: Visibility) -> float:
        """Return the time up to which the project's commits are forgotten, or 0."""
        rows = self._connection.execute(
            f"""SELECT body ->> 'until' FROM excerpt_groups CROSS JOIN log ON subject = home
                CROSS JOIN bodies USING (n) WHERE project = :project
                AND action = '{FORGET_COMMITS}' AND undoes IS NULL
                AND NOT EXISTS (SELECT 1 FROM log AS undo WHERE undo.undoes = log.change)""",
            view.bindings,
        )
        return max((VerifiedClock(self._connection).corrected(x) for (x,) in rows), default=0.0)

    def clear(self) -> None:
        """Delete all excerpts, so that they are derived again. The caller empties the indexes."""
        self._connection.execute(
            """DELETE FROM excerpts; UPDATE excerpt_groups SET size = 0, commits_read = NULL;
               UPDATE sessions SET rules_version = NULL"""
        )

    def _id(self, home: str, excerpt: Excerpt) -> str:
        origin = (excerpt.ref or "", excerpt.branch or "", *excerpt.evidence)
        return self._identity.digest("excerpt", home, excerpt.kind, *origin, excerpt.text)

    def _tag(self, home: str, project: str) -> int:
        """Return the tag of the group for `home`, creating the group if needed."""
        tag = self._connection.execute("SELECT tag FROM excerpt_groups WHERE home = ?", (home,)).get
        create = "INSERT INTO excerpt_groups (home, project) VALUES (?, ?) RETURNING tag"
        return int(tag or self._connection.execute(create, (home, project)).get)

    def _add(
        self, home: str, project: str, session: int | None, by_id: Mapping[str, IndexedExcerpt]
    ) -> None:
        known = self._connection.execute(
            f"SELECT id FROM excerpts WHERE id IN {_DOCS}", {"docs": json.dumps(list(by_id))}
        )
        known_ids = {id for (id,) in known}
        new = {id: each for id, each in by_id.items() if id not in known_ids}
        if not new:
            return
        tag = self._tag(home, project)
        serial = self._connection.execute(
            """UPDATE excerpt_groups SET serial = serial + ?2, size = size + ?3 WHERE tag = ?1
               RETURNING serial - ?2""",
            (tag, len(new), sum(bool(each.terms) for each in new.values())),
        ).get
        docs = dict(enumerate(new.items(), tag << SESSION_SHIFT | serial))
        self._connection.executemany(
            """INSERT INTO excerpts (doc, id, kind, state, session, time, expires, prior, branch,
               folder, ref, evidence, parts) VALUES (:doc, :id, :kind, 'live', :session, :time,
               :expires, :prior, :branch, :folder, :ref, :evidence, :parts)""",
            (
                {**_columns(each.excerpt), "doc": doc, "id": id, "session": session}
                for doc, (id, each) in docs.items()
            ),
        )
        for doc, (_, each) in docs.items():
            if each.terms:
                self.index.add(doc, each.terms, term_prefix(tag))
        self._connection.executemany(
            "INSERT OR IGNORE INTO excerpt_files (doc, file) VALUES (?, ?)",
            [
                (doc, self._file_key(tag, path))
                for doc, (_, each) in docs.items()
                if len(each.files) <= MAX_FILES
                for path in each.files
            ],
        )

    def _file_key(self, tag: int, path: str) -> int:
        return int(self._identity.digest("file", str(tag), path)[:15], 16)

    def _remove(self, docs: Sequence[int]) -> None:
        if not docs:
            return
        deleted = self._connection.execute(
            f"DELETE FROM excerpts WHERE doc IN {_DOCS} RETURNING doc, kind",
            {"docs": json.dumps(docs)},
        )
        searchable = [doc for doc, kind in deleted if kind != ExcerptKind.HAND_OFF]
        self._connection.executemany(
            "UPDATE excerpt_groups SET size = size - 1 WHERE tag = ?",
            [(doc >> SESSION_SHIFT,) for doc in searchable],
        )
        self.index.remove(searchable)

    def _reset_commit_cursor(self, homes: Sequence[str]) -> None:
        query = "UPDATE excerpt_groups SET commits_read = NULL WHERE home = ?"
        self._connection.executemany(query, [(home,) for home in homes])

    def _select(self, condition: str, bindings: SqlBindings) -> dict[int, Excerpt]:
        rows = self._connection.execute(
            f"""SELECT doc, id, kind, time, expires, prior, branch, folder, ref, evidence, parts,
                       (SELECT project FROM excerpt_groups WHERE tag = doc >> {SESSION_SHIFT}),
                       (SELECT name FROM sessions WHERE n = session)
                FROM excerpts WHERE {condition} AND state = 'live'""",
            bindings,
        )
        return {row[0]: _excerpt_of(row[1:]) for row in rows}


# The triggers of a session read the same excerpts again and again.
@lru_cache(maxsize=512)
def _excerpt_of(row: tuple[Any, ...]) -> Excerpt:
    id, kind, time, expires, prior, branch, folder, ref, evidence, parts, project, session = row
    return Excerpt(
        id=id,
        project=project,
        kind=ExcerptKind(kind),
        parts=tuple(Part(Role[role], text) for role, text in json.loads(parts)),
        time=datetime.fromtimestamp(time, UTC),
        session=session,
        evidence=tuple(evidence.split()),
        ref=ref,
        branch=branch,
        folder=folder,
        expires=expires and datetime.fromtimestamp(expires, UTC),
        prior=prior,
    )


def _latest(in_index: str, in_row: str) -> str:
    """Return a query for the project's documents of `:kind` that meet both, the latest first.

    It sorts the index alone, so that it reads no more rows than its limit needs.
    """
    ordered = f"SELECT json_group_array(doc) FROM ({_OF_PROJECT} AND {in_index} ORDER BY time DESC)"
    return f"SELECT doc FROM json_each(({ordered})) CROSS JOIN excerpts ON doc = value AND {in_row}"


def terms_of(text: str) -> set[str]:
    """Return a text's index terms. One without any is indexed under the bare prefix."""
    return set(terms_with_concepts(text)[0]) or {""}


def term_prefix(tag: int) -> str:
    """Return the prefix that partitions the term index by group."""
    return f"{tag}x"


def _columns(excerpt: Excerpt) -> dict[str, str | float | None]:
    return {
        "kind": excerpt.kind,
        "time": excerpt.time.timestamp(),
        "expires": excerpt.expires.timestamp() if excerpt.expires else None,
        "prior": excerpt.prior,
        "branch": excerpt.branch,
        "folder": excerpt.folder,
        "ref": excerpt.ref,
        "evidence": " ".join(excerpt.evidence),
        "parts": json.dumps([(x.role.name, x.text) for x in excerpt.parts], ensure_ascii=False),
    }
