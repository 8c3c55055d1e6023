"""How each device's numbered batches stand during one sync: listed, taken, replaced or faulty."""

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
    UNKNOWN_KEY = auto()
    UNREADABLE = auto()
    WAITING = auto()
    REFUSED = auto()


class Fault(NamedTuple):
    cause: Cause
    detail: str
    is_format_1: bool
    is_copy: bool = False
    """Whether its name is not one that Afterword gives. It may be what is left of a download."""


class Streams:
    def __init__(
        self, stamps: Mapping[Slot, str], taken: Mapping[Slot, Taken], replaced: Mapping[str, int]
    ) -> None:
        self.stamps = dict(stamps)
        self.taken: dict[Slot, Taken] = {}
        self.faults: dict[Slot, Fault] = {}
        self._replaced: dict[str, int] = defaultdict(int)
        self._numbers: dict[str, set[int]] = defaultdict(set)
        self.reach: dict[str, int] = {}
        """For each device, the number up to which every batch is taken or replaced."""
        for slot, each in taken.items():
            self.take(slot, each)
        self.replace(replaced)

    def take(self, slot: Slot, taken: Taken) -> None:
        self.taken[slot] = taken
        self.stamps.setdefault(slot, taken.stamp)
        self.faults.pop(slot, None)
        self._numbers[slot.device].add(slot.number)
        self._extend(slot.device)

    def replace(self, numbers: Mapping[str, int]) -> None:
        for device, number in numbers.items():
            self._replaced[device] = max(self._replaced[device], number)
            self._extend(device)

    def untaken(self) -> list[Slot]:
        return sorted(self.stamps.keys() - self.taken.keys())

    def is_whole(self, device: str, number: int = 0) -> bool:
        """Whether all its batches are taken, without a gap and at least up to `number`."""
        numbers = self._numbers[device]
        last = max(*numbers, self._replaced[device], number, 0)
        return len(numbers) == last and all(x.device != device for x in self.untaken())

    def open_faults(self) -> dict[Slot, Fault]:
        """Without those that concern nothing which is still needed."""

        def is_settled(slot: Slot, fault: Fault) -> bool:
            is_replaced = slot.number <= self._replaced[slot.device]
            if fault.cause is Cause.UNREADABLE:
                return is_replaced or fault.is_copy
            return is_replaced and fault.is_format_1 and fault.cause is not Cause.UNKNOWN_KEY

        return {x: fault for x, fault in sorted(self.faults.items()) if not is_settled(x, fault)}

    def strangers(self) -> set[str]:
        """The devices that write under a key that we do not have."""
        return {x.device for x, fault in self.faults.items() if fault.cause is Cause.UNKNOWN_KEY}

    def failure(self) -> str | None:
        """Names the first fault of each device. Batches that wait are named if nothing else is."""
        faults, strangers = self.open_faults(), self.strangers()
        found: dict[str, tuple[int, str]] = {}
        for slot in sorted([*self.taken, *faults]):
            fault, first = faults.get(slot), self.reach.get(slot.device, 0) + 1
            if slot.device in found or slot.device in strangers:
                continue
            if fault and fault.cause is not Cause.WAITING and slot.number <= first:
                found[slot.device] = slot.number, fault.detail
            elif slot.number > first and all(x[:2] != (slot.device, first) for x in faults):
                found[slot.device] = first, "is missing"
        if not found:
            for slot, fault in faults.items():
                if slot.device not in strangers:
                    found.setdefault(slot.device, (slot.number, fault.detail))
        named = [f"Batch {number} of device {x} {what}." for x, (number, what) in found.items()]
        return " ".join([*named, _REMEDY]) if named else None

    def _extend(self, device: str) -> None:
        number = max(self.reach.get(device, 0), self._replaced[device])
        while number + 1 in self._numbers[device]:
            number += 1
        self.reach[device] = number
