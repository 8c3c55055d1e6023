"""The pull half of sync: downloads new batches, and applies them in dependency order."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import apsw

from afterword.errors import SyncError
from afterword.history.excerpts.job import refresh_excerpts
from afterword.records import Message, State
from afterword.runtime.resources import Runtime
from afterword.store.history.metadata import merge_metadata
from afterword.store.sync.batches import AppliedBatch, BatchSlot, RemoteBatches
from afterword.store.sync.devices import DeviceReport, DeviceReports
from afterword.store.tables import Tables
from afterword.sync import batches, rejections
from afterword.sync.apply import Applier, ApplyStats
from afterword.sync.batches import MALFORMED, SyncBatch, UnknownKey
from afterword.sync.keyrings import Keyrings
from afterword.sync.streams import BatchFailure, FailureCause, Streams
from afterword.sync.transport import Transport, is_conflict_copy

_BYTES_IN_MEMORY = 16 * 2**20


class _Fetched(NamedTuple):
    rank: int
    """How many batches its sender had. Higher than the rank of any of them, so it sorts later."""
    slot: BatchSlot
    hash: bytes
    offset: int
    size: int


@dataclass
class Puller:
    """Downloads, verifies and applies the batches that the library does not have yet."""

    runtime: Runtime
    transport: Transport
    keyrings: Keyrings
    keys: Sequence[bytes]
    streams: Streams
    stats: ApplyStats
    has_detected_copy: bool = False
    """Whether another library has written under this device's id."""

    def run(self) -> None:
        """Pull once. The reason for each batch that is not applied is recorded in `streams`."""
        self._hashes: dict[tuple[str, int], set[bytes]] = defaultdict(set)
        for slot, taken in self.streams.applied.items():
            self._hashes[slot.device, slot.number].add(taken.hash)
        fetched: list[_Fetched] = []
        with _spool(self.runtime.locations.data_dir) as spool:
            try:
                self._fetch(spool, fetched)
            except SyncError:
                # Apply what has arrived, or a large remote would never sync over a flaky link.
                self._apply_all(spool, fetched)
                raise
            self._apply_all(spool, fetched)

    def _fetch(self, spool: IO[bytes], fetched: list[_Fetched]) -> None:
        self.streams.failures.clear()
        unknown_key_devices: set[str] = set()
        for slot, blob in self.transport.read(self.streams.unapplied()):
            digest, is_format_1 = hashlib.sha256(blob).digest(), batches.is_format_1(blob)
            self._hashes[slot.device, slot.number].add(digest)
            try:
                rank = sum(self._decrypt(slot, blob).needs.values())
            except MALFORMED as error:
                # Format 1 has no key id, but its sender wrote a keyring.
                if is_format_1 and slot.number == 1 and self._may_have_unknown_key(slot):
                    unknown_key_devices.add(slot.device)
                has_unknown_key = isinstance(error, UnknownKey) or (
                    is_format_1 and slot.device in unknown_key_devices
                )
                cause = FailureCause.UNKNOWN_KEY if has_unknown_key else FailureCause.UNREADABLE
                detail = f"does not verify: {error}"
                self.streams.failures[slot] = BatchFailure(
                    cause, detail, is_format_1, is_conflict_copy(slot)
                )
            else:
                fetched.append(_Fetched(rank, slot, digest, spool.tell(), len(blob)))
                spool.write(blob)

    def _may_have_unknown_key(self, slot: BatchSlot) -> bool:
        return not is_conflict_copy(slot) and self.keyrings.is_for_another_code(slot.device)

    def _decrypt(self, slot: BatchSlot, blob: bytes) -> SyncBatch:
        return batches.unseal(blob, self.keys, slot, self._hashes[slot.device, slot.number - 1])

    def _apply_all(self, spool: IO[bytes], fetched: list[_Fetched]) -> None:
        """Apply the fetched batches, and retry the others until a pass makes no progress."""

        def try_apply(each: _Fetched) -> bool:
            spool.seek(each.offset)
            taken = AppliedBatch(self.streams.stamps[each.slot], each.hash)
            return self._apply(each.slot, taken, self._decrypt(each.slot, spool.read(each.size)))

        waiting = sorted(fetched)
        while len(left := [each for each in waiting if not try_apply(each)]) < len(waiting):
            waiting = left

    def _apply(self, slot: BatchSlot, taken: AppliedBatch, batch: SyncBatch) -> bool:
        """Apply one batch in its own transaction. Return whether it was applied."""
        is_format_1, before = batch.builds_on is None, self.stats.received
        if batch.rejections:
            # They are matched with the excerpts, also those of history that has just arrived.
            refresh_excerpts(self.runtime.database)
        try:
            with self.runtime.database.write() as tables:
                if not self._is_ready(tables, batch):
                    detail = "builds on changes that have not arrived"
                    self.streams.failures[slot] = BatchFailure(
                        FailureCause.WAITING, detail, is_format_1
                    )
                    return False
                headers = (each.header for each in batch.entries)
                is_ours = slot.device == tables.device or any(
                    x.device == tables.device and not tables.revision_log.position(x.id)
                    for x in headers
                )
                rejected = [
                    x for x in batch.rejections if not tables.revision_log.position(x.entry)
                ]
                settings = self.runtime.layers().resolve()
                Applier(tables, settings, self.stats).apply(batch)
                rejections.apply_received(tables, rejected, settings)
                record_batch(tables, slot, taken, batch)
        except (*MALFORMED, apsw.ConstraintError) as error:
            self.stats.received, self.stats.has_replayed_states = before, False
            self.streams.failures[slot] = BatchFailure(
                FailureCause.REFUSED, f"cannot be applied: {error}", is_format_1
            )
            return False
        # Our own batch with nothing new is no sign of a copy: it was unacknowledged, or is reread.
        self.has_detected_copy |= is_ours and self.stats.received > before
        self.streams.record_applied(slot, taken)
        self.streams.record_replaced(batch.replaces)
        return True

    def _is_ready(self, tables: Tables, batch: SyncBatch) -> bool:
        """Whether the remote has the batch's dependencies. That the library does is not enough."""
        remote, log, needed = RemoteBatches(tables.connection), tables.revision_log, batch.builds_on
        if needed is None:
            # Format 1 names only numbers, which two copies of a library may both have used.
            if any(self.streams.watermarks.get(x, 0) < number for x, number in batch.needs.items()):
                return False
            firsts = {each.header.device: each for each in reversed(batch.entries)}
            if not all(remote.has_entry(log.predecessor(*each[:3])) for each in firsts.values()):
                return False
            parents = {x for each in batch.entries for x in json.loads(each.header.parents)}
            needed = list(parents - {each.header.id for each in batch.entries})
        return all(remote.has_entry(log.position(each)) for each in needed)


