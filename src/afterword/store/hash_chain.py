"""The hash chain that makes the revision log and the ledger tamper-evident."""

import hashlib
import json
import os
from collections.abc import Sequence

_REDACTED = b"redacted"


def new_salt(*, redacted: bool = False) -> bytes:
    """Return a salt for a body. It is erased with the body, so the digest then reveals nothing."""
    return (_REDACTED if redacted else b"") + os.urandom(16)


def is_redacted(salt: bytes) -> bool:
    """Whether the body was redacted, and so no longer matches its entry's digest."""
    return salt.startswith(_REDACTED)


def body_digest(salt: bytes, body: str) -> bytes:
    return hashlib.sha256(salt + body.encode()).digest()


def chain_hash(previous: bytes, header: Sequence[object], digest: bytes) -> bytes:
    """Return an entry's chain hash, which covers the previous hash, its header and its digest."""
    return hashlib.sha256(previous + json.dumps(header).encode() + digest).digest()
