"""Works through the queue's due sessions, and retries a failure a few times, with backoff."""

from contextlib import suppress

from afterword.distill import schedule
from afterword.distill.distiller import SPARE_SECONDS, Distiller
from afterword.errors import AfterwordError, DailyLimitReached, ProviderUnknown
from afterword.recall.embedding_backlog import EmbeddingBacklog
from afterword.records import now
from afterword.runtime.resources import Runtime
from afterword.store.distill_queue import QueuedSession

MAX_FAILURES = 5
"""After so many, a session leaves the queue. `afterword distill` can still do it."""

_FIRST_RETRY_SECONDS = 300.0
_MAX_RETRY_SECONDS = 6 * 3600.0
_RETRY_FACTOR = 3
_LIMIT_RETRY_SECONDS = 3600.0
# The rest of the daily limit is kept for notes.
_TRIGGERS_SHARE = 0.5


def work(distiller: Distiller, host: str) -> None:
    """Distill the host's due sessions, until one fails. Raises LibraryError."""
    runtime = distiller.runtime
    while entry := schedule.first_queued(runtime, host, distiller.folder):
        if schedule.seconds_until(entry) or not _distill(distiller, entry):
            return


def embed_notes(runtime: Runtime) -> None:
    """Embed new notes and triggers, so that the next prompt finds them by meaning."""
    with suppress(AfterwordError):
        if embedder := runtime.embedder():
            sum(EmbeddingBacklog(embedder).embed(runtime.database, history=False))


def _distill(distiller: Distiller, entry: QueuedSession) -> bool:
    """Distill one session, and return whether to go on to the next."""
    runtime = distiller.runtime
    with runtime.database.read() as tables:
        sessions = [
            x for x in tables.distilled.pending(None, entry.session) if x.host == entry.host
        ]
    try:
        for session in sessions:
            while True:
                # It has had another turn, or another worker has it, or `distill` is off now.
                if not (leased := _lease(runtime, entry)):
                    return True
                entry = leased
                if distiller.next_part(session, entry) is None:
                    break
                embed_notes(runtime)
    except ProviderUnknown:
        sessions = []
    except AfterwordError as error:
        _retry_later(runtime, entry, error)
        return False
    with runtime.database.write() as tables:
        tables.distill_queue.replace(entry, None)
    for session in sessions:
        with suppress(AfterwordError):
            distiller.next_triggers(session.project, entry, _TRIGGERS_SHARE)
            embed_notes(runtime)
    return True


def _lease(runtime: Runtime, entry: QueuedSession) -> QueuedSession | None:
    """Keep other workers off the session for one request. If this one dies, it is due again."""
    settings = runtime.layers().resolve()
    leased = entry._replace(due=now().timestamp() + settings.distill_timeout + SPARE_SECONDS)
    with runtime.database.write() as tables:
        return leased if settings.distill and tables.distill_queue.replace(entry, leased) else None


def _retry_later(runtime: Runtime, entry: QueuedSession, error: AfterwordError) -> None:
    """Postpone all of the host's sessions, since most causes would fail them too."""
    with runtime.database.write() as tables:
        if isinstance(error, DailyLimitReached):
            seconds, failures = _LIMIT_RETRY_SECONDS, entry.failures
        else:
            in_a_row = sum(x.host == entry.host for x in tables.distill_requests.failures())
            seconds = _FIRST_RETRY_SECONDS * _RETRY_FACTOR ** min(max(in_a_row - 1, 0), 9)
            seconds, failures = min(seconds, _MAX_RETRY_SECONDS), entry.failures + 1
        due = now().timestamp() + seconds
        retried = entry._replace(due=due, failures=failures) if failures < MAX_FAILURES else None
        tables.distill_queue.replace(entry, retried)
        tables.distill_queue.postpone(entry.host, due)
