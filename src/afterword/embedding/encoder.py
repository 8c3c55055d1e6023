"""Embeds texts in a worker subprocess, whose exit returns the model's memory to the system."""

import json
import math
import threading
import time
from collections.abc import Sequence

from afterword.embedding.fair_lock import FairLock
from afterword.embedding.model_folder import InstalledModel
from afterword.embedding.protocol import BATCH_SIZE, parse_unit_vectors, truncate_inputs
from afterword.embedding.worker_handle import WorkerHandle
from afterword.errors import ModelError

LOAD_SECONDS = 120.0
FIRST_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 300.0


class Encoder:
    """Embeds texts, restarting its worker with backoff when that fails.

    Thread-safe. Nothing runs until `start` or `encode`.
    """

    def __init__(self, model: InstalledModel, *, idle_seconds: float = 600) -> None:
        self._model = model
        self._idle_seconds = idle_seconds
        self._request_lock = FairLock()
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
        deadline = time.monotonic() + min(timeout, threading.TIMEOUT_MAX / 2)
        close_count = self._close_count
        truncated, max_tokens = truncate_inputs(texts, max_tokens)
        vectors: list[bytes] = []
        for start in range(0, len(truncated), BATCH_SIZE):
            with self._request_lock.acquire(deadline - time.monotonic()) as acquired:
                batch = truncated[start : start + BATCH_SIZE]
                response = (
                    self._encode_batch(batch, max_tokens, deadline, close_count)
                    if acquired
                    else None
                )
            if response is None:
                raise ModelError(
                    f"The embedding model did not answer within {timeout:.3g} s. "
                    "Try again when the machine is less busy."
                )
            vectors += response
        return vectors

    def close(self) -> None:
        """Stop the worker. Calls in progress fail; a later call starts a new worker."""
        with self._state_lock:
            worker, self._worker = self._worker, None
            self._close_count += 1
        if worker:
            worker.end()
            worker.join()

    def _encode_batch(
        self, texts: list[str], max_tokens: int, deadline: float, close_count: int
    ) -> list[bytes] | None:
        """Send one batch to the worker, and return its vectors, or None at the deadline."""
        request = json.dumps([texts, max_tokens]).encode()
        # Repeats only if the worker exited idle just as the request was sent.
        while (remaining := deadline - time.monotonic()) > 0:
            with self._state_lock:
                if self._close_count != close_count:
                    raise ModelError("The embedding model was closed during the call. Try again.")
                worker = self._ensure_worker()
                if worker is None:
                    raise self._model_error(self._failure)
            was_loaded = worker.loaded
            response = worker.request(request, remaining)
            if response is not None:
                return self._parse_response(worker, response, len(texts))
            if worker.failure:
                raise self._model_error(worker.failure)
            if was_loaded:
                # It may be hung, and a new one loads quickly. A load is left to finish.
                worker.end()
        return None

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
