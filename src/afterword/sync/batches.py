"""A batch, and a keyring, as the bytes that a remote holds."""

import hashlib
import json
import os
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, get_type_hints

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from afterword.records import Author, Message, State
from afterword.store.codec import metadata_from_dict
from afterword.store.revision_log import Header
from afterword.store.sync.batches import Slot
from afterword.store.sync.state import SHARED_KEYS, Parcel

KEY_BYTES = 32
MALFORMED = (ValueError, KeyError, TypeError, AttributeError)
"""What reading JSON of the wrong shape can raise."""

_FORMAT_1 = b"AWS1"
"""Keyrings still have it. Its batches, tied to the hash of the one before, are only read."""
_FORMAT_2 = b"AWS2"
_KEY_ID_BYTES = 8
_NONCE_BYTES = 12
_MOST_PLAIN_BYTES = 64 * 2**20


class UnknownKey(ValueError):
    pass


class Rejection(NamedTuple):
    """Of an excerpt, which it names by a keyed hash of its text."""

    entry: str
    project: str
    digest: str


@dataclass(frozen=True)
class Batch:
    needs: Mapping[str, int]
    """The last batch of each device that the sender had."""
    keys: Sequence[tuple[str, bytes]]
    entries: Sequence[Parcel]
    messages: Sequence[Message]
    builds_on: Sequence[str] | None
    """The entries that it is applied after, whichever batches bring them. None in format 1."""
    rejections: Sequence[Rejection]
    replaces: Mapping[str, int] = field(default_factory=dict)
    """All that the sender had from each device's batches up to this number has been sent again."""


def seal(batch: Batch, key: bytes, slot: Slot) -> bytes:
    plain = {
        "needs": batch.needs,
        "builds_on": batch.builds_on,
        "rejections": batch.rejections,
        "replaces": batch.replaces,
        "keys": [(purpose, secret.hex()) for purpose, secret in batch.keys],
        "entries": [
            (header, digest.hex(), chain.hex(), body and (body[0].hex(), body[1]))
            for header, digest, chain, body in batch.entries
        ],
        "messages": [asdict(each) for each in batch.messages],
    }
    text = json.dumps(plain, ensure_ascii=False, default=datetime.isoformat)
    return _encrypt(key, _prefix(key), zlib.compress(text.encode()), _place(slot))


def unseal(blob: bytes, keys: Sequence[bytes], slot: Slot, previous: Collection[bytes]) -> Batch:
    """`previous` has the hashes of the batches with the number before. Raises one of MALFORMED."""
    if (opened := next(_openings(blob, keys, slot, previous), None)) is None:
        is_whole = len(blob) > len(_FORMAT_2) + _KEY_ID_BYTES + _NONCE_BYTES
        is_ours = blob.startswith(tuple(map(_prefix, keys)))
        if blob.startswith(_FORMAT_2) and is_whole and not is_ours:
            raise UnknownKey("it is sealed under another key")
        raise ValueError("it is incomplete, altered or moved, or a newer release wrote it")
    try:
        text = zlib.decompressobj().decompress(opened[1], _MOST_PLAIN_BYTES)
    except zlib.error as error:
        raise ValueError("it cannot be unpacked") from error
    plain, types = json.loads(text), list(get_type_hints(Header).values())
    shared = [(purpose, bytes.fromhex(secret)) for purpose, secret in plain["keys"]]
    if any(purpose not in SHARED_KEYS or len(secret) != KEY_BYTES for purpose, secret in shared):
        raise ValueError("it holds a key of an unknown kind")
    return Batch(
        _numbers(plain["needs"]),
        shared,
        [_parcel(types, *each) for each in plain["entries"]],
        [_message(each) for each in plain["messages"]],
        None if is_format_1(blob) else [str(each) for each in plain["builds_on"]],
        [Rejection(*map(str, each)) for each in plain.get("rejections", ())],
        _numbers(plain.get("replaces", {})),
    )


def is_format_1(blob: bytes) -> bool:
    return blob.startswith(_FORMAT_1)


def key_of(blob: bytes, keys: Sequence[bytes], slot: Slot) -> bytes | None:
    """The one that opens the batch. In format 1 that shows only for a device's first."""
    return next((key for key, _ in _openings(blob, keys, slot, ())), None)


def wrap(key: bytes, under: bytes) -> bytes:
    return _encrypt(under, _FORMAT_1, key, b"keyring")


def unwrap(keyring: bytes, under: bytes) -> bytes | None:
    """None if it is wrapped under another key."""
    return _decrypt(under, _FORMAT_1, keyring, b"keyring")


def _openings(
    blob: bytes, keys: Sequence[bytes], slot: Slot, previous: Collection[bytes]
) -> Iterator[tuple[bytes, bytes]]:
    """The key that opens the batch, with what it holds."""
    for key in keys:
        if is_format_1(blob):
            hashes = [b""] if slot.number == 1 else previous
            tries = [(_FORMAT_1, _place(slot, each.hex())) for each in hashes]
        else:
            tries = [(_prefix(key), _place(slot))]
        for prefix, context in tries:
            if (plain := _decrypt(key, prefix, blob, context)) is not None:
                yield key, plain


def _numbers(given: dict[str, Any]) -> dict[str, int]:
    return {str(device): int(number) for device, number in given.items()}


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


def _place(slot: Slot, *more: str) -> bytes:
    """Ties a batch to its place, so that it opens nowhere else."""
    return json.dumps([slot.device, slot.number, *more]).encode()


def _prefix(key: bytes) -> bytes:
    """Names the key, so that a batch under another is not taken for a damaged one."""
    return _FORMAT_2 + hashlib.sha256(b"key id" + key).digest()[:_KEY_ID_BYTES]


def _encrypt(key: bytes, prefix: bytes, plain: bytes, context: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return prefix + nonce + ChaCha20Poly1305(key).encrypt(nonce, plain, prefix + context)


def _decrypt(key: bytes, prefix: bytes, blob: bytes, context: bytes) -> bytes | None:
    if not blob.startswith(prefix):
        return None
    start = len(prefix) + _NONCE_BYTES
    try:
        nonce = blob[len(prefix) : start]
        return ChaCha20Poly1305(key).decrypt(nonce, blob[start:], prefix + context)
    except (InvalidTag, ValueError):
        return None
