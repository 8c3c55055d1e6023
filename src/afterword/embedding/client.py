"""Embeds texts through a child process, which gives its memory back when it ends."""

import json
import math
import threading
import time
from collections.abc import Sequence

from afterword.embedding.fair_lock import FairLock
from afterword.embedding.installed import InstalledModel
from afterword.embedding.protocol import TEXTS_PER_TURN, unit_vectors, within_limits
from afterword.embedding.worker_handle import Child
from afterword.errors import ModelError

LOAD_SECONDS = 120.0
FIRST_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 300.0


class Encoder:
    """Turns texts into vectors. Thread-safe. Nothing runs until `start` or `encode`."""

    def __init__(self, model: InstalledModel, *, idle_seconds: float = 600) -> None:
        self._model = model
        self._idle_seconds = idle_seconds
        self._turns = FairLock()
        self._state = threading.Lock()  # Guards the fields below; never held while waiting.
        self._child: Child | None = None
        self._closings = 0
        self._failure = ""
        self._backoff = 0.0
        self._retry_at = -math.inf

    @property
    def ready(self) -> bool:
        """Whether the model is loaded and its process alive. Never blocks."""
        child = self._child
        return child is not None and child.loaded and child.ended_at is None

    @property
    def last_failure(self) -> str | None:
        """Why a child last failed, if one has."""
        child = self._child
        return (child and child.failure) or self._failure or None

    def start(self) -> None:
        """Begin loading, unless the child runs or has just failed. `encode` reports failures."""
        with self._state:
            self._running_child()

    def encode(self, texts: Sequence[str], *, max_tokens: int, timeout: float) -> list[bytes]:
        """One unit vector for each text, in order, as little-endian float32.

        Only the first `max_tokens` of a text count, and never more than 512. `timeout` covers
        everything: other threads' turns, the load and the work.

        Raises `ModelError` on a timeout, a crash or a malformed answer.
        """
        deadline = time.monotonic() + min(timeout, threading.TIMEOUT_MAX / 2)
        closings = self._closings
        cut, max_tokens = within_limits(texts, max_tokens)
        vectors: list[bytes] = []
        for start in range(0, len(cut), TEXTS_PER_TURN):
            with self._turns.turn(deadline - time.monotonic()) as acquired:
                part = cut[start : start + TEXTS_PER_TURN]
                answer = self._exchange(part, max_tokens, deadline, closings) if acquired else None
            if answer is None:
                raise ModelError(
                    f"The embedding model did not answer within {timeout:.3g} s. "
                    "Try again when the machine is less busy."
                )
            vectors += answer
        return vectors

    def close(self) -> None:
        """End the child. Calls in progress fail; a later one starts a new child."""
        with self._state:
            child, self._child = self._child, None
            self._closings += 1
        if child:
            child.end()
            child.join()

    def _exchange(
        self, texts: list[str], max_tokens: int, deadline: float, closings: int
    ) -> list[bytes] | None:
        """The vectors, or None at the deadline."""
        request = json.dumps([texts, max_tokens]).encode()
        # Comes round again only if the child went idle just as the request was sent.
        while (remaining := deadline - time.monotonic()) > 0:
            with self._state:
                if self._closings != closings:
                    raise ModelError("The embedding model was closed during the call. Try again.")
                child = self._running_child()
                if child is None:
                    raise self._failed(self._failure)
            was_loaded = child.loaded
            answer = child.ask(request, remaining)
            if answer is not None:
                return self._vectors(child, answer, len(texts))
            if child.failure:
                raise self._failed(child.failure)
            if was_loaded:
                # It may be hung, and a new one loads quickly. A load is left to finish.
                child.end()
        return None

    def _vectors(self, child: Child, answer: bytes, count: int) -> list[bytes]:
        if (vectors := unit_vectors(answer, count, self._model.dimensions)) is None:
            failure = "it sent garbage: not the unit vectors that were asked for"
            child.end(failure)
            raise self._failed(failure)
        with self._state:
            self._backoff = 0.0
        return vectors

    def _running_child(self) -> Child | None:
        """The child, started if need be, or None while backing off. Needs `_state`."""
        now = time.monotonic()
        if child := self._child:
            if not child.loaded and now - child.started_at > LOAD_SECONDS:
                child.end(f"it did not load within {LOAD_SECONDS:g} s")
            if child.ended_at is None:
                return child
            if child.failure:
                self._back_off(child.failure, child.ended_at)
            self._child = None
        if now >= self._retry_at:
            try:
                self._child = Child(self._model.folder, self._idle_seconds)
            except OSError as error:
                self._back_off(f"its process could not be started: {error}", now)
        return self._child

    def _back_off(self, failure: str, failed_at: float) -> None:
        self._failure = failure
        self._backoff = min(2 * self._backoff or FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        self._retry_at = failed_at + self._backoff

    def _failed(self, failure: str) -> ModelError:
        return ModelError(
            f"The embedding model failed ({' '.join(failure.split())}). If this goes on, delete "
            f"{self._model.folder} and run `afterword model install`."
        )
