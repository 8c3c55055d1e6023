"""A client for the embedding model that another process serves on a Unix socket.

One connection carries one REQUEST. The server at once responds READY, or IDLE if it has only begun
to load, and then VECTORS or FAILED unless there were no texts.
"""

import json
import time
from collections.abc import Sequence
from contextlib import suppress

from afterword.embedding.protocol import (
    BATCH_SIZE,
    Frame,
    FrameKind,
    parse_unit_vectors,
    read_frame,
    truncate_inputs,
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
        return self._request([], 0, time.monotonic() + _HANDSHAKE_SECONDS)[0]

    def encode(self, texts: Sequence[str], *, max_tokens: int, timeout: float) -> list[bytes]:
        """Embed on the server. Raises `ServerUnavailable`, or `ModelError` if its model fails."""
        deadline = time.monotonic() + timeout
        truncated, max_tokens = truncate_inputs(texts, max_tokens)
        batches = (
            truncated[start : start + BATCH_SIZE] for start in range(0, len(truncated), BATCH_SIZE)
        )
        return [each for batch in batches for each in self._request(batch, max_tokens, deadline)[1]]

    def close(self) -> None:
        """Nothing stays open between calls."""

    def _request(
        self, texts: list[str], max_tokens: int, deadline: float
    ) -> tuple[bool, list[bytes]]:
        if self._address is None or not self.ready:
            raise ServerUnavailable("No running engine lends the embedding model.")
        import socket  # Imported late: a hook that finds no server does not need it.

        state = response = None
        try:
            with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as incoming:
                connection.settimeout(_HANDSHAKE_SECONDS)
                with self._address.open_path() as name:
                    connection.connect(name)
                with connection.makefile("wb") as outgoing:
                    request = json.dumps([texts, max_tokens]).encode()
                    write_frame(outgoing, Frame(FrameKind.REQUEST, body=request))
                state = read_frame(incoming)
                if state and texts:
                    connection.settimeout(max(deadline - time.monotonic(), 0.001))
                    response = read_frame(incoming)
        except (TimeoutError, BlockingIOError) as error:
            if state is None:
                raise ServerUnresponsive(
                    "The engine that lends the model does not answer."
                ) from error
            raise ModelError("The shared embedding model did not answer in time.") from error
        except (OSError, ValueError) as error:
            raise ServerUnavailable(
                f"The shared embedding model cannot be reached ({error})."
            ) from error
        if state is None or (texts and response is None):
            raise ServerUnavailable("The engine that lent the embedding model has gone.")
        return state.kind is FrameKind.READY, self._parse_response(
            response, len(texts)
        ) if response else []

    def _parse_response(self, response: Frame, count: int) -> list[bytes]:
        if response.kind is FrameKind.FAILED:
            raise ModelError(response.body.decode(errors="replace"))
        if (vectors := parse_unit_vectors(response.body, count, self._dimensions)) is None:
            raise ModelError("The shared embedding model sent garbage. Restart the hosts.")
        return vectors
