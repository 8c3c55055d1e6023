"""A batch, and a keyring, as the bytes that a remote holds."""

import hashlib
import json
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, get_type_hints

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from afterword.records import Author, Message, State
from afterword.store.codec import metadata_from_dict
from afterword.store.keys import RecoveryKey
from afterword.store.log import Header
from afterword.store.remote import SHARED_KEYS, Cursor, Parcel

KEY_BYTES = 32
MALFORMED = (ValueError, KeyError, TypeError, AttributeError)
"""What reading JSON of the wrong shape can raise."""

_FORMAT = b"AWS1"
_NONCE_BYTES = 12
_MOST_PLAIN_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Batch:
    needs: Mapping[str, int]
    """The last batch of each device that the sender had. This one is applied after those."""
    keys: Sequence[tuple[str, bytes]]
    entries: Sequence[Parcel]
    messages: Sequence[Message]


def seal(batch: Batch, key: bytes, device: str, after: Cursor) -> bytes:
    plain = {
        "needs": batch.needs,
        "keys": [(purpose, secret.hex()) for purpose, secret in batch.keys],
        "entries": [
            (header, digest.hex(), chain.hex(), body and (body[0].hex(), body[1]))
            for header, digest, chain, body in batch.entries
        ],
        "messages": [asdict(each) for each in batch.messages],
    }
    text = json.dumps(plain, ensure_ascii=False, default=datetime.isoformat)
    return _encrypt(key, zlib.compress(text.encode()), _place(device, after))


def unseal(blob: bytes, key: bytes, device: str, after: Cursor) -> Batch:
    """Raises one of MALFORMED."""
    try:
        text = zlib.decompressobj().decompress(
            _decrypt(key, blob, _place(device, after)), _MOST_PLAIN_BYTES
        )
    except zlib.error as error:
        raise ValueError("it cannot be unpacked") from error
    plain, types = json.loads(text), list(get_type_hints(Header).values())
    keys = [(purpose, bytes.fromhex(secret)) for purpose, secret in plain["keys"]]
    if any(purpose not in SHARED_KEYS or len(secret) != KEY_BYTES for purpose, secret in keys):
        raise ValueError("it holds a key of an unknown kind")
    return Batch(
        {str(other): int(number) for other, number in plain["needs"].items()},
        keys,
        [_parcel(types, *each) for each in plain["entries"]],
        [_message(each) for each in plain["messages"]],
    )


def following(cursor: Cursor, blob: bytes) -> Cursor:
    return Cursor(cursor.number + 1, hashlib.sha256(blob).digest())


def wrap(key: bytes, code: RecoveryKey) -> bytes:
    return _encrypt(code.keyring_key, key, b"keyring")


def unwrap(keyring: bytes, code: RecoveryKey) -> bytes | None:
    """None if it is for another recovery code."""
    try:
        return _decrypt(code.keyring_key, keyring, b"keyring")
    except ValueError:
        return None


def _parcel(types: list[Any], fields: list[Any], digest: str, chain: str, body: Any) -> Parcel:
    header = Header(*fields)
    if not all(map(isinstance, header, types)):
        raise ValueError("an entry has a field of the wrong type")
    Author(header.author)
    datetime.fromisoformat(header.time)
    if not all(isinstance(each, str) for each in json.loads(header.parents)):
        raise ValueError("an entry's parents are not ids")
    salted = None if body is None else (bytes.fromhex(body[0]), str(body[1]))
    return Parcel(header, bytes.fromhex(digest), bytes.fromhex(chain), salted)


def _message(fields: dict[str, Any]) -> Message:
    if fields["role"] not in ("user", "assistant"):
        raise ValueError("a message has an unknown role")
    fields.update(time=datetime.fromisoformat(fields["time"]), state=State(fields["state"]))
    fields["metadata"] = metadata_from_dict(fields.get("metadata"))
    return Message(**fields)


def _place(device: str, after: Cursor) -> bytes:
    """Ties a batch to its place, so that it opens nowhere else."""
    return json.dumps([device, after.number + 1, after.hash.hex()]).encode()


def _encrypt(key: bytes, plain: bytes, context: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return _FORMAT + nonce + ChaCha20Poly1305(key).encrypt(nonce, plain, _FORMAT + context)


def _decrypt(key: bytes, blob: bytes, context: bytes) -> bytes:
    if not blob.startswith(_FORMAT):
        raise ValueError("it is damaged, or a newer release of Afterword wrote it")
    start = len(_FORMAT) + _NONCE_BYTES
    try:
        return ChaCha20Poly1305(key).decrypt(
            blob[len(_FORMAT) : start], blob[start:], _FORMAT + context
        )
    except (InvalidTag, ValueError):
        raise ValueError("it was altered or moved, or belongs to another library") from None
