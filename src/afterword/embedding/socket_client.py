"""Uses the model that another process has loaded.

One connection carries one REQUEST. The lender at once answers READY, or IDLE if it has only begun
to load, and then VECTORS or FAILED unless there were no texts.
"""

import json
import time
from collections.abc import Sequence
from contextlib import suppress

from afterword.embedding.protocol import (
    TEXTS_PER_TURN,
    Frame,
    Kind,
    read_frame,
    unit_vectors,
    within_limits,
    write_frame,
)
from afterword.embedding.socket_path import Address
from afterword.errors import ModelError

_ANSWER_SECONDS = 0.3


class NoLender(ModelError):
    """Nobody is there, or it went away in the middle of the call."""


class SilentLender(NoLender):
    """It is there and does not answer, as when its host was suspended with Ctrl-Z."""


class Borrower:
    """Has the methods of `Encoder`, and never loads the model itself. Thread-safe."""

    def __init__(self, address: Address | None, dimensions: int) -> None:
        self._address = address
        self._dimensions = dimensions

    @property
    def ready(self) -> bool:
        """Whether a lender may be there. Its model can still be loading."""
        return self._address is not None and self._address.socket.is_socket()

    def start(self) -> None:
        with suppress(ModelError):
            self.wake()

    def wake(self) -> bool:
        """Have the lender load its model, and return whether it had already. Raises NoLender."""
        return self._exchange([], 0, time.monotonic() + _ANSWER_SECONDS)[0]

    def encode(self, texts: Sequence[str], *, max_tokens: int, timeout: float) -> list[bytes]:
        """Raises NoLender, or ModelError if the lender's model fails or is too slow."""
        deadline = time.monotonic() + timeout
        cut, max_tokens = within_limits(texts, max_tokens)
        parts = (cut[at : at + TEXTS_PER_TURN] for at in range(0, len(cut), TEXTS_PER_TURN))
        return [each for part in parts for each in self._exchange(part, max_tokens, deadline)[1]]

    def close(self) -> None:
        """Nothing stays open between calls."""

    def _exchange(
        self, texts: list[str], max_tokens: int, deadline: float
    ) -> tuple[bool, list[bytes]]:
        if self._address is None or not self.ready:
            raise NoLender("No running engine lends the embedding model.")
        import socket  # A hook with nobody to borrow from has no need of it.

        state = answer = None
        try:
            with socket.socket(socket.AF_UNIX) as line, line.makefile("rb") as incoming:
                line.settimeout(_ANSWER_SECONDS)
                with self._address.name() as name:
                    line.connect(name)
                with line.makefile("wb") as outgoing:
                    request = json.dumps([texts, max_tokens]).encode()
                    write_frame(outgoing, Frame(Kind.REQUEST, body=request))
                state = read_frame(incoming)
                if state and texts:
                    line.settimeout(max(deadline - time.monotonic(), 0.001))
                    answer = read_frame(incoming)
        except (TimeoutError, BlockingIOError) as error:
            if state is None:
                raise SilentLender("The engine that lends the model does not answer.") from error
            raise ModelError("The shared embedding model did not answer in time.") from error
        except (OSError, ValueError) as error:
            raise NoLender(f"The shared embedding model cannot be reached ({error}).") from error
        if state is None or (texts and answer is None):
            raise NoLender("The engine that lent the embedding model has gone.")
        return state.kind is Kind.READY, self._vectors(answer, len(texts)) if answer else []

    def _vectors(self, answer: Frame, count: int) -> list[bytes]:
        if answer.kind is Kind.FAILED:
            raise ModelError(answer.body.decode(errors="replace"))
        if (vectors := unit_vectors(answer.body, count, self._dimensions)) is None:
            raise ModelError("The shared embedding model sent garbage. Restart the hosts.")
        return vectors
