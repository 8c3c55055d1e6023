"""Embeds texts in a worker subprocess, whose exit returns the model's memory to the system."""

import math
import threading
import time
from collections.abc import Callable, Sequence

from afterword.embedding.model_folder import InstalledModel
from afterword.embedding.protocol import (
    Frame,
    FrameKind,
    batches,
    parse_unit_vectors,
    request_frame,
)
from afterword.embedding.worker_handle import Reply, WorkerHandle
from afterword.errors import ModelError

LOAD_SECONDS = 120.0
FIRST_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 300.0


class Encoder:
    """Embeds texts, restarting its worker with backoff when that fails.

    Thread-safe. Nothing runs until `start`, `submit` or `encode`.
    """

    def __init__(self, model: InstalledModel, *, idle_seconds: float = 600) -> None:
        self._model = model
        self._idle_seconds = idle_seconds
        self._state_lock = threading.Lock()  # Guards the fields below; never held while waiting.
        self._worker: WorkerHandle | None = None
        self._close_count = 0
        self._failure = ""
        self._backoff = 0.0
        self._retry_at = -math.inf

    @property
    def ready(self) -> bool:
        """Whether the model is loaded and its process alive. Never blocks."""
        worker = self._worker
        return worker is not None and worker.loaded and worker.ended_at is None

    @property
    def last_failure(self) -> str | None:
        """Why a worker last failed, if one has."""
        worker = self._worker
        return (worker and worker.failure) or self._failure or None

    def start(self) -> None:
        """Start loading, unless the worker is running or in backoff. `encode` reports failures."""
        with self._state_lock:
            self._ensure_worker()

    def encode(self, texts: Sequence[str], *, max_tokens: int, timeout: float) -> list[bytes]:
        """Return a unit vector for each text, in order, as little-endian float32.

        Only the first `max_tokens` of a text count, and never more than 512. `timeout` covers
        everything: waiting for other threads, loading the model and inference.

        Raises `ModelError` on a timeout, a crash or a malformed response.
        """
        deadline, close_count = _deadline(timeout), self._close_count
        vectors: list[bytes] = []
        for batch in batches(texts):
            request = request_frame(FrameKind.BATCH, batch, max_tokens)
            sent = self._send(request, close_count)
            vectors += self._receive(request, sent, len(batch), deadline, close_count)
        return vectors

    def submit(self, text: str, *, max_tokens: int, timeout: float) -> Callable[[], bytes]:
        """Start on a query, ahead of any `encode`. The result waits for its vector.

        Both raise as `encode` does. `timeout` counts from now.
        """
        deadline, close_count = _deadline(timeout), self._close_count
        request = request_frame(FrameKind.QUERY, [text], max_tokens)
        sent = self._send(request, close_count)
        return lambda: self._receive(request, sent, 1, deadline, close_count)[0]

    def close(self) -> None:
        """Stop the worker. Calls in progress fail; a later call starts a new worker."""
        with self._state_lock:
            worker, self._worker = self._worker, None
            self._close_count += 1
        if worker:
            worker.end()
            worker.join()

    def _send(self, request: Frame, close_count: int) -> tuple[WorkerHandle, Reply]:
        with self._state_lock:
            if self._close_count != close_count:
                raise ModelError("The embedding model was closed during the call. Try again.")
            worker = self._ensure_worker()
            if worker is None:
                raise self._model_error(self._failure)
        return worker, worker.send(request)

    def _receive(
        self,
        request: Frame,
        sent: tuple[WorkerHandle, Reply],
        count: int,
        deadline: float,
        close_count: int,
    ) -> list[bytes]:
        worker, reply = sent
        while (response := worker.receive(reply, deadline - time.monotonic())) is None:
            if worker.failure:
                raise self._model_error(worker.failure)
            if reply.was_loaded:
                # It may be hung, and a new one loads quickly. A load is left to finish.
                worker.end()
            if time.monotonic() >= deadline:
                raise ModelError(
                    "The embedding model did not answer in time. "
                    "Try again when the machine is less busy."
                )
            # The worker exited idle just as the request was sent, or another call gave it up.
            worker, reply = self._send(request, close_count)
        return self._parse_response(worker, response, count)

    def _parse_response(self, worker: WorkerHandle, response: bytes, count: int) -> list[bytes]:
        if (vectors := parse_unit_vectors(response, count, self._model.dimensions)) is None:
            failure = "it sent garbage: not the unit vectors that were asked for"
            worker.end(failure)
            raise self._model_error(failure)
        with self._state_lock:
            self._backoff = 0.0
        return vectors

    def _ensure_worker(self) -> WorkerHandle | None:
        """Return the worker, started if need be, or None during backoff. Needs `_state_lock`."""
        now = time.monotonic()
        if worker := self._worker:
            if not worker.loaded and now - worker.started_at > LOAD_SECONDS:
                worker.end(f"it did not load within {LOAD_SECONDS:g} s")
            if worker.ended_at is None:
                return worker
            if worker.failure:
                self._back_off(worker.failure, worker.ended_at)
            self._worker = None
        if now >= self._retry_at:
            try:
                self._worker = WorkerHandle(self._model.folder, self._idle_seconds)
            except OSError as error:
                self._back_off(f"its process could not be started: {error}", now)
        return self._worker

    def _back_off(self, failure: str, failed_at: float) -> None:
        self._failure = failure
        self._backoff = min(2 * self._backoff or FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        self._retry_at = failed_at + self._backoff

    def _model_error(self, failure: str) -> ModelError:
        return ModelError(
            f"The embedding model failed ({' '.join(failure.split())}). If this goes on, delete "
            f"{self._model.folder} and run `afterword model install`."
        )


def _deadline(timeout: float) -> float:
    return time.monotonic() + min(timeout, threading.TIMEOUT_MAX / 2)
