"""One sync run: pull every batch that can be applied, then push what the remote lacks.

Each step is recorded as it ends, so a run may be interrupted anywhere. A device that stops after
sending a batch finds it on the remote next time, and applies it like any other.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from afterword.errors import SyncError
from afterword.memory.import_side_effects import command_for
from afterword.records import Message
from afterword.runtime.resources import Runtime
from afterword.store.history.metadata import metadata_to_json
from afterword.store.keys.device_file import register_device
from afterword.store.sync.batches import AppliedBatch, BatchSlot, RemoteBatches
from afterword.store.sync.devices import DeviceReport, DeviceReports
from afterword.store.sync.keys import RemoteKeys
from afterword.store.sync.state import SyncEntry, SyncState, SyncTarget
from afterword.store.tables import Tables
from afterword.sync import batches, rejections
from afterword.sync.apply import ApplyStats
from afterword.sync.batches import SyncBatch
from afterword.sync.device_report import build_report, former_ids
from afterword.sync.keyrings import Keyrings
from afterword.sync.pull import Puller, record_batch
from afterword.sync.streams import FailureCause, Streams
from afterword.sync.transport import MAX_BATCH_BYTES, Transport
from afterword.sync.trigger_merge import merge_triggers

# A batch is applied in one transaction, for which a host's writes have to wait.
BATCH_CHARACTERS = 512 * 1024
_ITEM_OVERHEAD_CHARACTERS = 400
RESEND_VERDICTS = "resend verdicts"
"""A flag, set when history is turned on: the earlier verdicts went without their text."""
_COPIED_MESSAGE = (
    "This library was copied or rolled back, so it has taken a new device id. The changes of "
    "both copies are kept."
)


@dataclass
class SyncRun:
    """One pull and push against a remote, and its results."""

    runtime: Runtime
    transport: Transport
    binding: SyncTarget
    stats: ApplyStats = field(default_factory=ApplyStats)
    sent: int = 0
    device: str = ""
    """Our device id, which a read transaction does not know. The run may take a new one."""
    repairs: list[str] = field(default_factory=list)
    """Messages that report what the run has repaired."""
    warning: str | None = None
    """What to do about devices whose key we do not have."""
    failure: str | None = None
    """Names the batches that could not be applied. They block only what depends on them."""

    def run(self) -> None:
        """Pull and push. Raises SyncError if the remote cannot be used at all."""
        keyrings, stamps = Keyrings(self.runtime.database, self.transport), self.transport.slots()
        keys = self._resolve_keys(keyrings, stamps)
        streams = self._load_streams(stamps)
        puller = Puller(self.runtime, self.transport, keyrings, keys, streams, self.stats)
        while True:
            try:
                puller.run()
            finally:
                if puller.has_detected_copy:
                    puller.has_detected_copy = False
                    self._register_new_id()
                    self.repairs.append(_COPIED_MESSAGE)
            device = self.device = self._prepare_to_send(streams)
            keyrings.ensure_written(keys, device)
            self.transport.ensure_upgrade_notice()
            # Pull again if what was resent may be the dependency that other batches wait for.
            if not (self._push(device, keys[0], streams) and streams.open_failures()):
                break
        if devices := streams.unknown_key_devices():
            self.warning = (
                f"Device {', '.join(sorted(devices))} writes to the remote under a key that this "
                f"one does not have, so the two exchange nothing yet. {self._join_hint()}"
            )
        if failure := streams.error_message():
            self.failure = " ".join(filter(None, [failure, self.warning]))

    def _resolve_keys(self, keyrings: Keyrings, stamps: Mapping[BatchSlot, str]) -> list[bytes]:
        """Return the remote's keys, the one to write under first. Raises SyncError if none."""
        keys = keyrings.keys_in_use(stamps)
        with self.runtime.database.write() as tables:
            stored, self.device = RemoteKeys(tables.connection), tables.device
            if keys:
                if keys != stored.current():
                    stored.set_current(keys)
                return keys
            if not (keyrings or stamps or RemoteBatches(tables.connection).applied()):
                return stored.current()
        # An empty mount point, or another remote, must not be written to.
        if keyrings:
            raise SyncError(f"This device has no key to the remote. {self._join_hint()}")
        hint = "" if stamps else f" To start a new remote there, run `{self._init_command()}`."
        raise SyncError(
            "The remote's keyring is missing, so nothing was sent. If the remote is not mounted "
            f"or is still being copied, wait: sync goes on by itself when the files arrive.{hint}"
        )

    def _load_streams(self, stamps: Mapping[BatchSlot, str]) -> Streams:
        """Compare the remote's listing with the batches that are recorded as applied.

        If the remote has lost or changed one of those, the whole remote is read again.
        """
        with self.runtime.database.read() as tables:
            remote = RemoteBatches(tables.connection)
            streams = Streams(stamps, remote.applied(), remote.replaced(announced=True))
            is_idle = not (
                SyncState(tables.connection).count_unsent(history=self.binding.history)
                or self._has_news(tables)
                or tables.flags.has(RESEND_VERDICTS)
            )
        taken = streams.applied
        to_verify = {slot for slot, each in taken.items() if stamps.get(slot) != each.stamp}
        if streams.unapplied() or not is_idle:
            # A relay that was rolled back may have been filled up to the same numbers since.
            last = {slot.device: slot for slot in sorted(taken) if not taken[slot].stamp}
            to_verify.update(last.values())
        if not to_verify:
            return streams
        unchanged: set[BatchSlot] = set()
        if to_verify <= stamps.keys():
            read = self.transport.read(sorted(to_verify))
            unchanged = {x for x, blob in read if hashlib.sha256(blob).digest() == taken[x].hash}
        with self.runtime.database.write() as tables:
            remote = RemoteBatches(tables.connection)
            if unchanged != to_verify:
                remote.record_replaced(streams.watermarks, announced=False)
                remote.forget()
                return Streams(stamps, {}, {})
            for slot in unchanged:
                remote.record_applied(slot, taken[slot]._replace(stamp=stamps[slot]))
        return streams

    def _prepare_to_send(self, streams: Streams) -> str:
        """Return a device id whose next batch number has never been used."""
        with self.runtime.database.write() as tables:
            tables.projects.merge_duplicates()
            merge_triggers(tables, self.runtime.layers().resolve())
            self._abandon_overwritten(tables, streams)
            device = tables.device
            replaced_up_to = (
                RemoteBatches(tables.connection).replaced(announced=False).get(device, 0)
            )
        return device if streams.is_complete(device, replaced_up_to) else self._register_new_id()

    def _abandon_overwritten(self, tables: Tables, streams: Streams) -> None:
        """Record as replaced the batches under our ids that can never be applied.

        In format 1, our batch could overwrite that of a library copy, whose later batches depend on
        it.
        """
        remote = RemoteBatches(tables.connection)
        to_replace, failures = remote.replaced(announced=False), streams.open_failures()
        for device in {slot.device for slot in failures} - streams.unknown_key_devices():
            numbers = {x.number for x in failures if x.device == device and failures[x].is_format_1}
            first = streams.watermarks.get(device, 0) + 1
            if (
                first in numbers
                and max(numbers) > to_replace.get(device, 0)
                and not all(
                    failures[x].cause is FailureCause.WAITING
                    for x in failures
                    if x[:2] == (device, first)
                )
                and (device == tables.device or tables.revision_log.has_written_as(device))
            ):
                remote.record_replaced({device: max(numbers)}, announced=False)
                self.repairs.append(
                    f"A copy of this library wrote batches as device {device} that cannot be "
                    f"read, from number {first} on. If that copy still exists, it sends their "
                    "changes again when it syncs."
                )

    def _register_new_id(self) -> str:
        database = self.runtime.database
        key = database.working_key()
        # A writer reads the id once it has the lock.
        with database.write():
            return register_device(database.locations.device, key).id

    def _push(self, device: str, key: bytes, streams: Streams) -> bool:
        """Send all unsent changes, in batches. Return whether anything was sent."""
        has_sent, last_message = self._resend_verdicts(device, key, streams), None
        while True:
            with self.runtime.database.read() as tables:
                batch = _next_batch(
                    tables, streams.watermarks, last_message, history=self.binding.history
                )
                to_replace = RemoteBatches(tables.connection).replaced(announced=False)
                is_last = not (batch.entries or batch.messages)
                has_news = is_last and self._has_news(tables)
            last_message = batch.messages[-1].id if batch.messages else None
            if is_last:
                # Only now does the remote again have everything that we had from these devices.
                broken = {x: n for x, n in to_replace.items() if not streams.is_complete(x, n)}
                batch = replace(batch, replaces=broken)
            if not is_last or batch.replaces or has_news:
                self._put(device, key, batch, streams)
                has_sent = True
            if is_last:
                if to_replace:
                    with self.runtime.database.write() as tables:
                        RemoteBatches(tables.connection).finish_replacing()
                return has_sent

    def _resend_verdicts(self, device: str, key: bytes, streams: Streams) -> bool:
        """Send the verdicts' texts ahead of the history that they quote. Return whether any go."""
        with self.runtime.database.read() as tables:
            if not (self.binding.history and tables.flags.has(RESEND_VERDICTS)):
                return False
            remote = SyncState(tables.connection)
            keys, verdicts = remote.shared_keys(), iter([*remote.sent_verdicts()])
            builds_on = RemoteBatches(tables.connection).last_entries()
        before = self.sent
        while entries := _take_entries(verdicts)[0]:
            batch = SyncBatch(dict(streams.watermarks), keys, entries, [], builds_on, [])
            self._put(device, key, batch, streams)
        with self.runtime.database.write() as tables:
            tables.flags.remove(RESEND_VERDICTS)
        return self.sent > before

    def _report(self, tables: Tables) -> DeviceReport:
        return build_report(tables, self.runtime.layers(), history=self.binding.history)

    def _has_news(self, tables: Tables) -> bool:
        """Whether our report has changed, which is worth a batch that has nothing else."""
        reports, report = DeviceReports(tables.connection).all(), self._report(tables)
        return report != reports.get(self.device, DeviceReport(report.name))

    def _put(self, device: str, key: bytes, batch: SyncBatch, streams: Streams) -> None:
        with self.runtime.database.read() as tables:
            report = self._report(tables)
            former = former_ids(tables, device, report.name)
        batch = replace(batch, report=report, former_ids=former)
        number = streams.watermarks.get(device, 0) + 1
        blob = batches.seal(batch, key, BatchSlot(device, number))
        if len(blob) > MAX_BATCH_BYTES:
            raise SyncError("One change is too large for a batch of 4 MiB. Report this as a bug.")
        slot, stamp = self.transport.put(device, number, blob)
        taken = AppliedBatch(stamp, hashlib.sha256(blob).digest())
        with self.runtime.database.write() as tables:
            record_batch(tables, slot, taken, batch)
        streams.record_applied(slot, taken)
        streams.record_replaced(batch.replaces)
        self.sent += len(batch.entries) + len(batch.messages)

    def _join_hint(self) -> str:
        return (
            f"Run `{self._init_command()}`, and give the recovery code that `afterword key export` "
            "prints on the other device. If files are still being copied, wait for them first. "
            "Nothing is lost."
        )

    def _init_command(self) -> str:
        options = ["--history"] if self.binding.history else []
        return command_for("sync", "init", self.binding.target, *options)


