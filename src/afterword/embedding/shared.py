"""One loaded model for all of a user's running engines."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from afterword.embedding.client import Encoder
from afterword.embedding.installed import InstalledModel
from afterword.embedding.socket_client import Borrower, NoLender, SilentLender
from afterword.embedding.socket_path import Address
from afterword.embedding.socket_server import Lender
from afterword.errors import ModelError

STANDBY_SECONDS = 1.0
_SHUN_SECONDS = 30.0

T = TypeVar("T")


class SharedEncoder:
    """Has the methods of `Encoder`. It lends the model if nobody does, and otherwise borrows it.

    Where neither works it loads a model of its own.
    """

    def __init__(self, model: InstalledModel, address: Address, *, idle_seconds: float) -> None:
        self._address = address
        self._own = Encoder(model, idle_seconds=idle_seconds)
        self._borrower = Borrower(address, model.dimensions)
        self._lender: Lender | None = None
        self._changing = threading.Lock()
        self._closed = threading.Event()
        self._shunned_until = -math.inf
        self._lends()
        threading.Thread(target=self._stand_by, name="afterword-standby", daemon=True).start()

    @property
    def ready(self) -> bool:
        return not self._closed.is_set() and self._use(self._borrower.wake, lambda: self._own.ready)

    def start(self) -> None:
        with suppress(ModelError):
            self._use(self._borrower.wake, self._own.start)

    def encode(self, texts: Sequence[str], *, max_tokens: int, timeout: float) -> list[bytes]:
        deadline = time.monotonic() + timeout

        def with_(encoder: Borrower | Encoder) -> list[bytes]:
            return encoder.encode(texts, max_tokens=max_tokens, timeout=deadline - time.monotonic())

        return self._use(lambda: with_(self._borrower), lambda: with_(self._own))

    def close(self) -> None:
        """For good, unlike an `Encoder`."""
        with self._changing:
            self._closed.set()
            if self._lender:
                self._lender.close()
        self._own.close()

    def _use(self, borrowed: Callable[[], T], own: Callable[[], T]) -> T:
        if self._closed.is_set():
            raise ModelError("The embedding model was closed. Try again.")
        if self._lender is None and time.monotonic() >= self._shunned_until:
            # Twice, since a third engine may have taken over from the lender that has gone.
            for _ in range(2):
                try:
                    return borrowed()
                except SilentLender:
                    self._shunned_until = time.monotonic() + _SHUN_SECONDS
                    break
                except NoLender:
                    if self._lends():
                        break
        return own()

    def _stand_by(self) -> None:
        """Take over even while this engine has no use for the model, since hooks do."""
        while not self._closed.wait(STANDBY_SECONDS):
            self._lends()

    def _lends(self) -> bool:
        with self._changing:
            if self._closed.is_set():
                return False
            if self._lender and not self._lender.is_reachable:
                self._lender.close()
                self._lender = None
            with suppress(OSError):
                self._lender = self._lender or Lender(self._address, self._own)
            return self._lender is not None