@contextmanager
def _spool(folder: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that buffers the encrypted batches until they are sorted."""
    try:
        with SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(folder)) as file:
            yield file
    except OSError as error:
        raise SyncError(
            f"{folder} cannot be written: {error.strerror}. Free some space."
        ) from error


def record_batch(tables: Tables, slot: BatchSlot, taken: AppliedBatch, batch: SyncBatch) -> None:
    """Record that the remote has the batch and all its contents."""
    remote = RemoteBatches(tables.connection)
    stored = tables.messages.stored(each.id for each in batch.messages)
    distilled = tables.distilled.marks(stored)

    def is_outdated(sent: Message) -> bool:
        """Whether we have a correction of the message, which is then still to be sent."""
        ours = stored.get(sent.id)
        return ours is not None and (
            (
                ours.metadata is not None
                and merge_metadata(sent.metadata, ours.metadata) != sent.metadata
            )
            or (sent.id in distilled and sent.id not in batch.distilled)
            or (ours.state is State.SUPERSEDED and sent.state is not State.SUPERSEDED)
        )

    remote.record_applied(slot, taken)
    remote.record_contents(
        [each.header.id for each in batch.entries],
        [each.id for each in batch.messages if not is_outdated(each)],
    )
    remote.record_replaced(batch.replaces, announced=True)
    reports = DeviceReports(tables.connection)
    if batch.report:
        reports.remove(batch.former_ids)
        reports.record(slot.device, slot.number, batch.report)
    elif batch.builds_on is None:
        reports.record(slot.device, slot.number, DeviceReport("", needs_upgrade=True))
