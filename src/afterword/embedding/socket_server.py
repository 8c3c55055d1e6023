"""Serves a loaded embedding model to this user's other processes over a Unix socket."""

import json
import socket
import threading
from contextlib import ExitStack, suppress

from afterword.embedding.encoder import Encoder
from afterword.embedding.protocol import BATCH_SIZE, Frame, FrameKind, read_frame, write_frame
from afterword.embedding.socket_path import SocketAddress
from afterword.errors import ModelError
from afterword.files import make_private_folder, try_lock

_MAX_CONNECTIONS = 32
_MAX_TEXTS = {FrameKind.QUERY: 1, FrameKind.BATCH: BATCH_SIZE}
_SOCKET_TIMEOUT_SECONDS = 2.0
# Not the client's timeout: a timeout restarts the worker, and a hook's is short.
_ENCODE_SECONDS = 60.0


class EmbeddingServer:
    """The embedding server, with a thread for each connection.

    Raises OSError if another process is already the server, or the socket cannot be created.
    """

    def __init__(self, address: SocketAddress, encoder: Encoder) -> None:
        self._address = address
        self._encoder = encoder
        self._slots = threading.BoundedSemaphore(_MAX_CONNECTIONS)
        self._is_closed = False
        make_private_folder(address.socket.parent)
        with ExitStack() as resources, address.open_path() as name:
            if not resources.enter_context(try_lock(address.lock)):
                raise BlockingIOError("another process serves the model")
            # The lock is released when its process exits, so an existing socket is stale.
            address.socket.unlink(missing_ok=True)
            self._listener = resources.enter_context(socket.socket(socket.AF_UNIX))
            self._listener.bind(name)
            address.socket.chmod(0o600)
            self._inode = address.socket.stat().st_ino
            self._listener.listen(_MAX_CONNECTIONS)
            self._listener.settimeout(_SOCKET_TIMEOUT_SECONDS)
            self._resources = resources.pop_all()
        threading.Thread(target=self._accept, name="afterword-socket-server", daemon=True).start()

    @property
    def is_reachable(self) -> bool:
        """False once the socket has been deleted, as it is with the rest of a cache."""
        try:
            return self._address.socket.stat().st_ino == self._inode
        except OSError:
            return False

    def close(self) -> None:
        self._is_closed = True
        with suppress(OSError):
            if self.is_reachable:
                self._address.socket.unlink()
            self._listener.shutdown(socket.SHUT_RDWR)
        self._resources.close()

    def _accept(self) -> None:
        while not self._is_closed:
            try:
                connection, _ = self._listener.accept()
            except (TimeoutError, ConnectionAbortedError):
                continue
            except OSError:
                # Without its socket the server counts as unreachable, and is replaced.
                with suppress(OSError):
                    if not self._is_closed and self.is_reachable:
                        self._address.socket.unlink()
                return
            if self._slots.acquire(blocking=False):
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
            else:
                connection.close()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError, ValueError, RecursionError), connection:
            connection.settimeout(_SOCKET_TIMEOUT_SECONDS)
            with connection.makefile("rb") as incoming, connection.makefile("wb") as outgoing:
                kind, texts, max_tokens = _parse_request(read_frame(incoming))
                if not self._is_closed:
                    self._encoder.start()
                    write_frame(
                        outgoing, Frame(FrameKind.READY if self._encoder.ready else FrameKind.IDLE)
                    )
                    if texts and (response := self._encode(kind, texts, max_tokens)):
                        write_frame(outgoing, response)
        self._slots.release()

    def _encode(self, kind: FrameKind, texts: list[str], max_tokens: int) -> Frame | None:
        encoder = self._encoder
        try:
            if kind is FrameKind.QUERY:
                vectors = [
                    encoder.submit(texts[0], max_tokens=max_tokens, timeout=_ENCODE_SECONDS)()
                ]
            else:
                vectors = encoder.encode(texts, max_tokens=max_tokens, timeout=_ENCODE_SECONDS)
        except ModelError as error:
            # Closing without a response makes the client look for the next server.
            failure = Frame(FrameKind.FAILED, body=str(error).encode(errors="replace"))
            return None if self._is_closed else failure
        return Frame(FrameKind.VECTORS, body=b"".join(vectors))


def _parse_request(frame: Frame | None) -> tuple[FrameKind, list[str], int]:
    if frame and frame.kind in _MAX_TEXTS:
        match json.loads(frame.body):
            case [list(texts), int(max_tokens)] if len(texts) <= _MAX_TEXTS[frame.kind]:
                if all(isinstance(text, str) for text in texts):
                    return frame.kind, texts, max_tokens
    raise ValueError("not a request")
