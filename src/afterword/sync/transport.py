"""What sync needs of a remote: numbered blobs for each device, and a few named ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

MAX_BATCH_BYTES = 4 * 2**20
NAME = r"[0-9a-z][0-9a-z_-]{0,63}"
"""The form of a device's id and of a keyring's name."""


class Transport(Protocol):
    """Carries ciphertext. Every failure is a `SyncError`, and every wait has a bound."""

    def heads(self) -> dict[str, int]:
        """Each device's highest batch number. Numbers start at 1."""

    def get(self, device: str, first: int) -> Iterator[tuple[int, bytes]]:
        """The device's batches from number `first` on, in order."""

    def put(self, device: str, number: int, batch: bytes) -> None:
        """Store a batch for good. The same bytes again are accepted, and others are refused."""

    def keyrings(self) -> dict[str, bytes]:
        """Every keyring, by name."""

    def put_keyring(self, name: str, blob: bytes) -> None:
        """Store a keyring, in place of any that has the name."""

    def close(self) -> None:
        """Let go of connections and locks."""
