"""The state of each device's batches during a sync: listed, applied, replaced or failed."""

from collections import defaultdict
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from afterword.store.sync.batches import AppliedBatch, BatchSlot

_REMEDY = (
    "If files are still being copied, wait: sync goes on by itself when they are there. If this "
    "lasts, delete a file that stays damaged and sync your other devices, which send again what "
    "the remote has lost. If none has it, run `afterword sync init` with a new, empty remote on "
    "every device."
)


class FailureCause(Enum):
    """Why a batch was not applied."""

    UNKNOWN_KEY = auto()
    UNREADABLE = auto()
    WAITING = auto()
    REFUSED = auto()


class BatchFailure(NamedTuple):
    """The failure of one batch."""

    cause: FailureCause
    detail: str
    is_format_1: bool
    is_conflict_copy: bool = False
    """Whether Afterword did not name the file. It may be a conflict copy or a partial download."""


class Streams:
    """Tracks which of the remote's batches are applied, replaced or failed, by device."""

    def __init__(
        self,
        stamps: Mapping[BatchSlot, str],
        taken: Mapping[BatchSlot, AppliedBatch],
        replaced: Mapping[str, int],
    ) -> None:
        self.stamps = dict(stamps)
        self.applied: dict[BatchSlot, AppliedBatch] = {}
        self.failures: dict[BatchSlot, BatchFailure] = {}
        self._replaced: dict[str, int] = defaultdict(int)
        self._numbers: dict[str, set[int]] = defaultdict(set)
        self.watermarks: dict[str, int] = {}
        """For each device, the number up to which every batch is applied or replaced."""
        for slot, each in taken.items():
            self.record_applied(slot, each)
        self.record_replaced(replaced)

    def record_applied(self, slot: BatchSlot, taken: AppliedBatch) -> None:
        """Record that a batch has been applied or sent."""
        self.applied[slot] = taken
        self.stamps.setdefault(slot, taken.stamp)
        self.failures.pop(slot, None)
        self._numbers[slot.device].add(slot.number)
        self._advance(slot.device)

    def record_replaced(self, numbers: Mapping[str, int]) -> None:
        """Record that each device's batches up to its number are no longer needed."""
        for device, number in numbers.items():
            self._replaced[device] = max(self._replaced[device], number)
            self._advance(device)

    def unapplied(self) -> list[BatchSlot]:
        return sorted(self.stamps.keys() - self.applied.keys())

    def is_complete(self, device: str, number: int = 0) -> bool:
        """Whether all the device's batches are applied, with no gap and at least up to `number`."""
        numbers = self._numbers[device]
        last = max(*numbers, self._replaced[device], number, 0)
        return len(numbers) == last and all(x.device != device for x in self.unapplied())

    def open_failures(self) -> dict[BatchSlot, BatchFailure]:
        """Return the failures, except those of batches that are no longer needed."""

        def is_obsolete(slot: BatchSlot, failure: BatchFailure) -> bool:
            is_replaced = slot.number <= self._replaced[slot.device]
            if failure.cause is FailureCause.UNREADABLE:
                return is_replaced or failure.is_conflict_copy
            return (
                is_replaced
                and failure.is_format_1
                and failure.cause is not FailureCause.UNKNOWN_KEY
            )

        return {
            x: failure
            for x, failure in sorted(self.failures.items())
            if not is_obsolete(x, failure)
        }

    def unknown_key_devices(self) -> set[str]:
        """Return the devices that write under a key that we do not have."""
        return {
            x.device
            for x, failure in self.failures.items()
            if failure.cause is FailureCause.UNKNOWN_KEY
        }

    def error_message(self) -> str | None:
        """Return an error message that names each device's first failed or missing batch.

        Batches that only wait for dependencies are named if nothing else is.
        """
        failures, unknown_key_devices = self.open_failures(), self.unknown_key_devices()
        found: dict[str, tuple[int, str]] = {}
        for slot in sorted([*self.applied, *failures]):
            failure, first = failures.get(slot), self.watermarks.get(slot.device, 0) + 1
            if slot.device in found or slot.device in unknown_key_devices:
                continue
            if failure and failure.cause is not FailureCause.WAITING and slot.number <= first:
                found[slot.device] = slot.number, failure.detail
            elif slot.number > first and all(x[:2] != (slot.device, first) for x in failures):
                found[slot.device] = first, "is missing"
        if not found:
            for slot, failure in failures.items():
                if slot.device not in unknown_key_devices:
                    found.setdefault(slot.device, (slot.number, failure.detail))
        messages = [
            f"Batch {number} of device {x} {detail}." for x, (number, detail) in found.items()
        ]
        return " ".join([*messages, _REMEDY]) if messages else None

    def _advance(self, device: str) -> None:
        number = max(self.watermarks.get(device, 0), self._replaced[device])
        while number + 1 in self._numbers[device]:
            number += 1
        self.watermarks[device] = number
