"""Key distribution: finds a remote's keys, and writes the keyrings that give them to others.

A keyring is a remote's key, wrapped under a recovery code or under another of the remote's keys.

A remote has several keys if devices started it before each other's files had arrived. The first
device that has two of them wraps each under the other, and then every device has both.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from itertools import groupby

from afterword.store.database import Database
from afterword.store.sync.batches import BatchSlot
from afterword.store.sync.keys import RemoteKeys
from afterword.sync import batches
from afterword.sync.transport import Transport


class Keyrings:
    """The keyrings on a remote, read once through its transport."""

    def __init__(self, database: Database, transport: Transport) -> None:
        self._database = database
        self._transport = transport
        self._blobs = transport.keyrings()
        self._recovery_key = database.working_key().keyring_key

    def __len__(self) -> int:
        return len(self._blobs)

    def unwrap_with(self, key: bytes) -> dict[str, bytes]:
        """Return the keys that are wrapped under `key`, by keyring name."""
        found = {name: batches.unwrap(blob, key) for name, blob in sorted(self._blobs.items())}
        return {name: inner for name, inner in found.items() if inner}

    def is_for_another_code(self, name: str) -> bool:
        return name in self._blobs and name not in self.unwrap_with(self._recovery_key)

    def keys_in_use(
        self,
        slots: Iterable[BatchSlot],
        *,
        extra_keys: Sequence[bytes] = (),
        with_former: bool = False,
    ) -> list[bytes]:
        """Return the keys that we can obtain and that the remote provably uses, ours first.

        An old keyring that someone copies there must not admit the devices of a remote that we
        left, so that remote's key counts only `with_former`.
        """
        with self._database.read() as tables:
            stored = RemoteKeys(tables.connection)
            ours, former = stored.current(), [] if with_former else stored.former()
            has_ours = not stored.own_keyrings().isdisjoint(map(_hash, self._blobs.values()))
        found = [
            *extra_keys,
            *(x for x in self.unwrap_with(self._recovery_key).values() if x not in former),
        ]
        found += [*(ours[:1] if has_ours else ()), *(key for key in ours if self.unwrap_with(key))]
        if unproven := [key for key in ours if key not in found]:
            found += self._keys_of_first_batches(unproven, slots)
        for key in found:  # The list grows during the loop.
            found += set(self.unwrap_with(key).values()) - set(found)
        return list(dict.fromkeys([*(key for key in ours if key in found), *found]))

    def ensure_written(self, keys: Sequence[bytes], device: str) -> None:
        """Write keyrings so that our recovery code unwraps the keys, and each key the others.

        Our keyrings under a former recovery code are overwritten.
        """
        first, *others = keys
        with self._database.read() as tables:
            known = RemoteKeys(tables.connection).own_keyrings()
        own = self.unwrap_with(self._recovery_key)
        outdated = [x for x, blob in self._blobs.items() if x not in own and _hash(blob) in known]
        if not (outdated or set(own.values()) & set(keys)):
            # Format 1 named a keyring after its device.
            outdated = [_new_name(), *([device] if self.is_for_another_code(device) else [])]
        for name in outdated:
            self._put(name, first, self._recovery_key)
        for other in others:
            for inner, outer in ((first, other), (other, first)):
                if inner not in self.unwrap_with(outer).values():
                    self._put(_new_name(), inner, outer)
        if (hashes := {_hash(self._blobs[x]) for x in (*own, *outdated)}) != known:
            with self._database.write() as tables:
                RemoteKeys(tables.connection).set_own_keyrings(hashes)

    def _keys_of_first_batches(
        self, keys: Sequence[bytes], slots: Iterable[BatchSlot]
    ) -> list[bytes]:
        """Return those of the keys under which some device's first batch is encrypted."""
        firsts = [next(each) for _, each in groupby(sorted(slots), lambda slot: slot.device)]
        found = (batches.find_key(blob, keys, slot) for slot, blob in self._transport.read(firsts))
        return list(filter(None, found))

    def _put(self, name: str, inner: bytes, outer: bytes) -> None:
        self._transport.put_keyring(name, blob := batches.wrap(inner, outer))
        self._blobs[name] = blob


def _new_name() -> str:
    """Return a random keyring name, so that copies of a library never write the same file."""
    return os.urandom(8).hex()


def _hash(blob: bytes) -> bytes:
    return hashlib.sha256(blob).digest()
