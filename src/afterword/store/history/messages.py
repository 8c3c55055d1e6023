"""Storage for the messages of past sessions, and their term index."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import apsw

from afterword.records import Action, Message, MessageMetadata, State
from afterword.store.hash_chain import new_salt
from afterword.store.history.doc_id import POSITION_SHIFT, SESSION_SHIFT, USER_BIT, message_doc_id
from afterword.store.history.excerpts import Excerpts
from afterword.store.history.ledger import MESSAGE_COLUMNS, Ledger, message_body
from afterword.store.history.metadata import merge_metadata, metadata_from_json, metadata_to_json
from afterword.store.history.sessions import HistorySessions
from afterword.store.revision_log import ChangeStamp, RevisionLog
from afterword.store.search_index import SearchIndex, SqlBindings
from afterword.store.visibility import Visibility
from afterword.text.tokenize import terms

MAX_MESSAGE_BYTES = 1024 * 1024

_IS_IN_CONTEXT = "session IS :session AND time > :visible_since"
_SHARES_TAG = "tag IN (SELECT tag FROM sessions WHERE project = :project)"
_IS_LIVE = "project = :project AND state = 'live'"
_HAS_ID = "id IN (SELECT value FROM json_each(?1))"
# Tombstones of messages not yet read here: purged on another device, or here before a rollback.
_PURGED_UNREAD = f"awaited_messages WHERE {_HAS_ID} AND state = 'purged'"


class SearchExtent(NamedTuple):
    """The part of history that one search covers: its size, term prefixes and filters."""

    size: int
    prefixes: list[str]
    """The prefixes of its terms in the index."""
    hidden: set[int]
    """The documents to skip: those that are not live, or are already in the model's context."""
    scripted: set[int]
    """The sessions whose prompts a program wrote."""
    foreign: set[int]
    """The sessions that share those prefixes, but were moved to another project or left there."""


class StoredMessage(NamedTuple):
    """What is stored under a message's id, without the text."""

    state: State
    session: str
    metadata: MessageMetadata | None


class TokenizedText(NamedTuple):
    """A message's index terms. Tokenizing is slow, so it can be done before the write lock."""

    terms: set[str]
    size: int
    """The number of terms, counting repeats."""

    @classmethod
    def of(cls, text: str) -> "TokenizedText":
        found = terms(text)
        return cls(set(found), len(found))


def truncate_message(text: str) -> str:
    """Truncate a text to `MAX_MESSAGE_BYTES` of UTF-8."""
    if len(text) * 4 <= MAX_MESSAGE_BYTES:
        return text
    return text.encode()[:MAX_MESSAGE_BYTES].decode(errors="ignore")