def _next_batch(
    tables: Tables, needs: Mapping[str, int], last_message: str | None, *, history: bool
) -> SyncBatch:
    """Collect unsent entries, and then unsent messages, up to about `BATCH_CHARACTERS`."""
    remote = SyncState(tables.connection)
    entries, budget = _take_entries(remote.unsent_entries(history=history))
    messages: list[Message] = []
    # Only after the last entry, which may be the one that creates their project.
    if history and budget > 0:
        for message in filter(None, map(tables.messages.get, remote.unsent_messages(last_message))):
            messages.append(message)
            size = len(message.text) + len(metadata_to_json(message.metadata) or "")
            if (budget := budget - _ITEM_OVERHEAD_CHARACTERS - size) <= 0:
                break
    builds_on = RemoteBatches(tables.connection).last_entries()
    rejected = list(rejections.collect_outgoing(tables, entries))
    batch = SyncBatch(dict(needs), remote.shared_keys(), entries, messages, builds_on, rejected)
    return replace(batch, distilled=tables.distilled.marks(each.id for each in messages))


def _take_entries(source: Iterator[SyncEntry]) -> tuple[list[SyncEntry], int]:
    """Take as many entries as fit a batch, and return them with the characters that are left."""
    entries, budget = [], BATCH_CHARACTERS
    for parcel in source:
        entries.append(parcel)
        budget -= _ITEM_OVERHEAD_CHARACTERS + len(parcel.body[1] if parcel.body else "")
        if budget <= 0:
            break
    return entries, budget
