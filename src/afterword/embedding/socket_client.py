"""A client for the embedding model that another process serves on a Unix socket.

One connection carries one QUERY or BATCH. The server at once responds READY, or IDLE if it has only
begun to load, and then VECTORS or FAILED unless there were no texts.
"""

import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from afterword.embedding.protocol import (
    Frame,
    FrameKind,
    batches,
    parse_unit_vectors,
    read_frame,
    request_frame,
    write_frame,
)
from afterword.embedding.socket_path import SocketAddress
from afterword.errors import ModelError

_HANDSHAKE_SECONDS = 0.3


class ServerUnavailable(ModelError):
    """No server is listening, or it exited in the middle of the call."""


class ServerUnresponsive(ServerUnavailable):
    """The server exists but does not respond, as when its host was suspended with Ctrl-Z."""


class EmbeddingClient:
    """An encoder that calls the server and never loads the model itself. Thread-safe."""

    def __init__(self, address: SocketAddress | None, dimensions: int) -> None:
        self._address = address
        self._dimensions = dimensions

    @property
    def ready(self) -> bool:
        """Whether the server's socket exists. Its model can still be loading."""
        return self._address is not None and self._address.socket.is_socket()

    def start(self) -> None:
        with suppress(ModelError):
            self.wake()

    def wake(self) -> bool:
        """Load the server's model, and return whether it was loaded. Raises `ServerUnavailable`."""
        return self._send(FrameKind.BATCH, [], 0).is_loaded()

    def encode(self, texts: Sequence[str], *, max_tokens: int, timeout: float) -> list[bytes]:
        """Embed on the server. Raises `ServerUnavailable`, or `ModelError` if its model fails."""
        deadline = time.monotonic() + timeout
        vectors: list[bytes] = []
        for batch in batches(texts):
            call = self._send(FrameKind.BATCH, batch, max_tokens)
            vectors += self._parse_response(call.response(deadline), len(batch))
        return vectors

    def submit(self, text: str, *, max_tokens: int, timeout: float) -> Callable[[], bytes]:
        """Start on a query. The result waits for its vector. Both raise as `encode` does."""
        deadline = time.monotonic() + timeout
        call = self._send(FrameKind.QUERY, [text], max_tokens)
        return lambda: self._parse_response(call.response(deadline), 1)[0]

    def close(self) -> None:
        """Nothing stays open between calls."""

    def _send(self, kind: FrameKind, texts: Sequence[str], max_tokens: int) -> "_Call":
        if self._address is None or not self.ready:
            raise ServerUnavailable("No running engine lends the embedding model.")
        return _Call(self._address, request_frame(kind, texts, max_tokens))

    def _parse_response(self, response: Frame, count: int) -> list[bytes]:
        if response.kind is FrameKind.FAILED:
            raise ModelError(response.body.decode(errors="replace"))
        if (vectors := parse_unit_vectors(response.body, count, self._dimensions)) is None:
            raise ModelError("The shared embedding model sent garbage. Restart the hosts.")
        return vectors


class _Call:
    """A request that has been sent. Its connection closes when it is read or dropped."""

    def __init__(self, address: SocketAddress, request: Frame) -> None:
        import socket  # Imported late: a hook that finds no server does not need it.

        with _translated_errors():
            self._connection = socket.socket(socket.AF_UNIX)
            weakref.finalize(self, self._connection.close)
            self._connection.settimeout(_HANDSHAKE_SECONDS)
            with address.open_path() as name:
                self._connection.connect(name)
            with self._connection.makefile("wb") as outgoing:
                write_frame(outgoing, request)

    def is_loaded(self) -> bool:
        with _translated_errors(), self._connection, self._connection.makefile("rb") as incoming:
            return _required(read_frame(incoming)).kind is FrameKind.READY

    def response(self, deadline: float) -> Frame:
        with _translated_errors(), self._connection, self._connection.makefile("rb") as incoming:
            _required(read_frame(incoming))
            self._connection.settimeout(max(deadline - time.monotonic(), 0.001))
            try:
                return _required(read_frame(incoming))
            except TimeoutError as error:
                raise ModelError("The shared embedding model did not answer in time.") from error


def _required(frame: Frame | None) -> Frame:
    if frame is None:
        raise ServerUnavailable("The engine that lent the embedding model has gone.")
    return frame


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (TimeoutError, BlockingIOError) as error:
        raise ServerUnresponsive("The engine that lends the model does not answer.") from error
    except (OSError, ValueError) as error:
        raise ServerUnavailable(
            f"The shared embedding model cannot be reached ({error})."
        ) from error
