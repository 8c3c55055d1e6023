"""The usage log: what sessions did with memory. Its text is in `sent_text.py`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import groupby
from typing import Literal, NamedTuple

import apsw

from afterword.records import Message, now
from afterword.store.clock import CONFIRMED_AFTER
from afterword.store.ids import IdentityHasher
from afterword.text.escaping import replace_invalid_characters

RETENTION = timedelta(days=90)

UsageKind = Literal[
    "prompt", "delivery", "failure", "question", "search", "show", "tool", "reply", "counts"
]
"""`counts` has only the counts of triggers that no other event carried."""
UsageStage = Literal[
    "retrieved", "injected", "asked", "opened", "listed", "claimed", "claimed_unseen"
]
"""`listed`: mentioned in a tool's output. `claimed_unseen` is derived by reports, not stored."""

_IN_IDS = "IN (SELECT value FROM json_each(?))"


class RecordTouch(NamedTuple):
    """What one event did with one record, and which retrievers found the record."""

    record: str
    stage: UsageStage
    lanes: tuple[str, ...] = ()
    note: str = ""
    """A claim's label, or a marker that only the title was injected."""
    trigger: str | None = None
    """The recall trigger at which it was injected."""


class UsageEvent(NamedTuple):
    """One event of a session: a prompt, a delivery, a tool call or a reply."""

    kind: UsageKind
    session: str
    host: str
    time: float
    touches: Sequence[RecordTouch] = ()
    tokens: int = 0
    searched: bool = False
    message: str | None = None
    """The id that the prompt has in history, if it was captured."""
    fired: Mapping[str, int] | None = None
    """How often each recall trigger fired since the session's last event. `of` leaves it out."""
    row: int = 0
    """Its row, once it is stored."""


