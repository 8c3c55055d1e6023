"""Wire format of batches and keyrings: serialization, compression and encryption."""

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
from afterword.settings import Value
from afterword.store.history.metadata import metadata_from_dict
from afterword.store.revision_log import EntryHeader
from afterword.store.sync.batches import BatchSlot
from afterword.store.sync.devices import DeviceReport
from afterword.store.sync.state import SHARED_KEYS, SyncEntry

KEY_BYTES = 32
MALFORMED = (ValueError, KeyError, TypeError, AttributeError)
"""The errors that parsing JSON of the wrong shape can raise."""

_FORMAT_1 = b"AWS1"
"""Still used for keyrings. Its batches, each chained to the previous one's hash, are only read."""
_FORMAT_2 = b"AWS2"
_KEY_ID_BYTES = 8
_NONCE_BYTES = 12
_MAX_PLAINTEXT_BYTES = 64 * 2**20


class UnknownKey(ValueError):
    pass


class Rejection(NamedTuple):
    """The rejection of an excerpt, which is identified by a keyed hash of its text."""

    entry: str
    project: str
    digest: str


@dataclass(frozen=True)
class SyncBatch:
    """The unit of sync: revision log entries and messages, with their keys and dependencies."""

    needs: Mapping[str, int]
    """For each device, the number of the last batch that the sender had."""
    keys: Sequence[tuple[str, bytes]]
    entries: Sequence[SyncEntry]
    messages: Sequence[Message]
    builds_on: Sequence[str] | None
    """Ids of the entries that must be applied first, from whichever batch. None in format 1."""
    rejections: Sequence[Rejection]
    replaces: Mapping[str, int] = field(default_factory=dict)
    """All that the sender had from each device's batches up to this number has been sent again."""
    distilled: Mapping[str, bool] = field(default_factory=dict)
    """Its messages up to which their sessions are distilled, as from `DistillProgress.marks`."""
    report: DeviceReport | None = None
    former_ids: Sequence[str] = ()
    """The sender's earlier device ids, whose reports no longer hold."""


def seal(batch: SyncBatch, key: bytes, slot: BatchSlot) -> bytes:
    """Serialize, compress and encrypt a batch for its slot."""
    plain = {
        "needs": batch.needs,
        "builds_on": batch.builds_on,
        "rejections": batch.rejections,
        "replaces": batch.replaces,
        "distilled": batch.distilled,
        "report": batch.report and asdict(batch.report),
        "former_ids": batch.former_ids,
        "keys": [(purpose, secret.hex()) for purpose, secret in batch.keys],
        "entries": [
            (header, digest.hex(), chain.hex(), body and (body[0].hex(), body[1]))
            for header, digest, chain, body in batch.entries
        ],
        "messages": [asdict(each) for each in batch.messages],
    }
    text = json.dumps(plain, ensure_ascii=False, default=datetime.isoformat)
    return _encrypt(key, _prefix(key), zlib.compress(text.encode()), _associated_data(slot))


def unseal(
    blob: bytes, keys: Sequence[bytes], slot: BatchSlot, previous: Collection[bytes]
) -> SyncBatch:
    """Decrypt, parse and validate a batch. Raises one of MALFORMED.

    `previous` has the hashes of the device's batches with the previous number, for format 1.
    """
    if (decrypted := next(_decryptions(blob, keys, slot, previous), None)) is None:
        has_header = len(blob) > len(_FORMAT_2) + _KEY_ID_BYTES + _NONCE_BYTES
        has_known_key = blob.startswith(tuple(map(_prefix, keys)))
        if blob.startswith(_FORMAT_2) and has_header and not has_known_key:
            raise UnknownKey("it is sealed under another key")
        raise ValueError("it is incomplete, altered or moved, or a newer release wrote it")
    try:
        text = zlib.decompressobj().decompress(decrypted[1], _MAX_PLAINTEXT_BYTES)
    except zlib.error as error:
        raise ValueError("it cannot be unpacked") from error
    plain, types = json.loads(text), list(get_type_hints(EntryHeader).values())
    shared = [(purpose, bytes.fromhex(secret)) for purpose, secret in plain["keys"]]
    if any(purpose not in SHARED_KEYS or len(secret) != KEY_BYTES for purpose, secret in shared):
        raise ValueError("it holds a key of an unknown kind")
    return SyncBatch(
        _parse_numbers(plain["needs"]),
        shared,
        [_parse_entry(types, *each) for each in plain["entries"]],
        [_parse_message(each) for each in plain["messages"]],
        None if is_format_1(blob) else [str(each) for each in plain["builds_on"]],
        [Rejection(*map(str, each)) for each in plain.get("rejections", ())],
        _parse_numbers(plain.get("replaces", {})),
        {str(each): bool(is_tied) for each, is_tied in plain.get("distilled", {}).items()},
        _parse_report(plain["report"]) if plain.get("report") else None,
        [str(each) for each in plain.get("former_ids", ())],
    )


