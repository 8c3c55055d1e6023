"""A lock that is granted in order of arrival."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class FairLock:
    """A FIFO lock with a timeout.

    With `threading.Lock`, a thread that releases and acquires in a loop can starve others.
    """

    def __init__(self) -> None:
        self._queue: deque[object] = deque()
        self._condition = threading.Condition()

    def __len__(self) -> int:
        """How many threads hold the lock or wait for it."""
        return len(self._queue)

    @contextmanager
    def acquire(self, timeout: float) -> Iterator[bool]:
        """Hold the lock for the block. Yields whether it was acquired within `timeout`."""
        ticket = object()
        with self._condition:
            self._queue.append(ticket)
        try:
            with self._condition:
                acquired = self._condition.wait_for(lambda: self._queue[0] is ticket, timeout)
            yield acquired
        finally:
            with self._condition:
                self._queue.remove(ticket)
                self._condition.notify_all()
