"""Serves a loaded model to this user's other processes: text in, vector out."""

import json
import socket
import threading
from contextlib import ExitStack, suppress

from afterword.embedding.client import Encoder
from afterword.embedding.protocol import TEXTS_PER_TURN, Frame, Kind, read_frame, write_frame
from afterword.embedding.socket_path import Address
from afterword.errors import ModelError
from afterword.files import held_alone, make_private_folder

_MOST_CALLERS = 32
_CALLER_SECONDS = 2.0
# Not the borrower's own limit: a timeout replaces the model's process, and a hook's is short.
_ENCODE_SECONDS = 60.0


class Lender:
    """Raises OSError if another process is the lender, or no socket can be made there."""

    def __init__(self, address: Address, encoder: Encoder) -> None:
        self._address = address
        self._encoder = encoder
        self._callers = threading.BoundedSemaphore(_MOST_CALLERS)
        self._is_closed = False
        make_private_folder(address.socket.parent)
        with ExitStack() as held, address.name() as name:
            if not held.enter_context(held_alone(address.lock)):
                raise BlockingIOError("another process lends the model")
            # The lock ends with its process, so a socket that is still there has no owner.
            address.socket.unlink(missing_ok=True)
            self._listener = held.enter_context(socket.socket(socket.AF_UNIX))
            self._listener.bind(name)
            address.socket.chmod(0o600)
            self._inode = address.socket.stat().st_ino
            self._listener.listen(_MOST_CALLERS)
            self._listener.settimeout(_CALLER_SECONDS)
            self._held = held.pop_all()
        threading.Thread(target=self._accept, name="afterword-lender", daemon=True).start()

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
        self._held.close()

    def _accept(self) -> None:
        while not self._is_closed:
            try:
                line, _ = self._listener.accept()
            except (TimeoutError, ConnectionAbortedError):
                continue
            except OSError:
                # Without its socket the lender counts as unreachable, and is replaced.
                with suppress(OSError):
                    if not self._is_closed and self.is_reachable:
                        self._address.socket.unlink()
                return
            if self._callers.acquire(blocking=False):
                threading.Thread(target=self._serve, args=(line,), daemon=True).start()
            else:
                line.close()

    def _serve(self, line: socket.socket) -> None:
        with suppress(OSError, ValueError, RecursionError), line:
            line.settimeout(_CALLER_SECONDS)
            with line.makefile("rb") as incoming, line.makefile("wb") as outgoing:
                texts, max_tokens = _request(read_frame(incoming))
                if not self._is_closed:
                    self._encoder.start()
                    write_frame(outgoing, Frame(Kind.READY if self._encoder.ready else Kind.IDLE))
                    if texts and (answer := self._answer(texts, max_tokens)):
                        write_frame(outgoing, answer)
        self._callers.release()

    def _answer(self, texts: list[str], max_tokens: int) -> Frame | None:
        try:
            vectors = self._encoder.encode(texts, max_tokens=max_tokens, timeout=_ENCODE_SECONDS)
        except ModelError as error:
            # Hanging up tells the borrower to look for the next lender.
            failure = Frame(Kind.FAILED, body=str(error).encode(errors="replace"))
            return None if self._is_closed else failure
        return Frame(Kind.VECTORS, body=b"".join(vectors))


def _request(frame: Frame | None) -> tuple[list[str], int]:
    match json.loads(frame.body) if frame and frame.kind is Kind.REQUEST else None:
        case [list(texts), int(max_tokens)] if len(texts) <= TEXTS_PER_TURN:
            if all(isinstance(text, str) for text in texts):
                return texts, max_tokens
    raise ValueError("not a request")