def is_format_1(blob: bytes) -> bool:
    return blob.startswith(_FORMAT_1)


def find_key(blob: bytes, keys: Sequence[bytes], slot: BatchSlot) -> bytes | None:
    """Return the key that decrypts the batch. In format 1, works only for a device's first."""
    return next((key for key, _ in _decryptions(blob, keys, slot, ())), None)


def wrap(key: bytes, under: bytes) -> bytes:
    """Encrypt `key` under another key, which makes a keyring."""
    return _encrypt(under, _FORMAT_1, key, b"keyring")


def unwrap(keyring: bytes, under: bytes) -> bytes | None:
    """Decrypt a keyring. None if it is wrapped under another key."""
    return _decrypt(under, _FORMAT_1, keyring, b"keyring")


def _decryptions(
    blob: bytes, keys: Sequence[bytes], slot: BatchSlot, previous: Collection[bytes]
) -> Iterator[tuple[bytes, bytes]]:
    """Yield each key that decrypts the batch, with the plaintext."""
    for key in keys:
        if is_format_1(blob):
            hashes = [b""] if slot.number == 1 else previous
            tries = [(_FORMAT_1, _associated_data(slot, each.hex())) for each in hashes]
        else:
            tries = [(_prefix(key), _associated_data(slot))]
        for prefix, context in tries:
            if (plain := _decrypt(key, prefix, blob, context)) is not None:
                yield key, plain


def _parse_numbers(numbers: dict[str, Any]) -> dict[str, int]:
    return {str(device): int(number) for device, number in numbers.items()}


def _parse_report(fields: dict[str, Any]) -> DeviceReport:
    settings = {str(project): dict(values) for project, values in fields["settings"].items()}
    if not all(isinstance(x, Value) for values in settings.values() for x in values.values()):
        raise ValueError("a setting has a value of the wrong type")
    return DeviceReport(
        str(fields["name"]), bool(fields["withholds_history"]), int(fields["sources"]), settings
    )


def _parse_entry(
    types: list[Any], fields: list[Any], digest: str, chain: str, body: Any
) -> SyncEntry:
    header = EntryHeader(*fields)
    if not all(map(isinstance, header, types)):
        raise ValueError("an entry has a field of the wrong type")
    Author(header.author)
    datetime.fromisoformat(header.time)
    if not all(isinstance(each, str) for each in json.loads(header.parents)):
        raise ValueError("an entry's parents are not ids")
    salted = None if body is None else (bytes.fromhex(body[0]), str(body[1]))
    return SyncEntry(header, bytes.fromhex(digest), bytes.fromhex(chain), salted)


def _parse_message(fields: dict[str, Any]) -> Message:
    if fields["role"] not in ("user", "assistant"):
        raise ValueError("a message has an unknown role")
    fields.update(time=datetime.fromisoformat(fields["time"]), state=State(fields["state"]))
    fields["metadata"] = metadata_from_dict(fields.get("metadata"))
    return Message(**fields)


def _associated_data(slot: BatchSlot, *more: str) -> bytes:
    """AEAD associated data that binds a batch to its slot, so that it decrypts in no other."""
    return json.dumps([slot.device, slot.number, *more]).encode()


def _prefix(key: bytes) -> bytes:
    """The format tag and key id. The id tells a batch under another key from a damaged one."""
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
