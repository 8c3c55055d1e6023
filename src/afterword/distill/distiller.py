"""Sends requests for notes and triggers one at a time, within the daily limit, and logs each."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from afterword.distill import notes, trigger_phrases
from afterword.distill.providers.base import Call, Completion, Provider, complete
from afterword.distill.request import Task
from afterword.errors import AfterwordError, DailyLimitReached, DistillError, LibraryBusy, NotSent
from afterword.files import try_lock
from afterword.runtime.resources import Runtime
from afterword.store.distill_queue import QueuedSession
from afterword.store.distill_requests import limit_flag
from afterword.store.history.distilled import PendingSession
from afterword.text.escaping import replace_invalid_characters
from afterword.text.secrets import redact
from afterword.text.titles import truncate
from afterword.text.token_estimate import estimate_tokens

SPARE_SECONDS = 60.0
"""What preparing a request and storing its answer may take, beside `distill_timeout`."""

_MAX_CAUSE_CHARACTERS = 300


@dataclass(frozen=True)
class Distiller:
    """Each method sends at most one request, and can raise AfterwordError."""

    runtime: Runtime
    folder: Path | None = None
    """The folder of the sessions' project, if they are all of one."""
    provider: Provider = complete
    is_limited: bool = True

    def next_part(self, session: PendingSession, origin: QueuedSession) -> int | None:
        """Distill the session's next part. Return how many notes it gave, or None at its end."""
        with self._lock():
            task = notes.next_task(self.runtime, session)
            return self._send(task, session.project, origin, counts_notes=True) if task else None

    def next_triggers(self, project: str, origin: QueuedSession, share: float = 1.0) -> int | None:
        """Add triggers to a batch of memories. Return to how many, or None if none is left.

        They go where the session `origin` went, and may use `share` of the daily limit.
        """
        with self._lock():
            task = next(trigger_phrases.tasks_for(self.runtime, project), None)
            return self._send(task, project, origin, share) if task else None

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Keep two processes from asking the same, or from passing the limit together."""
        seconds = self.runtime.layers().resolve().distill_timeout + SPARE_SECONDS
        with try_lock(self.runtime.locations.data_dir / "distill.lock", seconds) as has_lock:
            if not has_lock:
                raise LibraryBusy("Another process is still taking notes. Try again later.")
            yield

    def _send(
        self,
        task: Task,
        project: str,
        origin: QueuedSession,
        share: float = 1.0,
        *,
        counts_notes: bool = False,
    ) -> int:
        request, settings = task.request, self.runtime.layers().resolve()
        number = self._begin(origin.host, project, request.tokens, share)
        failure: AfterwordError | None = None
        answer, written = Completion(""), 0
        try:
            answer = self.provider(Call(request, origin, settings, self.folder))
            written = task.store(answer.text)
        except AfterwordError as error:
            failure = error
        except Exception as error:  # noqa: BLE001 - unlogged, it would be paid for again and again
            failure = DistillError(f"The answer could not be handled ({type(error).__name__}).")
        sent = 0 if isinstance(failure, NotSent) else answer.sent or request.tokens
        received = answer.received or estimate_tokens(replace_invalid_characters(answer.text))
        with self.runtime.database.write() as tables:
            cause = _cause(failure, tables.blocklist.redact) if failure else None
            tables.distill_requests.end(number, sent, received, written * counts_notes, cause)
        if failure:
            raise type(failure)(cause) from None
        return written

    def _begin(self, host: str, project: str, tokens: int, share: float) -> int:
        """Log a request, and return its number. Raises DailyLimitReached."""
        limit = self.runtime.layers().resolve().distill_daily_tokens
        with self.runtime.database.write() as tables:
            spent = tables.distill_requests.spent_today()
            if not self.is_limited or spent + tokens <= share * limit:
                return tables.distill_requests.begin(host, project, tokens)
            if spent + tokens > limit:
                tables.flags.add(*limit_flag(limit))
        raise DailyLimitReached(
            f"The next request would pass the daily limit of {limit:,} tokens "
            f"(distill_daily_tokens), of which {spent:,} are spent."
        )


def _cause(error: AfterwordError, redact_blocked: Callable[[str], str]) -> str:
    """Return an error's message as it may be stored. A provider's can quote anything."""
    text = redact_blocked(redact(replace_invalid_characters(str(error))))
    return truncate(" ".join(text.split()), _MAX_CAUSE_CHARACTERS)
