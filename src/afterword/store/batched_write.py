"""Splits a long write into several transactions, so that other writers get the lock in between."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from types import TracebackType
from typing import Generic, Self, TypeVar

BATCH_SIZE = 200
HOLD_SECONDS = 0.25
# Longer than a waiting writer sleeps between its attempts, so that it gets the lock first.
_PAUSE_SECONDS = 0.04

_Txn = TypeVar("_Txn")
_Item = TypeVar("_Item")


def yield_lock() -> None:
    """Call between two write transactions, to let a waiting writer go first."""
    time.sleep(_PAUSE_SECONDS)


class BatchedWrite(Generic[_Txn]):
    """A write that commits between batches once it has had the lock for `HOLD_SECONDS`.

    A short write is still one transaction. A long one can be interrupted between batches, so
    running it again must finish it, and it must allow for what others write in between.
    """

    txn: _Txn
    """The open transaction, which `batches` replaces."""

    def __init__(
        self, begin: Callable[[], AbstractContextManager[_Txn]], *, is_atomic: bool = False
    ) -> None:
        self._begin = begin
        self._hold_seconds = math.inf if is_atomic else HOLD_SECONDS
        self._stack = ExitStack()
        self.commits = 0

    @classmethod
    def within(cls, txn: _Txn) -> Self:
        """Return a write that is part of the caller's transaction, and so never commits."""
        return cls(lambda: nullcontext(txn), is_atomic=True).__enter__()

    def __enter__(self) -> Self:
        self.txn = self._stack.enter_context(self._begin())
        self._deadline = time.monotonic() + self._hold_seconds
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._stack.__exit__(kind, error, trace)

    def batches(self, items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
        """Yield the items in batches. Read `txn` anew for each."""
        for start in range(0, len(items), BATCH_SIZE):
            if start and time.monotonic() >= self._deadline:
                self._stack.close()
                self.commits += 1
                yield_lock()
                self.__enter__()
            yield items[start : start + BATCH_SIZE]

    def each(self, items: Sequence[_Item]) -> Iterator[tuple[_Txn, _Item]]:
        """Yield each item with the transaction to use for it."""
        return ((self.txn, item) for batch in self.batches(items) for item in batch)
