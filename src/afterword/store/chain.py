"""The hashes that make the log and the ledger tamper-evident."""

import hashlib
import json
import os
from collections.abc import Sequence


def new_salt() -> bytes:
    """Erased with its body, after which the digest says nothing about the text."""
    return os.urandom(16)


def body_digest(salt: bytes, body: str) -> bytes:
    return hashlib.sha256(salt + body.encode()).digest()


def link(previous: bytes, header: Sequence[object], digest: bytes) -> bytes:
    return hashlib.sha256(previous + json.dumps(header).encode() + digest).digest()