class Messages:
    """The `messages` table and its term index."""

    def __init__(
        self,
        connection: apsw.Connection,
        log: RevisionLog,
        ledger: Ledger,
        sessions: HistorySessions,
        excerpts: Excerpts,
    ) -> None:
        self._excerpts = excerpts
        self._connection = connection
        self._log = log
        self._ledger = ledger
        self._sessions = sessions
        self._unindexed: dict[str, tuple[int, set[str], str]] = {}
        self.index = SearchIndex(connection, "message", "messages")

    def get(self, message_id: str) -> Message | None:
        return next(iter(self._select("id = :id", {"id": message_id})), None)

    def doc_of(self, message_id: str) -> int | None:
        query = "SELECT doc FROM messages WHERE id = ?"
        doc: int | None = self._connection.execute(query, (message_id,)).get
        return doc

    def by_docs(self, docs: Iterable[int]) -> dict[int, Message]:
        bindings = {"docs": json.dumps(list(docs))}
        return dict(self._rows("doc IN (SELECT value FROM json_each(:docs))", bindings))

    def searchable(self, view: Visibility, docs: Iterable[int]) -> dict[int, Message]:
        """Return those of `docs` that are live and belong to the caller's project."""
        bindings = {**view.bindings, "docs": json.dumps(list(docs))}
        # The unary plus keeps SQLite from scanning the project's whole index.
        return dict(
            self._rows(f"doc IN (SELECT value FROM json_each(:docs)) AND +{_IS_LIVE}", bindings)
        )

    def extent(
        self, view: Visibility, roles: Sequence[str] = ("user", "assistant")
    ) -> SearchExtent:
        """Return the part of history that a search for messages of these roles covers."""
        sizes: dict[int, int] = dict(
            self._connection.execute(
                f"SELECT tag, sum(size) FROM sessions WHERE {_SHARES_TAG} GROUP BY tag",
                view.bindings,
            )
        )
        hidden = self._connection.execute(
            f"""SELECT doc FROM messages WHERE project = :project
                AND state IN ('forgotten', 'superseded') UNION ALL
                SELECT doc FROM sessions CROSS JOIN messages
                ON doc >= n << {SESSION_SHIFT} AND doc < n + 1 << {SESSION_SHIFT}
                WHERE sessions.project = :project AND name = :session AND {_IS_IN_CONTEXT}""",
            view.bindings,
        )
        scripted = "SELECT n FROM sessions WHERE project = :project AND is_scripted"
        foreign = f"SELECT n FROM sessions WHERE {_SHARES_TAG} AND project != :project"
        return SearchExtent(
            sum(sizes.values()),
            [term_prefix(tag, role) for tag in sizes for role in roles],
            {doc for (doc,) in hidden},
            {n for (n,) in self._connection.execute(scripted, view.bindings)},
            {n for (n,) in self._connection.execute(foreign, view.bindings)},
        )

    def session_numbers(self, view: Visibility) -> list[int]:
        query = "SELECT json_group_array(n) FROM sessions WHERE project = :project"
        return list(json.loads(self._connection.execute(query, view.bindings).get))

    def timeline(self, session: int) -> list[tuple[float, int]]:
        """Return the time and document id of each message of a session, in time order."""
        rows = self._connection.execute(
            f"""SELECT time, doc FROM messages WHERE state != 'superseded'
                AND doc >= ?1 << {SESSION_SHIFT} AND doc < ?1 + 1 << {SESSION_SHIFT}
                ORDER BY time, doc""",
            (session,),
        )
        return list(rows)

    def last_reply(self, view: Visibility) -> str:
        """Return the text of the assistant's latest message in the caller's session."""
        text = self._connection.execute(
            f"""SELECT text FROM sessions CROSS JOIN messages
                ON doc >= n << {SESSION_SHIFT} AND doc < n + 1 << {SESSION_SHIFT}
                WHERE sessions.project = :project AND name = :session AND state = 'live'
                AND role = 'assistant' ORDER BY time DESC, doc DESC LIMIT 1""",
            view.bindings,
        ).get
        return str(text or "")

    def commands_since(self, view: Visibility, time: datetime, sessions: int) -> Iterator[Action]:
        """Yield the shell commands of the turns after `time`, in the project's latest sessions."""
        rows = self._connection.execute(
            f"""SELECT metadata FROM (
                    SELECT n FROM sessions WHERE project = :project ORDER BY n DESC LIMIT :most)
                CROSS JOIN messages
                ON doc >= n << {SESSION_SHIFT} AND doc < n + 1 << {SESSION_SHIFT}
                WHERE time > :since AND state = 'live' AND instr(metadata, '"command"')""",
            {**view.bindings, "since": time.timestamp(), "most": sessions},
        )
        for (text,) in list(rows):
            metadata = metadata_from_json(text) or MessageMetadata()
            yield from (each for each in metadata.actions if each.kind == "command")

    def speakers_around(self, docs: Iterable[int]) -> dict[int, str | None]:
        """Return the speaker of each of these messages and their neighbours, by document id."""
        positions = {(doc >> POSITION_SHIFT) + step for doc in docs for step in (-1, 0, 1)}
        rows = self._connection.execute(
            f"""SELECT doc, speaker FROM json_each(?) CROSS JOIN messages
                ON doc >= value << {POSITION_SHIFT} AND doc < value + 1 << {POSITION_SHIFT}
                WHERE state = 'live'""",
            (json.dumps(sorted(positions)),),
        )
        return dict(rows)

    def docs_between(
        self,
        view: Visibility,
        start: datetime,
        end: datetime,
        limit: int = -1,
        *,
        users_first: bool = False,
    ) -> set[int]:
        """Return the document ids of the live messages in [start, end), or the latest `limit`."""
        order = f"doc & {USER_BIT} DESC, time DESC" if users_first else "time DESC"
        found = self._connection.execute(
            f"""SELECT json_group_array(doc) FROM (
                    SELECT doc FROM messages WHERE {_IS_LIVE} AND time >= :start AND time < :end
                    ORDER BY {order} LIMIT :most)""",
            {**view.bindings, "start": start.timestamp(), "end": end.timestamp(), "most": limit},
        ).get
        return set(json.loads(found))

    def known(self, ids: Iterable[str]) -> dict[str, tuple[State, str]]:
        """Return the state and session of each of these ids that is known, tombstones included."""
        rows = self._connection.execute(
            f"""SELECT id, state, session FROM messages WHERE {_HAS_ID}
                UNION ALL SELECT id, state, '' FROM {_PURGED_UNREAD}""",
            (json.dumps(list(ids)),),
        )
        return {message_id: (State(state), session) for message_id, state, session in rows}

    def stored(self, ids: Iterable[str]) -> dict[str, StoredMessage]:
        """Like `known`, with the metadata."""
        rows = self._connection.execute(
            f"""SELECT id, state, session, metadata FROM messages WHERE {_HAS_ID}
                UNION ALL SELECT id, state, '', NULL FROM {_PURGED_UNREAD}""",
            (json.dumps(list(ids)),),
        )
        return {
            message_id: StoredMessage(State(state), session, metadata_from_json(metadata))
            for message_id, state, session, metadata in rows
        }

    def around(self, message: Message, radius: int) -> list[Message]:
        """Return the message and its live neighbours within `radius` positions, in time order."""
        doc = self.doc_of(message.id) or 0
        position = doc >> POSITION_SHIFT
        span = {
            "first": position - radius << POSITION_SHIFT,
            "last": (position + radius + 1 << POSITION_SHIFT) - 1,
            "doc": doc,
        }
        found = self._select(
            "doc BETWEEN :first AND :last AND (state = 'live' OR doc = :doc)", span
        )
        return sorted(found, key=lambda each: each.time)

    def ids(
        self,
        project: str | None,
        *,
        session: str | None = None,
        before: datetime | None = None,
        containing: str | None = None,
        states: Iterable[State] = (State.LIVE, State.FORGOTTEN, State.SUPERSEDED),
    ) -> list[str]:
        """Return the ids of a project's messages that meet every given condition."""
        needles = containing, containing and json.dumps(containing, ensure_ascii=False)[1:-1]
        rows = self._connection.execute(
            """SELECT id FROM messages WHERE project = ?1
               AND state IN (SELECT value FROM json_each(?2)) AND (?3 IS NULL OR session = ?3)
               AND time < coalesce(?4, 9e99) AND (?5 IS NULL OR instr(text, ?5)
                   OR instr(metadata -> '$.actions', ?6))""",
            (project, json.dumps(list(states)), session, before and before.timestamp(), *needles),
        )
        return [message_id for (message_id,) in rows]

    def changed_ids(self) -> set[str]:
        """Return the ids of the messages that a revision log entry names, unless undone.

        Such an entry has only the first of its messages as its subject, so the bodies are read.
        """
        rows = self._connection.execute(
            """SELECT value FROM messages CROSS JOIN log ON subject = messages.id
               CROSS JOIN bodies USING (n), json_each(body, '$.messages') WHERE undoes IS NULL
               AND NOT EXISTS (SELECT 1 FROM log AS undo WHERE undo.undoes = log.change)"""
        )
        return {message_id for (message_id,) in rows}

    def exportable(self, view: Visibility | None, *, forgotten: bool = False) -> Iterator[Message]:
        state = "state IN ('live', 'forgotten')" if forgotten else "state = 'live'"
        condition = f"project = :project AND {state}" if view else state
        rows = self._rows(condition, view.bindings if view else {})
        return (message for _, message in rows)

    def count(self, view: Visibility) -> int:
        query = f"SELECT count(*) FROM messages WHERE {_IS_LIVE}"
        return int(self._connection.execute(query, view.bindings).get)

    def exist(self, view: Visibility) -> bool:
        query = f"SELECT 1 FROM messages WHERE {_IS_LIVE} LIMIT 1"
        return bool(self._connection.execute(query, view.bindings).get)

    def add(self, message: Message) -> bool:
        """Store a message. Returns False if its id is known, even as forgotten or purged."""
        return bool(self.add_all([(message, TokenizedText.of(message.text))]))

    def add_all(self, messages: Iterable[tuple[Message, TokenizedText]]) -> set[str]:
        """Like `add`, for messages of one session. Returns the ids of those that were new.

        One that another device has forgotten already is stored as forgotten, and is not returned.
        """
        new: dict[str, tuple[Message, TokenizedText]] = {}
        for message, tokenized in messages:
            new.setdefault(message.id, (message, tokenized))
        for message_id in self.known(new):
            del new[message_id]
        if not new:
            return set()
        first, _ = next(iter(new.values()))
        session, tag, start = self._sessions.allocate_positions(
            first.project, first.session, first.host, len(new)
        )
        query = f"DELETE FROM awaited_messages WHERE {_HAS_ID} RETURNING id, state"
        awaited: dict[str, str] = dict(self._connection.execute(query, (json.dumps(list(new)),)))
        rows, bodies = [], []
        for position, (message, tokenized) in enumerate(new.values(), start):
            is_question, is_user = message.text.endswith(("?", "？")), message.role == "user"
            doc = message_doc_id(
                session, position, tokenized.size, asks=is_question, is_user=is_user
            )
            time, salt = message.time.timestamp(), new_salt()
            columns = (message.id, message.role, time, message.speaker, message.ref, message.text)
            unhashed = (message.project, message.session, awaited.get(message.id, message.state))
            rows.append((doc, *unhashed, metadata_to_json(message.metadata), salt, *columns))
            bodies.append((message.id, salt, message_body(columns)))
            self._unindexed[message.id] = doc, tokenized.terms, term_prefix(tag, message.role)
        self._connection.executemany(
            f"""INSERT INTO messages (doc, project, session, state, metadata, salt,
                {MESSAGE_COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)""",
            rows,
        )
        self._ledger.append_all("message", bodies)
        return new.keys() - awaited.keys()

    def flush_index(self) -> None:
        """Index the added messages in one batch.

        Any other statement between the inserts would make FTS5 flush a segment.
        """
        if self._unindexed:
            # A message may since have been rolled back with a savepoint, or purged.
            kept = (x for x, (state, _) in self.known(self._unindexed).items() if state != "purged")
            for entry in sorted((self._unindexed[x] for x in kept), key=lambda entry: entry[0]):
                self.index.add(*entry)
            self._unindexed.clear()

    def set_state(self, ids: Sequence[str], state: State, action: str, stamp: ChangeStamp) -> None:
        """Set the messages' state, and record that in one entry of the revision log.

        The entry's subject is the first message. It lists all the ids and contains no text.
        """
        if ids:
            self._log.append(ids[0], action, {"messages": ids, "state": state}, stamp)
            self._connection.executemany(
                "UPDATE messages SET state = ? WHERE id = ?", [(state, each) for each in ids]
            )

    def update_metadata(self, message_id: str, parsed: MessageMetadata) -> None:
        """Merge newly parsed metadata into a stored message, unless it is purged."""
        stored = self.stored([message_id]).get(message_id)
        if stored is None or stored.state is State.PURGED:
            return
        if (metadata := merge_metadata(stored.metadata, parsed)) != stored.metadata:
            query = "UPDATE messages SET metadata = ? WHERE id = ?"
            self._connection.execute(query, (metadata_to_json(metadata), message_id))
            self._queue_for_sync(message_id)

    def rewrite(self, message: Message) -> None:
        """Replace a stored message with its redacted form, and reindex it."""
        self.flush_index()
        time, salt = message.time.timestamp(), new_salt()
        columns = (message.id, message.role, time, message.speaker, message.ref, message.text)
        # The time is read back, since the digest must cover the stored value.
        doc, time, tag = self._connection.execute(
            f"""UPDATE messages SET speaker = ?4, ref = ?5, text = ?6, salt = ?7, metadata = ?8
                WHERE id = ?1 RETURNING doc, time,
                (SELECT tag FROM sessions WHERE n = doc >> {SESSION_SHIFT})""",
            (*columns, salt, metadata_to_json(message.metadata)),
        ).get
        body = message_body((*columns[:2], float(time), *columns[3:]))
        self._ledger.append("redacted", message.id, salt, body)
        self.index.remove([doc])
        self.index.add(doc, terms(message.text), term_prefix(tag, message.role))
        self._excerpts.invalidate_message(doc >> SESSION_SHIFT, message.id)

    def supersede(self, ids: Iterable[str]) -> None:
        """Hide misparsed messages. Like their insertion, this adds no revision log entry."""
        query = (
            "UPDATE messages SET state = 'superseded' WHERE id = ? AND state = 'live' RETURNING 1"
        )
        for message_id in ids:
            if self._connection.execute(query, (message_id,)).get:
                self._queue_for_sync(message_id)

    def superseded_by(self, ids: Sequence[str]) -> list[str]:
        """Return the ids of the misparsed forms that these messages replaced.

        That of a plan can be in the next session.
        """
        rows = self._connection.execute(
            """SELECT DISTINCT old.id FROM json_each(?) CROSS JOIN messages AS new ON new.id = value
               CROSS JOIN messages AS old ON old.project = new.project AND old.state = 'superseded'
               AND old.time BETWEEN new.time AND new.time + 86400
               WHERE old.time = new.time AND old.session = new.session
               OR length(new.text) > 100 AND instr(old.text, new.text)""",
            (json.dumps(ids),),
        )
        return [message_id for (message_id,) in rows]

    def of_entry(self, n: int) -> list[Message]:
        """Return the messages listed in row `n` of the revision log, except purged ones."""
        named = "SELECT value FROM bodies, json_each(body, '$.messages') WHERE n = :n"
        return self._select(f"id IN ({named}) AND state != 'purged'", {"n": n})

    def erase(self, ids: Sequence[str], action: str, stamp: ChangeStamp) -> set[str]:
        """Erase the text and keep the ids as tombstones. Returns the messages' sessions."""
        self.set_state(ids, State.PURGED, action, stamp)
        rows = self._connection.execute(
            """UPDATE messages
               SET text = '', speaker = NULL, ref = NULL, salt = NULL, metadata = NULL
               WHERE id IN (SELECT value FROM json_each(?)) RETURNING doc, session""",
            (json.dumps(ids),),
        )
        sessions: dict[int, str] = dict(rows)
        self.index.remove(list(sessions))
        self._excerpts.remove_retired({doc >> SESSION_SHIFT for doc in sessions})
        self._ledger.append_all("erased", [(message_id, b"", "") for message_id in ids])
        return set(sessions.values())

    def _queue_for_sync(self, message_id: str) -> None:
        """Queue the message for sync again, since other devices cannot reread its session log."""
        self._connection.execute("DELETE FROM remote_messages WHERE id = ?", (message_id,))

    def _select(self, condition: str, bindings: SqlBindings) -> list[Message]:
        return [message for _, message in self._rows(condition, bindings)]

    def _rows(self, condition: str, bindings: SqlBindings) -> Iterator[tuple[int, Message]]:
        rows = self._connection.execute(
            f"""SELECT doc, project, session, state, metadata, {MESSAGE_COLUMNS},
                       (SELECT host FROM sessions WHERE n = doc >> {SESSION_SHIFT})
                FROM messages WHERE {condition} ORDER BY doc""",
            bindings,
        )
        for doc, project, session, state, metadata, *columns, host in rows:
            message_id, role, time, speaker, ref, text = columns
            message = Message(
                id=message_id,
                project=project,
                session=session,
                host=host,
                role=role,
                state=State(state),
                time=datetime.fromtimestamp(time, UTC),
                speaker=speaker,
                ref=ref,
                text=text,
                metadata=metadata_from_json(metadata),
            )
            yield doc, message


def term_prefix(tag: int, role: str) -> str:
    """Return the prefix that partitions the term index by project tag and role."""
    return f"{tag}{role[0]}"
