"""The transport interface: numbered batches for each device, and a few named keyrings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from afterword.store.sync.batches import BatchSlot

MAX_BATCH_BYTES = 4 * 2**20
NAME_PATTERN = r"[0-9a-z][0-9a-z_-]{0,63}"
"""The form of a device's id and of a keyring's name."""
UPGRADE_NOTICE = "upgrade-afterword-here-and-leave-the-remote-as-it-is"
"""A made-up device, whose one batch has only these words. It is never listed.

The first release does not see a folder's newer batches, and would report a sync that went well. It
does report this one, by its device's name, as written by a newer release, and still sends its own.
"""


def is_conflict_copy(slot: BatchSlot) -> bool:
    """Whether a file-sync program has named the file, as it does a conflict copy."""
    return not re.fullmatch(
        rf"(batches/{NAME_PATTERN}/[0-9]{{10}}(-[0-9a-f]{{16}})?\.batch)?", slot.name
    )


class Transport(Protocol):
    """Stores ciphertext on a remote. Every failure is a `SyncError`; every wait has a timeout."""

    def slots(self) -> dict[BatchSlot, str]:
        """List every batch, with a stamp that changes when it does, or else an empty stamp."""

    def read(self, slots: Sequence[BatchSlot]) -> Iterator[tuple[BatchSlot, bytes]]:
        """Yield the batch in each of the sorted slots that still exists, in order."""

    def put(self, device: str, number: int, batch: bytes) -> tuple[BatchSlot, str]:
        """Store a batch, from number 1 on. The same bytes again are accepted, others refused."""

    def keyrings(self) -> dict[str, bytes]:
        """Return every keyring, by name."""

    def put_keyring(self, name: str, blob: bytes) -> None:
        """Store a keyring, in place of any that has the name."""

    def ensure_upgrade_notice(self) -> None:
        """Store the `UPGRADE_NOTICE`, unless the remote has it."""

    def close(self) -> None:
        """Release connections and locks."""
