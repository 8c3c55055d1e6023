"""Time spans of session logs that a harvest must skip, passed from one library to another.

Messages are identified by time alone, since even the hash of a short text can be brute-forced.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.tables import Tables
from afterword.text.secrets import REDACTED


class ExcludedSpan(NamedTuple):
    """The messages of a session after `since`, up to and including `until`."""

    session: str
    """Its `session_key`."""
    since: float
    until: float


def session_key(name: str) -> str:
    """Return an unkeyed hash of a session's name, which is the same in every library."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:20]


def excluded_spans(
    tables: Tables, project: str | None = None, *, forgotten: bool
) -> set[ExcludedSpan]:
    """Return the spans that were purged or redacted in this library or an earlier one.

    With `forgotten`, the spans of forgotten messages are included.
    """
    spans = {
        ExcludedSpan(*row) for row in tables.connection.execute("SELECT * FROM excluded_spans")
    }
    if project:
        keys = set(map(session_key, tables.sessions.numbers(project).values()))
        spans = {each for each in spans if each.session in keys}
    has_redacted = any(tables.blocklist.version())
    for each in [project] if project else tables.projects.ids():
        members = tables.projects.members(each)
        for number, name in tables.sessions.numbers(each).items():
            key = session_key(name)
            if cleared := tables.purge_cutoffs.latest(members, name):
                spans.add(ExcludedSpan(key, 0.0, cleared))
            excluded = _excluded_times(tables, number, forgotten=forgotten, redacted=has_redacted)
            spans.update(ExcludedSpan(key, *times) for times in excluded)
    return spans


def add(tables: Tables, spans: Iterable[ExcludedSpan]) -> None:
    tables.connection.executemany(
        "INSERT OR IGNORE INTO excluded_spans (session, since, until) VALUES (?, ?, ?)", list(spans)
    )


def excluded_times(tables: Tables, session: str, times: Collection[float]) -> set[float]:
    """Return those of a session log's message times that are excluded.

    A fork repeats its parent's messages under another session's name. These are matched by their
    exact times, except whole seconds, which other sessions can share.
    """
    rows = tables.connection.execute(
        """SELECT since, until FROM excluded_spans WHERE session = ?
           UNION SELECT until, until FROM excluded_spans
           WHERE until IN (SELECT value FROM json_each(?))""",
        (session_key(session), json.dumps([time for time in times if time % 1])),
    )
    spans: list[tuple[float, float]] = list(rows)
    return {x for x in times if any(since < x <= until or x == until for since, until in spans)}


def _excluded_times(
    tables: Tables, session: int, *, forgotten: bool, redacted: bool
) -> Iterator[tuple[float, float]]:
    """Yield a (since, until) pair for each message of the session that is to be excluded.

    A span starts at the previous message, since a hook dates a reply later than the log does.
    """
    rows = tables.connection.execute(
        f"""SELECT time, state = 'purged' OR ?2 AND state = 'forgotten'
                OR ?3 AND (instr(text, ?4) OR instr(coalesce(metadata, ''), ?4))
            FROM messages WHERE state != 'superseded'
            AND doc >= ?1 << {SESSION_SHIFT} AND doc < ?1 + 1 << {SESSION_SHIFT} ORDER BY time""",
        (session, forgotten, redacted, REDACTED),
    )
    previous = None
    for time, is_excluded in rows:
        if is_excluded:
            yield time if previous is None else previous, time
        previous = time
