"""History: the messages of past sessions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import apsw

from afterword.records import Message, State
from afterword.store.index import Bindings, Index
from afterword.store.log import PURGE, Log, Stamp
from afterword.store.view import View

IS_SEARCHABLE = "project = :project AND state = 'live'"


class Messages:
    def __init__(self, connection: apsw.Connection, log: Log) -> None:
        self._connection = connection
        self._log = log
        self.index = Index(connection, "message", "messages")

    def get(self, message_id: str) -> Message | None:
        return next((message for _, message in self._rows("id = :id", {"id": message_id})), None)

    def by_docs(self, docs: Iterable[int]) -> dict[int, Message]:
        wanted = {"docs": json.dumps(list(docs))}
        return dict(self._rows("doc IN (SELECT value FROM json_each(:docs))", wanted))

    def exportable(self, view: View | None) -> Iterator[Message]:
        rows = (
            self._rows(IS_SEARCHABLE, view.bindings) if view else self._rows("state = 'live'", {})
        )
        return (message for _, message in rows)

    def count(self, view: View) -> int:
        query = f"SELECT count(*) FROM messages WHERE {IS_SEARCHABLE}"
        return int(self._connection.execute(query, view.bindings).get)

    def add(self, message: Message) -> bool:
        """False if the id is known, which includes a message that was forgotten or purged."""
        doc = self._connection.execute(
            """INSERT OR IGNORE INTO messages
               (id, project, session, role, state, time, speaker, ref, text)
               VALUES (?,?,?,?,?,?,?,?,?) RETURNING doc""",
            (
                message.id,
                message.project,
                message.session,
                message.role,
                message.state,
                message.time.timestamp(),
                message.speaker,
                message.ref,
                message.text,
            ),
        ).get
        if doc is not None:
            self.index.add(doc, message.text)
        return doc is not None

    def set_state(
        self, messages: Sequence[Message], state: State, action: str, stamp: Stamp
    ) -> list[Message]:
        """One entry of the log, filed under the first message, names them all and has no text."""
        ids = [message.id for message in messages]
        if ids:
            self._log.append(ids[0], action, {"messages": ids, "state": state}, stamp)
            self._connection.executemany(
                "UPDATE messages SET state = ? WHERE id = ?", [(state, each) for each in ids]
            )
        return [replace(message, state=state) for message in messages]

    def of_entry(self, n: int) -> list[Message]:
        """The messages that log row `n` named, unless they have been purged."""
        named = "SELECT value FROM bodies, json_each(body, '$.messages') WHERE n = :n"
        rows = self._rows(f"id IN ({named}) AND state != 'purged'", {"n": n})
        return [message for _, message in rows]

    def purge(self, message: Message, stamp: Stamp) -> Message:
        self.set_state([message], State.PURGED, PURGE, stamp)
        doc = self._connection.execute(
            """UPDATE messages SET text = '', speaker = NULL, ref = NULL
               WHERE id = ? RETURNING doc""",
            (message.id,),
        ).get
        self.index.remove(doc)
        return replace(message, state=State.PURGED, text="", speaker=None, ref=None)

    def _rows(self, condition: str, bindings: Bindings) -> Iterator[tuple[int, Message]]:
        rows = self._connection.execute(
            f"""SELECT doc, id, project, session, role, state, time, speaker, ref, text
                FROM messages WHERE {condition} ORDER BY doc""",
            bindings,
        )
        for doc, message_id, project, session, role, state, time, speaker, ref, text in rows:
            message = Message(
                id=message_id,
                project=project,
                session=session,
                role=role,
                state=State(state),
                time=datetime.fromtimestamp(time, UTC),
                speaker=speaker,
                ref=ref,
                text=text,
            )
            yield doc, message
