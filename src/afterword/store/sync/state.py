"""The sync state: where the library syncs to, and what that remote still lacks."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import apsw

from afterword.records import State, now
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.memory_queries import IS_VERDICT
from afterword.store.revision_log import HEADER_AS_WRITTEN, PRUNE, VAULT, EntryHeader

SHARED_KEYS = ("identity", "vault")

_UNSENT_ENTRIES = """(
    WITH RECURSIVE devices (id) AS (
        SELECT min(device) FROM log UNION ALL
        SELECT (SELECT min(device) FROM log WHERE device > devices.id)
        FROM devices WHERE id NOT NULL)
    SELECT n FROM devices CROSS JOIN log ON device = devices.id
    AND seq > coalesce((SELECT seq FROM remote_entries WHERE device = devices.id), 0))"""
_UNSENT_MESSAGES = "messages WHERE state != 'purged' AND id NOT IN (SELECT id FROM remote_messages)"
# A candidate quotes history, so it is not synced unless it has been approved before.
_IS_CANDIDATE = """body ->> 'score' NOT NULL AND NOT EXISTS (
    SELECT 1 FROM log AS earlier JOIN bodies AS its ON its.n = earlier.n
    WHERE earlier.subject = log.subject AND earlier.n < log.n AND its.body ->> 'score' IS NULL)"""
# A verdict on an excerpt or a candidate is synced only with the history that it quotes.
_HAS_VERDICT = f"({IS_VERDICT} OR body ->> 'state' = 'rejected')"
_UNSENT_LIVE_MESSAGES = f"{_UNSENT_MESSAGES} AND state = 'live'"


@dataclass(frozen=True)
class SyncTarget:
    """The configured sync target, and the outcome of the last sync."""

    target: str
    history: bool
    synced: datetime | None
    failure: str | None
    warning: str | None


class SyncEntry(NamedTuple):
    """A revision log entry in transit. It has no body if that was erased or is local only."""

    header: EntryHeader
    digest: bytes
    chain: bytes
    body: tuple[bytes, str] | None


class SyncState:
    """Reads and writes the sync target, the shared keys and the unsent records."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def binding(self) -> SyncTarget | None:
        for target, history, synced, *outcome in self._connection.execute("SELECT * FROM remote"):
            time = synced and datetime.fromisoformat(synced)
            return SyncTarget(target, bool(history), time, *outcome)
        return None

    def bind(self, target: str, *, history: bool) -> None:
        self.unbind()
        query = "INSERT INTO remote (target, history) VALUES (?, ?)"
        self._connection.execute(query, (target, history))

    def set_history(self, *, history: bool) -> None:
        self._connection.execute("UPDATE remote SET history = ?", (history,))

    def unbind(self) -> None:
        self._connection.execute("DELETE FROM remote")

    def record_outcome(self, failure: str | None, warning: str | None) -> None:
        self._connection.execute(
            "UPDATE remote SET failure = ?1, warning = ?2, synced = iif(?1 IS NULL, ?3, synced)",
            (failure, warning, now().isoformat()),
        )

    def shared_keys(self) -> list[tuple[str, bytes]]:
        query = f"SELECT purpose, secret FROM keys WHERE purpose IN {SHARED_KEYS}"
        return list(self._connection.execute(query))

    def adopt_keys(self, keys: Iterable[tuple[str, bytes]]) -> None:
        """Store other libraries' keys under negative versions, which are only used for reading."""
        self._connection.executemany(
            """INSERT INTO keys (purpose, version, secret)
               SELECT ?1, (SELECT min(min(version), 0) - 1 FROM keys), ?2
               WHERE NOT EXISTS (SELECT 1 FROM keys WHERE secret = ?2)""",
            keys,
        )

    def unsent_entries(self, *, history: bool) -> Iterator[SyncEntry]:
        """Yield the revision log entries that the remote lacks.

        They can be of any device, since a restored library has some that its old device id never
        sent.
        """
        is_local_only = f"{_IS_CANDIDATE} AND NOT {_HAS_VERDICT}" if history else _IS_CANDIDATE
        return self._entries(f"n IN {_UNSENT_ENTRIES}", is_local_only)

    def sent_verdicts(self) -> Iterator[SyncEntry]:
        """Yield, with their text, the verdicts that the remote may have without it."""
        condition = f"n NOT IN {_UNSENT_ENTRIES} AND {_IS_CANDIDATE} AND {_HAS_VERDICT}"
        return self._entries(condition, "false")

    def _entries(self, condition: str, is_local_only: str) -> Iterator[SyncEntry]:
        rows = self._connection.execute(
            f"""SELECT {HEADER_AS_WRITTEN}, digest, chain, salt, iif({is_local_only}, NULL, body)
                FROM log LEFT JOIN bodies USING (n) WHERE {condition} ORDER BY n"""
        )
        for *header, digest, chain, salt, body in rows:
            yield SyncEntry(EntryHeader(*header), digest, chain, body and (salt, body))

    def unsent_messages(self, after: str | None = None) -> Iterator[str]:
        """Yield the ids of the messages that the remote lacks.

        Those after the message `after` come first, to save passing over the sent ones again.
        """
        execute = self._connection.execute
        start = execute("SELECT doc FROM messages WHERE id = ?", (after,)).get or 0
        for side in (">", "<="):
            query = f"SELECT id FROM {_UNSENT_MESSAGES} AND doc {side} ? ORDER BY doc"
            yield from (message_id for (message_id,) in execute(query, (start,)))

    def count_unsent(self, *, history: bool) -> int:
        sources = [_UNSENT_ENTRIES, *([_UNSENT_MESSAGES] if history else [])]
        return sum(self._connection.execute(f"SELECT count(*) FROM {x}").get for x in sources)

    def has_unsent_sessions(self) -> bool:
        return bool(self._connection.execute(f"SELECT 1 FROM {_UNSENT_LIVE_MESSAGES} LIMIT 1").get)

    def count_unsent_sessions(self) -> int:
        query = f"SELECT count(DISTINCT doc >> {SESSION_SHIFT}) FROM {_UNSENT_LIVE_MESSAGES}"
        return int(self._connection.execute(query).get)

    def count_sources(self) -> int:
        """Count the bound folders and legacy databases of all projects."""
        query = """SELECT (SELECT count(*) FROM sources WHERE is_bound)
                        + (SELECT count(DISTINCT path) FROM legacy_bindings)"""
        return int(self._connection.execute(query).get)

    def received_projects(self) -> list[str]:
        """Return the unlinked projects and the leaders of linked ones that sync has brought."""
        rows = self._connection.execute(
            """SELECT id FROM projects WHERE merged_into IS NULL AND (
                   SELECT min(n) FROM log WHERE subject = projects.id) IN (SELECT n FROM arrivals)
               ORDER BY name"""
        )
        return [project for (project,) in rows]

    def message_states(self) -> dict[str, State]:
        """Return the state that all devices' entries give each message that they name.

        Prunes are left out, since each device prunes its own history.
        """
        rows = self._connection.execute(
            f"""SELECT body -> 'messages', body ->> 'state' FROM log CROSS JOIN bodies USING (n)
                WHERE action NOT IN ('{PRUNE}', '{VAULT}')
                AND subject NOT IN (SELECT id FROM memories) AND body -> 'messages' NOT NULL
                ORDER BY body ->> 'state' = 'purged', clock, id"""
        )
        return {each: State(state) for ids, state in rows for each in json.loads(ids)}

    def await_messages(self, states: Mapping[str, State]) -> None:
        """Record states for absent messages, to apply if a harvest, import or sync adds them."""
        self._connection.execute(
            """INSERT INTO awaited_messages (id, state) SELECT key, value FROM json_each(?)
               WHERE key NOT IN (SELECT id FROM messages)
               ON CONFLICT DO UPDATE SET state = excluded.state WHERE state != excluded.state;
               DELETE FROM awaited_messages WHERE state = 'live'""",
            (json.dumps(states),),
        )

    def set_message_state(self, message_id: str, state: State) -> None:
        query = "UPDATE messages SET state = ? WHERE id = ?"
        self._connection.execute(query, (state, message_id))
