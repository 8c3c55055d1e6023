"""Distills through a host's plugin, which alone can reach the host's model."""

import logging
import queue
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import NamedTuple

from afterword.distill import schedule
from afterword.distill.distiller import Distiller
from afterword.distill.providers.base import CHEAP, CHEAP_MODEL, Call, Completion, token_count
from afterword.distill.worker import work
from afterword.errors import DistillError, NotSent
from afterword.host_specs.registry import HOST_SPECS
from afterword.runtime.resources import Runtime

_POLL_SECONDS = 0.25
_SPARE_SECONDS = 10.0


class SideRequest(NamedTuple):
    """What the plugin is to send. Without a provider it goes to the one now in use."""

    system: str
    prompt: str
    max_tokens: int
    timeout_ms: int
    provider: str | None
    model: str | None
    prefer: str | None
    """A pattern. The provider's first model that matches it is used instead of `model`."""


class SideRequests:
    """Runs the worker on a thread, so that no turn waits, and passes on its requests."""

    def __init__(self, runtime: Runtime, host: str, catch_up: Callable[[], None]) -> None:
        """`catch_up` waits until the turns that have ended are stored."""
        self._runtime = runtime
        self._catch_up = catch_up
        self._host = host
        self._thread: threading.Thread | None = None
        self._has_failed = False
        self._outgoing: queue.SimpleQueue[tuple[Call, Future[Completion]]] = queue.SimpleQueue()
        self._sent: tuple[object, Future[Completion]] | None = None

    def poll(self, request_id: object, *, has_default: bool) -> SideRequest | float | None:
        """Return a request, or the seconds after which to ask again, or None if none will come.

        `has_default` is whether the plugin knows a provider for a session that names none.
        """
        with suppress(queue.Empty):
            call, answer = self._outgoing.get_nowait()
            if answer.set_running_or_notify_cancel():
                self._sent = request_id, answer
                return _side_request(call)
        if self._thread and self._thread.is_alive():
            return _POLL_SECONDS
        if self._has_failed:
            # The same session may still be due, so this waits for the next turn.
            self._has_failed = False
            return None
        entry = schedule.first_queued(self._runtime, self._host, None)
        if not entry or self._runtime.layers().resolve().distill_url:
            return None
        if not (entry.provider or has_default):
            return None
        if seconds := schedule.seconds_until(entry):
            return seconds
        self._catch_up()
        self._thread = threading.Thread(target=self._work, name="side requests", daemon=True)
        self._thread.start()
        return _POLL_SECONDS

    def answered(self, request_id: object, answer: Mapping[str, object]) -> None:
        """Take the `text` and `usage` for the request that `poll` returned, or its `failure`."""
        if not (self._sent and self._sent[0] == request_id):
            return
        (_, future), self._sent = self._sent, None
        text, usage = str(answer.get("text") or ""), answer.get("usage")
        if failure := answer.get("failure"):
            error = DistillError if text or answer.get("is_late") else NotSent
            future.set_exception(error(f"{HOST_SPECS[self._host].title} says: {failure}"))
        else:
            sent = token_count(usage, "inputTokens", "cacheReadTokens", "cacheWriteTokens")
            future.set_result(Completion(text, sent, token_count(usage, "outputTokens")))

    def _work(self) -> None:
        with closing(Runtime(self._runtime.locations)) as runtime:
            runtime.host_settings = self._runtime.host_settings
            try:
                work(Distiller(runtime, provider=self._complete), self._host)
            except Exception as error:  # noqa: BLE001 - the thread's top level
                self._has_failed = True
                logging.getLogger(__name__).warning("distill: %s", type(error).__name__)

    def _complete(self, call: Call) -> Completion:
        if call.settings.distill_url:
            raise NotSent("distill_url was set just now.")
        answer: Future[Completion] = Future()
        self._outgoing.put((call, answer))
        seconds = call.settings.distill_timeout
        try:
            return answer.result(seconds + _SPARE_SECONDS)
        except TimeoutError:
            error = NotSent if answer.cancel() else DistillError
            raise error(f"The plugin gave no answer within {seconds:g} s.") from None


def _side_request(call: Call) -> SideRequest:
    request, name = call.request, call.settings.distill_model
    return SideRequest(
        request.system,
        request.prompt,
        request.max_tokens,
        round(call.settings.distill_timeout * 1000),
        call.session.provider,
        call.session.model if name in (None, CHEAP) else name,
        CHEAP_MODEL.pattern if name == CHEAP else None,
    )
