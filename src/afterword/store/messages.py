"""History: the messages of past sessions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import apsw

from afterword.records import Message, State
from afterword.store.chain import new_salt
from afterword.store.index import Bindings, Index
from afterword.store.ledger import MESSAGE_COLUMNS, Ledger, message_body
from afterword.store.log import Log, Stamp
from afterword.store.sessions import POSITION_STEP, SESSION_SHIFT, USER_BIT, Sessions
from afterword.store.view import View

MAX_MESSAGE_BYTES = 1024 * 1024

IS_SEARCHABLE = """project = :project AND state = 'live'
                   AND NOT (session IS :session AND time > :visible_since)"""
_IS_LIVE = "project = :project AND state = 'live'"


def within_limit(text: str) -> str:
    if len(text) * 4 <= MAX_MESSAGE_BYTES:
        return text
    return text.encode()[:MAX_MESSAGE_BYTES].decode(errors="ignore")


class Messages:
    def __init__(
        self, connection: apsw.Connection, log: Log, ledger: Ledger, sessions: Sessions
    ) -> None:
        self._connection = connection
        self._log = log
        self._ledger = ledger
        self._sessions = sessions
        self.index = Index(connection, "message", "messages")

    def get(self, message_id: str) -> Message | None:
        return next(iter(self._select("id = :id", {"id": message_id})), None)

    def by_docs(self, docs: Iterable[int]) -> dict[int, Message]:
        wanted = {"docs": json.dumps(list(docs))}
        return dict(self._rows("doc IN (SELECT value FROM json_each(:docs))", wanted))

    def known(self, ids: Iterable[str]) -> dict[str, tuple[State, str]]:
        """The state and session of each of these messages that has been here."""
        rows = self._connection.execute(
            "SELECT id, state, session FROM messages WHERE id IN (SELECT value FROM json_each(?))",
            (json.dumps(list(ids)),),
        )
        return {message_id: (State(state), session) for message_id, state, session in rows}

    def around(self, message: Message, reach: int) -> list[Message]:
        """The message among its live neighbours, in the order in which they were said."""
        doc = self._connection.execute("SELECT doc FROM messages WHERE id = ?", (message.id,)).get
        first = (doc & ~USER_BIT) - reach * POSITION_STEP
        span = {"first": first, "last": (doc | USER_BIT) + reach * POSITION_STEP, "doc": doc}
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
        holding: str | None = None,
        states: Iterable[State] = (State.LIVE, State.FORGOTTEN),
    ) -> list[str]:
        """The ids of a project's messages, or of those that meet each given condition."""
        rows = self._connection.execute(
            """SELECT id FROM messages WHERE project = ?1
               AND state IN (SELECT value FROM json_each(?2)) AND (?3 IS NULL OR session = ?3)
               AND time < coalesce(?4, 9e99) AND (?5 IS NULL OR instr(text, ?5))""",
            (project, json.dumps(list(states)), session, before and before.timestamp(), holding),
        )
        return [message_id for (message_id,) in rows]

    def exportable(self, view: View | None) -> Iterator[Message]:
        rows = self._rows(_IS_LIVE, view.bindings) if view else self._rows("state = 'live'", {})
        return (message for _, message in rows)

    def count(self, view: View) -> int:
        query = f"SELECT count(*) FROM messages WHERE {_IS_LIVE}"
        return int(self._connection.execute(query, view.bindings).get)

    def add(self, message: Message) -> bool:
        """False if the id is known, which includes a message that was forgotten or purged."""
        session = self._sessions.ensure(message.project, message.session, message.host)
        first, following = session << SESSION_SHIFT, session + 1 << SESSION_SHIFT
        last = self._connection.execute(
            "SELECT max(doc) FROM messages WHERE doc >= ? AND doc < ?", (first, following)
        ).get
        # A few numbers stay free at the start, so that no window reaches into another session.
        doc = ((last or first + 64) & ~USER_BIT) + POSITION_STEP + (message.role == "user")
        time, salt = message.time.timestamp(), new_salt()
        columns = (message.id, message.role, time, message.speaker, message.ref, message.text)
        self._connection.execute(
            f"""INSERT INTO messages (doc, project, session, state, salt, {MESSAGE_COLUMNS})
                VALUES (?,?,?,?,?,?,?,?,?,?,?) ON CONFLICT (id) DO NOTHING""",
            (doc, message.project, message.session, message.state, salt, *columns),
        )
        if not self._connection.changes():
            return False
        self._ledger.append("message", message.id, salt, message_body(columns))
        self.index.add(doc, message.text)
        return True

    def set_state(self, ids: Sequence[str], state: State, action: str, stamp: Stamp) -> None:
        """One entry of the log, filed under the first message, names them all and has no text."""
        if ids:
            self._log.append(ids[0], action, {"messages": ids, "state": state}, stamp)
            self._connection.executemany(
                "UPDATE messages SET state = ? WHERE id = ?", [(state, each) for each in ids]
            )

    def of_entry(self, n: int) -> list[Message]:
        """The messages that log row `n` named, unless they have been purged."""
        named = "SELECT value FROM bodies, json_each(body, '$.messages') WHERE n = :n"
        return self._select(f"id IN ({named}) AND state != 'purged'", {"n": n})

    def erase(self, ids: Sequence[str], action: str, stamp: Stamp) -> set[str]:
        """Erase the text and keep the ids as tombstones. Returns the messages' sessions."""
        self.set_state(ids, State.PURGED, action, stamp)
        rows = self._connection.execute(
            """UPDATE messages SET text = '', speaker = NULL, ref = NULL, salt = NULL
               WHERE id IN (SELECT value FROM json_each(?)) RETURNING doc, session""",
            (json.dumps(ids),),
        )
        sessions: dict[int, str] = dict(rows)
        self.index.remove(list(sessions))
        for message_id in ids:
            self._ledger.append("erased", message_id)
        return set(sessions.values())

    def _select(self, condition: str, bindings: Bindings) -> list[Message]:
        return [message for _, message in self._rows(condition, bindings)]

    def _rows(self, condition: str, bindings: Bindings) -> Iterator[tuple[int, Message]]:
        rows = self._connection.execute(
            f"""SELECT doc, project, session, state, {MESSAGE_COLUMNS},
                       (SELECT host FROM sessions WHERE n = doc >> {SESSION_SHIFT})
                FROM messages WHERE {condition} ORDER BY doc""",
            bindings,
        )
        for doc, project, session, state, message_id, role, time, speaker, ref, text, host in rows:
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
            )
            yield doc, message
