"""History: the messages of past sessions."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

import apsw

from afterword.records import Message, State
from afterword.store.index import Bindings, Index
from afterword.store.view import View

IS_SEARCHABLE = "project = :project AND state = 'live'"


class Messages:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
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

    def set_state(self, message: Message, state: State) -> Message:
        self._connection.execute("UPDATE messages SET state = ? WHERE id = ?", (state, message.id))
        return replace(message, state=state)

    def purge(self, message: Message) -> Message:
        doc = self._connection.execute(
            """UPDATE messages SET state = 'purged', text = '', speaker = NULL, ref = NULL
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