class UsageLog:
    """The `uses` and `touches` tables.

    A row keeps its original project, so pass all linked projects as `projects`.
    """

    def __init__(self, connection: apsw.Connection, identity: IdentityHasher) -> None:
        self._connection = connection
        self._identity = identity

    def add(self, project: str, use: UsageEvent, prompt: str = "") -> int:
        """Record an event, delete the expired ones, and return its row.

        Pass `prompt` if its message id is not known yet. Only its keyed hash is stored, for `link`.
        """
        prompt_hash = self._prompt_hash(prompt) if prompt else None
        # Retention is measured from an event at least a day old, since the clock may be ahead just
        # now.
        self._connection.execute(
            "DELETE FROM uses WHERE time < (SELECT max(time) FROM uses WHERE time <= ?) - ?",
            ((now() - CONFIRMED_AFTER).timestamp(), RETENTION.total_seconds()),
        )
        fired = json.dumps(use.fired) if use.fired else None
        n = self._connection.execute(
            """INSERT INTO uses
               (project, kind, session, host, time, tokens, searched, message, mark, fired)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING n""",
            (project, *use[:4], use.tokens, use.searched, use.message, prompt_hash, fired),
        ).get
        self._connection.executemany(
            """INSERT OR IGNORE INTO touches (use, record, stage, lanes, note, came_at)
               VALUES (?, ?, ?, ?, ?, ?)""",
            [(n, x.record, x.stage, " ".join(x.lanes), x.note, x.trigger) for x in use.touches],
        )
        return int(n)

    def link(self, message: Message, prompt: str) -> None:
        """Set the message id on the event of a prompt that a hook saw before it was captured."""
        unlinked = "SELECT 1 FROM uses WHERE session = ? AND mark NOT NULL LIMIT 1"
        if not self._connection.execute(unlinked, (message.session,)).get:
            return
        self._connection.execute(
            """UPDATE uses SET message = ?, mark = NULL WHERE n = (
                   SELECT n FROM uses WHERE session = ? AND mark = ? ORDER BY abs(time - ?))""",
            (message.id, message.session, self._prompt_hash(prompt), message.time.timestamp()),
        )

    def of(
        self, projects: Sequence[str], session: str | None = None, since: float = 0
    ) -> list[UsageEvent]:
        """Return the projects' events, oldest first."""
        rows = self._connection.execute(
            f"""SELECT n, kind, session, host, time, tokens, searched, message,
                       record, stage, lanes, note, came_at
                FROM uses LEFT JOIN touches ON use = n
                WHERE project {_IN_IDS} AND time >= ? AND {"session = ?" if session else "? ISNULL"}
                AND kind != 'counts'
                ORDER BY time, n, touches.rowid""",
            (json.dumps(projects), max(since, retention_start()), session),
        )
        events = []
        for event_row, group in groupby(rows, key=lambda row: row[:8]):
            n, kind, name, host, time, tokens, searched, message = event_row
            touches = [
                RecordTouch(x[8], x[9], tuple(x[10].split()), *x[11:]) for x in group if x[8]
            ]
            events.append(
                UsageEvent(kind, name, host, time, touches, tokens, bool(searched), message, row=n)
            )
        return events

    def trigger_counts(self, projects: Sequence[str], since: float) -> list[tuple[str, int, int]]:
        """Return each recall trigger with how often it fired and injected, most fired first."""
        rows = self._connection.execute(
            f"""SELECT name, sum(times), sum(injections) FROM (
                    SELECT key AS name, value AS times, 0 AS injections FROM uses, json_each(fired)
                    WHERE project {_IN_IDS} AND time >= ?2
                    UNION ALL
                    SELECT came_at, 0, count(DISTINCT n) FROM uses JOIN touches ON use = n
                    WHERE project IN (SELECT value FROM json_each(?1)) AND time >= ?2
                    AND came_at NOT NULL GROUP BY came_at)
                GROUP BY name ORDER BY sum(times) DESC, name""",
            (json.dumps(projects), since),
        )
        return list(rows)

    def event_times(self, projects: Sequence[str], record: str | None) -> list[tuple[str, float]]:
        """Return (session, time) of each turn, or each time `record` was shown. Latest first.

        Before a session's first prompt, each thing that it was sent counts as a turn.
        """
        is_turn = """?3 ISNULL AND (kind = 'prompt' OR kind NOT IN ('reply', 'counts')
            AND NOT EXISTS (SELECT 1 FROM uses AS other
            WHERE session = uses.session AND kind = 'prompt' AND time <= uses.time))"""
        is_shown = (
            "kind NOT IN ('prompt', 'reply') AND n IN (SELECT use FROM touches WHERE record = ?3)"
        )
        rows = self._connection.execute(
            f"""SELECT session, time FROM uses WHERE project {_IN_IDS} AND time >= ?2
                AND {is_shown if record else is_turn} ORDER BY time DESC""",
            (json.dumps(projects), retention_start(), record),
        )
        return list(rows)

    def sessions(self, projects: Sequence[str]) -> set[str]:
        query = f"SELECT DISTINCT session FROM uses WHERE project {_IN_IDS}"
        return {name for (name,) in self._connection.execute(query, (json.dumps(projects),))}

    def recalled_since(self, time: float) -> set[str]:
        """Return the ids of the records recalled since `time`.

        Every project counts, since a personal memory serves them all.
        """
        rows = self._connection.execute(
            """SELECT DISTINCT record FROM uses JOIN touches ON use = n WHERE time >= ?
               AND stage IN ('retrieved', 'injected', 'opened') AND lanes != 'save'""",
            (time,),
        )
        return {record for (record,) in rows}

    def ids_with_prefix(self, prefix: str) -> list[str]:
        rows = self._connection.execute(
            """SELECT DISTINCT record FROM touches
               WHERE record >= ?1 AND record < ?1 || '~' AND stage = 'retrieved'""",
            (prefix,),
        )
        return [record for (record,) in rows]

    def unattributed_calls(
        self, projects: Sequence[str], host: str, session: str
    ) -> list[tuple[int, str]]:
        """Return (row, record) of the tool calls that may belong to `session`.

        These are the host's calls since the session's last prompt, from sessions without any
        prompt.
        """
        rows = self._connection.execute(
            f"""SELECT n, record FROM uses AS call JOIN touches ON use = n
                WHERE project {_IN_IDS} AND host = ? AND kind IN ('search', 'show', 'tool')
                AND time >= (SELECT max(time) FROM uses WHERE session = ? AND kind = 'prompt')
                AND NOT EXISTS (
                    SELECT 1 FROM uses WHERE session = call.session AND kind = 'prompt')""",
            (json.dumps(projects), host, session),
        )
        return [(n, record) for n, record in rows]

    def reassign(self, rows: Iterable[int], session: str) -> None:
        query = f"UPDATE uses SET session = ? WHERE n {_IN_IDS}"
        self._connection.execute(query, (session, json.dumps(list(rows))))

    def erase_records(self, ids: Sequence[str]) -> None:
        """Remove references to these records. A prompt's row stays, as the start of its turn."""
        parameters = (json.dumps(ids),)
        self._connection.execute(f"DELETE FROM touches WHERE record {_IN_IDS}", parameters)
        self._connection.execute(
            f"UPDATE uses SET message = NULL WHERE message {_IN_IDS}", parameters
        )

    def erase(self, projects: Sequence[str], session: str | None) -> None:
        self._connection.execute(
            f"DELETE FROM uses WHERE project {_IN_IDS} AND session = coalesce(?, session)",
            (json.dumps(projects), session),
        )

    def _prompt_hash(self, prompt: str) -> str:
        return self._identity.digest("prompt", replace_invalid_characters(prompt).strip())


def retention_start() -> float:
    """Return the timestamp at which the retention period starts."""
    return (now() - RETENTION).timestamp()
