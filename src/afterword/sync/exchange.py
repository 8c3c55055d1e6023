"""One exchange with a remote: take every batch that can be taken, then send what it lacks.

Nothing is kept between the steps but the cursors. A device that stops after sending a batch finds
it on the remote next time, and takes it like any other.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import apsw

from afterword.errors import SyncError
from afterword.records import Message
from afterword.runtime import Runtime
from afterword.store.codec import metadata_to_json
from afterword.store.remote import Cursor, Parcel, Remote
from afterword.store.tables import Tables
from afterword.sync import batches
from afterword.sync.applying import Applier, Tally
from afterword.sync.batches import MALFORMED, Batch
from afterword.sync.transport import MAX_BATCH_BYTES, Transport

# A batch is applied in one transaction, for which a host's writes have to wait.
BATCH_CHARACTERS = 512 * 1024
_OVERHEAD = 400
_REMEDY = (
    "Put the remote's files back as they were, or run `afterword sync init` with a new, empty "
    "remote on every device."
)


@dataclass
class Exchange:
    runtime: Runtime
    transport: Transport
    tally: Tally = field(default_factory=Tally)
    sent: int = 0

    def run(self, *, history: bool) -> None:
        """A fault in one device's batches stops only what builds on them. Raises SyncError."""
        with self.runtime.database.writing() as tables:
            remote = Remote(tables.connection)
            device, key, cursors = tables.device, remote.key(), remote.cursors()
        heads = self.transport.heads()
        faults = {
            other: _fault(other, heads.get(other, 0) + 1, "is missing")
            for other, cursor in cursors.items()
            if heads.get(other, 0) < cursor.number
        }
        # An empty mount point, or another remote, must not be written to.
        is_there = bool(heads) or not faults
        self._pull(key, heads, cursors, faults)
        with self.runtime.database.writing() as tables:
            tables.projects.join_namesakes()
        if is_there and device not in faults:
            self._leave_keyring(device, key)
            while self._push(device, key, history=history):
                pass
        if faults:
            raise SyncError(" ".join([*faults.values(), _REMEDY]))

    def _pull(
        self, key: bytes, heads: dict[str, int], cursors: dict[str, Cursor], faults: dict[str, str]
    ) -> None:
        streams = {
            device: self._read(key, device, cursors.get(device, Cursor()), head, faults)
            for device, head in heads.items()
            if head > cursors.get(device, Cursor()).number
        }
        waiting = {device: first for device, x in streams.items() if (first := next(x, None))}

        def unmet(batch: Batch) -> list[tuple[str, int]]:
            had = ((x, cursors.get(x, Cursor()).number, n) for x, n in batch.needs.items())
            return [(device, number + 1) for device, number, needed in had if number < needed]

        while device := next((x for x, (_, batch) in waiting.items() if not unmet(batch)), None):
            cursor, batch = waiting.pop(device)
            try:
                with self.runtime.database.writing() as tables:
                    Applier(tables, self.runtime.layers().resolve(), self.tally).apply(batch)
                    _advance(tables, device, cursor, batch)
            except (*MALFORMED, apsw.ConstraintError) as error:
                faults[device] = _fault(device, cursor.number, f"cannot be applied: {error}")
                continue
            cursors[device] = cursor
            if following := next(streams[device], None):
                waiting[device] = following
        for _, batch in waiting.values():
            for other, number in unmet(batch):
                if other not in waiting:
                    late = "has not reached the remote, and later ones wait for it. Sync again"
                    faults.setdefault(other, _fault(other, number, late))

    def _read(
        self, key: bytes, device: str, cursor: Cursor, head: int, faults: dict[str, str]
    ) -> Iterator[tuple[Cursor, Batch]]:
        for number, blob in self.transport.get(device, cursor.number + 1):
            if number != cursor.number + 1:
                break
            try:
                batch = batches.unseal(blob, key, device, cursor)
            except MALFORMED as error:
                faults[device] = _fault(device, number, f"does not verify: {error}")
                return
            cursor = batches.following(cursor, blob)
            yield cursor, batch
        if cursor.number < head:
            faults[device] = _fault(device, cursor.number + 1, "is missing")

    def _leave_keyring(self, device: str, key: bytes) -> None:
        """Under the device's name, so that a rotated code's keyring replaces the old one."""
        code = self.runtime.database.working_key()
        if batches.unwrap(self.transport.keyrings().get(device, b""), code) != key:
            self.transport.put_keyring(device, batches.wrap(key, code))

    def _push(self, device: str, key: bytes, *, history: bool) -> bool:
        """False if nothing was left to send."""
        with self.runtime.database.reading() as tables:
            after = Remote(tables.connection).cursors().get(device, Cursor())
            batch = _next_batch(tables, history=history)
        if not (batch.entries or batch.messages):
            return False
        blob = batches.seal(batch, key, device, after)
        if len(blob) > MAX_BATCH_BYTES:
            raise SyncError("One change is too large for a batch of 4 MiB. Report this as a bug.")
        self.transport.put(device, after.number + 1, blob)
        with self.runtime.database.writing() as tables:
            _advance(tables, device, batches.following(after, blob), batch)
        self.sent += len(batch.entries) + len(batch.messages)
        return True


def _next_batch(tables: Tables, *, history: bool) -> Batch:
    remote, room = Remote(tables.connection), BATCH_CHARACTERS
    entries: list[Parcel] = []
    messages: list[Message] = []
    for parcel in remote.unsent_entries(history=history):
        entries.append(parcel)
        if (room := room - _OVERHEAD - len(parcel.body[1] if parcel.body else "")) <= 0:
            break
    # Only after the last entry, which may be the one that makes their project.
    if history and room > 0:
        for message in filter(None, map(tables.messages.get, remote.unsent_messages())):
            messages.append(message)
            size = len(message.text) + len(metadata_to_json(message.metadata) or "")
            if (room := room - _OVERHEAD - size) <= 0:
                break
    needs = {device: cursor.number for device, cursor in remote.cursors().items()}
    return Batch(needs, remote.shared_keys(), entries, messages)


def _advance(tables: Tables, device: str, cursor: Cursor, batch: Batch) -> None:
    last = {each.header.device: each.header.seq for each in batch.entries}
    Remote(tables.connection).advance(device, cursor, last, [x.id for x in batch.messages])


def _fault(device: str, number: int, what: str) -> str:
    return f"Batch {number} of device {device} {what}."
