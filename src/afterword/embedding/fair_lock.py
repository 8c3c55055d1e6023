"""A lock that is granted in order of arrival."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class FairLock:
    """With `threading.Lock`, a thread that releases and acquires in a loop can starve others."""

    def __init__(self) -> None:
        self._line: deque[object] = deque()
        self._moved = threading.Condition()

    def __len__(self) -> int:
        """How many threads hold the lock or wait for it."""
        return len(self._line)

    @contextmanager
    def turn(self, timeout: float) -> Iterator[bool]:
        """Yields whether the lock was acquired within `timeout`."""
        ticket = object()
        with self._moved:
            self._line.append(ticket)
        try:
            with self._moved:
                acquired = self._moved.wait_for(lambda: self._line[0] is ticket, timeout)
            yield acquired
        finally:
            with self._moved:
                self._line.remove(ticket)
                self._moved.notify_all()
