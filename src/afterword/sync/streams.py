"""The state of each device's batches during a sync: listed, applied, replaced or failed."""

from collections import defaultdict
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from afterword.store.sync.batches import Slot, Taken

_REMEDY = (
    "If files are still being copied, wait: sync goes on by itself when they are there. If this "
    "lasts, delete a file that stays damaged and sync your other devices, which send again what "
    "the remote has lost. If none has it, run `afterword sync init` with a new, empty remote on "
    "every device."
)


class Cause(Enum):
    """Why a batch was not applied."""

    UNKNOWN_KEY = auto()
    UNREADABLE = auto()
    WAITING = auto()
    REFUSED = auto()


class Fault(NamedTuple):
    """The failure of one batch."""

    cause: Cause
    detail: str
    is_format_1: bool
    is_copy: bool = False
    """Whether Afterword did not name the file. It may be a conflict copy or a partial download."""


class Streams:
    """Tracks which of the remote's batches are applied, replaced or failed, by device."""

    def __init__(
        self, stamps: Mapping[Slot, str], taken: Mapping[Slot, Taken], replaced: Mapping[str, int]
    ) -> None:
        self.stamps = dict(stamps)
        self.taken: dict[Slot, Taken] = {}
        self.faults: dict[Slot, Fault] = {}
        self._replaced: dict[str, int] = defaultdict(int)
        self._numbers: dict[str, set[int]] = defaultdict(set)
        self.reach: dict[str, int] = {}
        """For each device, the number up to which every batch is applied or replaced."""
        for slot, each in taken.items():
            self.take(slot, each)
        self.replace(replaced)

    def take(self, slot: Slot, taken: Taken) -> None:
        """Record that a batch has been applied or sent."""
        self.taken[slot] = taken
        self.stamps.setdefault(slot, taken.stamp)
        self.faults.pop(slot, None)
        self._numbers[slot.device].add(slot.number)
        self._advance(slot.device)

    def replace(self, numbers: Mapping[str, int]) -> None:
        """Record that each device's batches up to its number are no longer needed."""
        for device, number in numbers.items():
            self._replaced[device] = max(self._replaced[device], number)
            self._advance(device)

    def untaken(self) -> list[Slot]:
        return sorted(self.stamps.keys() - self.taken.keys())

    def is_whole(self, device: str, number: int = 0) -> bool:
        """Whether all the device's batches are applied, with no gap and at least up to `number`."""
        numbers = self._numbers[device]
        last = max(*numbers, self._replaced[device], number, 0)
        return len(numbers) == last and all(x.device != device for x in self.untaken())

    def open_faults(self) -> dict[Slot, Fault]:
        """Return the failures, except those of batches that are no longer needed."""

        def is_obsolete(slot: Slot, failure: Fault) -> bool:
            is_replaced = slot.number <= self._replaced[slot.device]
            if failure.cause is Cause.UNREADABLE:
                return is_replaced or failure.is_copy
            return is_replaced and failure.is_format_1 and failure.cause is not Cause.UNKNOWN_KEY

        return {
            x: failure for x, failure in sorted(self.faults.items()) if not is_obsolete(x, failure)
        }

    def strangers(self) -> set[str]:
        """Return the devices that write under a key that we do not have."""
        return {x.device for x, fault in self.faults.items() if fault.cause is Cause.UNKNOWN_KEY}

    def failure(self) -> str | None:
        """Return an error message that names each device's first failed or missing batch.

        Batches that only wait for dependencies are named if nothing else is.
        """
        failures, unknown_key_devices = self.open_faults(), self.strangers()
        found: dict[str, tuple[int, str]] = {}
        for slot in sorted([*self.taken, *failures]):
            failure, first = failures.get(slot), self.reach.get(slot.device, 0) + 1
            if slot.device in found or slot.device in unknown_key_devices:
                continue
            if failure and failure.cause is not Cause.WAITING and slot.number <= first:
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
        number = max(self.reach.get(device, 0), self._replaced[device])
        while number + 1 in self._numbers[device]:
            number += 1
        self.reach[device] = number
