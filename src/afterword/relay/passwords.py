"""Hashing of passwords (Argon2id), and of random tokens and invitation codes (SHA-256)."""

import hashlib
import os
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from cryptography.exceptions import InvalidKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from afterword.relay.errors import Refusal

_MEMORY_KIB = 64 * 1024
# Bounds the memory that a burst of logins can take.
_HASHERS = threading.BoundedSemaphore(2)
_WAIT_SECONDS = 5


def hash_token(random_text: str) -> str:
    """SHA-256 of a token or code. A fast hash is enough, since they cannot be guessed."""
    return hashlib.sha256(random_text.encode()).hexdigest()


def hash_password(password: str) -> str:
    hasher = Argon2id(
        salt=os.urandom(16), length=32, iterations=3, lanes=1, memory_cost=_MEMORY_KIB
    )
    with _hasher_slot():
        return hasher.derive_phc_encoded(_encode(password))


def verify_password(password: str, stored: str | None) -> bool:
    """Whether the password matches the stored hash.

    Without a stored hash it takes as long, so that timing does not reveal which accounts exist.
    """
    if stored is None:
        hash_password(password)
        return False
    try:
        with _hasher_slot():
            Argon2id.verify_phc_encoded(_encode(password), stored)
    except InvalidKey:
        return False
    return True


def _encode(password: str) -> bytes:
    # Keyboards differ in how they compose accents.
    return unicodedata.normalize("NFKC", password).encode()


@contextmanager
def _hasher_slot() -> Iterator[None]:
    if not _HASHERS.acquire(timeout=_WAIT_SECONDS):
        raise Refusal(503, "The relay is busy with other logins. Try again.")
    try:
        yield
    finally:
        _HASHERS.release()
