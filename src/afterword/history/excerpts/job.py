"""Incrementally derives the excerpts of stale sessions."""

import math
import time
from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from afterword.history.excerpts import discussions, handoffs
from afterword.history.excerpts.exchanges import derive_exchanges, derive_instructions
from afterword.history.excerpts.fixes import derive_fixes
from afterword.history.excerpts.rounds import rounds_of
from afterword.recall.excerpts.priors import prior_logit
from afterword.records import Excerpt, ExcerptKind, Message
from afterword.store.database import Database
from afterword.store.history.doc_id import USER_BIT
from afterword.store.history.excerpts import IndexedExcerpt, StaleSession, terms_of
from afterword.store.tables import Tables

# Short transactions, so that a running host can write in between.
_BATCH_EXCERPTS = 600
_MAX_PROMPTS = 300


class _Window(NamedTuple):
    """The part of a session to derive again, preceded by some rounds of context."""

    messages: list[Message]
    since: float
    until: float | None
    is_whole: bool


def refresh_excerpts(database: Database, seconds: float = math.inf) -> None:
    """Derive the excerpts of stale sessions, latest first. Raises LibraryError.

    No further session is started after `seconds`.
    """
    deadline = time.monotonic() + seconds
    pending: list[StaleSession] = []
    has_more = True
    while pending or has_more:
        if not pending:
            with database.read() as tables:
                pending, has_more = tables.excerpts.stale_sessions(), False
            if not pending:
                return
        batch = list(_derive_batch(database, pending, deadline))
        with database.write() as tables, tables.excerpts.index.batch():
            for session, window, found in batch:
                tables.excerpts.replace_session(session, found, window.since, window.until)
                has_more |= window.until is not None
        if time.monotonic() > deadline:
            return


def prepare_for_index(excerpt: Excerpt, files: Collection[str] = ()) -> IndexedExcerpt:
    """Return the excerpt with its prior and index terms. A hand-off gets neither."""
    if excerpt.kind is ExcerptKind.HAND_OFF:
        return IndexedExcerpt(excerpt, ())
    return IndexedExcerpt(
        replace(excerpt, prior=prior_logit(excerpt, None)), terms_of(excerpt.text), files
    )


def _derive_batch(
    database: Database, pending: list[StaleSession], deadline: float
) -> Iterator[tuple[StaleSession, _Window, list[IndexedExcerpt]]]:
    """Pop sessions from `pending` and derive their excerpts, without the write lock."""
    size = 0
    while pending and size < _BATCH_EXCERPTS and (not size or time.monotonic() < deadline):
        session = pending.pop(0)
        with database.read() as tables:
            window = _load_window(tables, session)
        found = [prepare_for_index(each, files) for each, files in _derive(window) if each.parts]
        size += len(found) + 1
        yield session, window, found


def _load_window(tables: Tables, session: StaleSession) -> _Window:
    timeline = tables.messages.timeline(session.number)
    prompts = [moment for moment, doc in timeline if doc & USER_BIT]
    index = bisect_right(prompts, session.since)
    # Start one round earlier, which a new message may continue.
    since = prompts[index - 2] if index >= 2 else -math.inf
    until = next((x for x in prompts[index + _MAX_PROMPTS :] if x > session.since), None)
    is_whole = len(prompts) <= discussions.MAX_ROUNDS
    context = index - 2 - handoffs.LAST_ROUNDS
    start = -math.inf if is_whole or context < 0 else prompts[context]
    docs = [doc for moment, doc in timeline if start <= moment < (until or math.inf)]
    messages = tables.messages.by_docs(docs)
    return _Window([messages[doc] for doc in docs], since, until, is_whole)


def _derive(window: _Window) -> Iterator[tuple[Excerpt, Collection[str]]]:
    """Yield the window's excerpts, each with the files that it is about."""
    rounds = rounds_of(window.messages)
    yield from ((x, ()) for x in derive_fixes(rounds) if x.time.timestamp() >= window.since)
    for previous, current in zip([None, *rounds], rounds, strict=False):
        if current.time.timestamp() >= window.since:
            stated = derive_instructions(current)
            for each in (*stated, *derive_exchanges(current, previous, stated)):
                yield each, current.edited
    if window.is_whole and (found := discussions.derive_discussion(rounds)):
        yield found, {path for each in rounds for path in each.edited}
    if window.until is None and (found := handoffs.derive_hand_off(rounds)):
        yield found, ()
