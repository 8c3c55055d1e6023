"""Shares one loaded model among all of a user's running engines."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from afterword.embedding.encoder import Encoder
from afterword.embedding.model_folder import InstalledModel
from afterword.embedding.socket_client import EmbeddingClient, ServerUnavailable, ServerUnresponsive
from afterword.embedding.socket_path import SocketAddress
from afterword.embedding.socket_server import EmbeddingServer
from afterword.errors import ModelError

STANDBY_SECONDS = 1.0
_UNRESPONSIVE_BACKOFF_SECONDS = 30.0

T = TypeVar("T")


class SharedEncoder:
    """An encoder that serves the model on a socket, or connects to the engine that already does.

    Where neither works it loads a private model.
    """

    def __init__(
        self, model: InstalledModel, address: SocketAddress, *, idle_seconds: float
    ) -> None:
        self._address = address
        self._local_encoder = Encoder(model, idle_seconds=idle_seconds)
        self._client = EmbeddingClient(address, model.dimensions)
        self._server: EmbeddingServer | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._retry_server_at = -math.inf
        self._try_serve()
        threading.Thread(target=self._stand_by, name="afterword-standby", daemon=True).start()

    @property
    def ready(self) -> bool:
        return not self._closed.is_set() and self._dispatch(
            self._client.wake, lambda: self._local_encoder.ready
        )

    def start(self) -> None:
        with suppress(ModelError):
            self._dispatch(self._client.wake, self._local_encoder.start)

    def encode(self, texts: Sequence[str], *, max_tokens: int, timeout: float) -> list[bytes]:
        deadline = time.monotonic() + timeout

        def encode_with(encoder: EmbeddingClient | Encoder) -> list[bytes]:
            return encoder.encode(texts, max_tokens=max_tokens, timeout=deadline - time.monotonic())

        return self._dispatch(
            lambda: encode_with(self._client), lambda: encode_with(self._local_encoder)
        )

    def submit(self, text: str, *, max_tokens: int, timeout: float) -> Callable[[], bytes]:
        deadline = time.monotonic() + timeout

        def submit_to(encoder: EmbeddingClient | Encoder) -> Callable[[], bytes]:
            return encoder.submit(text, max_tokens=max_tokens, timeout=deadline - time.monotonic())

        pending = self._dispatch(
            lambda: submit_to(self._client), lambda: submit_to(self._local_encoder)
        )

        def wait() -> bytes:
            try:
                return pending()
            except ServerUnresponsive:
                self._avoid_server()
            except ServerUnavailable:
                pass
            return self._dispatch(
                lambda: submit_to(self._client)(), lambda: submit_to(self._local_encoder)()
            )

        return wait

    def close(self) -> None:
        """Close permanently. Unlike an `Encoder`, it cannot be used again."""
        with self._lock:
            self._closed.set()
            if self._server:
                self._server.close()
        self._local_encoder.close()

    def _dispatch(self, remote: Callable[[], T], local: Callable[[], T]) -> T:
        if self._closed.is_set():
            raise ModelError("The embedding model was closed. Try again.")
        if self._server is None and time.monotonic() >= self._retry_server_at:
            # Retry once, since a third engine may have replaced the server that exited.
            for _ in range(2):
                try:
                    return remote()
                except ServerUnresponsive:
                    self._avoid_server()
                    break
                except ServerUnavailable:
                    if self._try_serve():
                        break
        return local()

    def _avoid_server(self) -> None:
        self._retry_server_at = time.monotonic() + _UNRESPONSIVE_BACKOFF_SECONDS

    def _stand_by(self) -> None:
        """Poll to take over as server, even while this engine is idle, since hooks need one."""
        while not self._closed.wait(STANDBY_SECONDS):
            self._try_serve()

    def _try_serve(self) -> bool:
        """Become the server if there is none, and return whether this engine is the server."""
        with self._lock:
            if self._closed.is_set():
                return False
            if self._server and not self._server.is_reachable:
                self._server.close()
                self._server = None
            with suppress(OSError):
                self._server = self._server or EmbeddingServer(self._address, self._local_encoder)
            return self._server is not None
