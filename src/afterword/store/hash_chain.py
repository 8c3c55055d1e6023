"""The hashes that make the log and the ledger tamper-evident."""

import hashlib
import json
import os
from collections.abc import Sequence

_REDACTED = b"redacted"


def new_salt(*, redacted: bool = False) -> bytes:
    """Erased with its body, after which the digest says nothing about the text."""
    return _REDACTED * redacted + os.urandom(16)


def is_redacted(salt: bytes) -> bool:
    """Whether its body has replaced the one that the entry's digest is of."""
    return salt.startswith(_REDACTED)


def body_digest(salt: bytes, body: str) -> bytes:
    return hashlib.sha256(salt + body.encode()).digest()


def link(previous: bytes, header: Sequence[object], digest: bytes) -> bytes:
    return hashlib.sha256(previous + json.dumps(header).encode() + digest).digest()
