"""Embeds batches on the worker's background threads, which give way to queries."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from afterword.embedding.inference import Cancellation, Cancelled, LoadedModel
from afterword.embedding.protocol import Frame, FrameKind, failure_frame

# About the time of a whole prompt, so that its keyword search has a core too.
_PAUSE_SECONDS = 0.01
# Bounded, or a stream of queries would starve the batches.
_MAX_INTERRUPTIONS = 3
# Not the lowest priority: the thread holds the GIL at times, and a query would wait for that.
_SECOND_THREAD_NICENESS = 10
# On a busy machine the second thread is slow, so a batch must not end with a text of its.
_LEFT_TO_FIRST_THREAD = 2


@dataclass
class _Batch:
    serial: int
    texts: Sequence[str]
    max_tokens: int
    vectors: dict[int, bytes] = field(default_factory=dict)


class BatchRunner:
    """Runs batches in order of arrival on up to two cores, and passes each response to `respond`.

    The threads share the model's weights.
    """

    def __init__(self, model: LoadedModel, respond: Callable[[Frame], None]) -> None:
        self._model = model
        self._respond = respond
        self._queue: deque[tuple[_Batch, int]] = deque()
        self._changed = threading.Condition()
        self._cancellation = Cancellation()
        self._resume_at = 0.0
        for is_second in (False, True)[: os.cpu_count() or 1]:
            threading.Thread(target=self._run, args=(is_second,), daemon=True).start()

    def add(self, serial: int, texts: Sequence[str], max_tokens: int) -> None:
        batch = _Batch(serial, texts, max_tokens)
        # Longest first, so that the threads finish together.
        order = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
        with self._changed:
            self._queue.extend((batch, index) for index in order)
            self._changed.notify_all()

    def give_way(self) -> None:
        """Interrupt the texts in progress, which start again after a short pause."""
        self._resume_at = time.monotonic() + _PAUSE_SECONDS
        running, self._cancellation = self._cancellation, Cancellation()
        running.terminate = True

    def _run(self, is_second: bool) -> None:
        if is_second:
            _lower_thread_priority()
        reserved = _LEFT_TO_FIRST_THREAD if is_second else 0
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: len(self._queue) > reserved)
                    batch, index = self._queue.popleft()
                self._finish(batch, index, self._encode(batch.texts[index], batch.max_tokens))
        except Exception as error:  # noqa: BLE001 - top level; onnxruntime's errors share no base
            self._respond(failure_frame(error))

    def _encode(self, text: str, max_tokens: int) -> bytes:
        for _ in range(_MAX_INTERRUPTIONS):
            if (pause := self._resume_at - time.monotonic()) > 0:
                time.sleep(pause)
            with suppress(Cancelled):
                return self._model.encode(text, max_tokens, self._cancellation)
        return self._model.encode(text, max_tokens)

    def _finish(self, batch: _Batch, index: int, vector: bytes) -> None:
        with self._changed:
            batch.vectors[index] = vector
            if len(batch.vectors) == len(batch.texts):
                body = b"".join(vector for _, vector in sorted(batch.vectors.items()))
                self._respond(Frame(FrameKind.VECTORS, batch.serial, body))


def _lower_thread_priority() -> None:
    # Only Linux has a niceness for each thread.
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(_SECOND_THREAD_NICENESS)
