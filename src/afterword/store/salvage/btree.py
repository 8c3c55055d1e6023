"""A parser of SQLite's b-tree pages and records, following its "Database File Format".

A damaged page may decrypt to any bytes, so no size or offset in it is trusted.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from afterword.store.keys.recovery import RecoveryKey
from afterword.store.salvage.page_reader import LOCK_PAGE, USABLE_BYTES, PageCipher, PageFile

Value = int | float | str | bytes | None
_MALFORMED_ERRORS = (ValueError, IndexError, struct.error)

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_FILE_HEADER = 100
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_MIN_LOCAL = (USABLE_BYTES - 12) * 32 // 255 - 23


class BTreeRecord(NamedTuple):
    """The rowid and column values of one cell."""

    rowid: int | None
    values: list[Value]
    is_authentic: bool
    """False if any part is on a damaged page, in which case any value may be wrong."""


class BTreePage(NamedTuple):
    """A decrypted page, and whether it passed authentication."""

    number: int
    data: bytes
    is_authentic: bool

    @property
    def start(self) -> int:
        return _FILE_HEADER if self.number == 1 else 0

    @property
    def is_btree(self) -> bool:
        return self.has_rowids or self.data[self.start] in (_INDEX_INTERIOR, _INDEX_LEAF)

    @property
    def has_rowids(self) -> bool:
        return self.data[self.start] in (_TABLE_INTERIOR, _TABLE_LEAF)

    @property
    def is_interior(self) -> bool:
        return self.data[self.start] in (_INDEX_INTERIOR, _TABLE_INTERIOR)

    def cells(self) -> list[int]:
        """Return the offset of each cell."""
        first, end = self._cell_pointer_range()
        return [x for (x,) in struct.iter_unpack(">H", self.data[first:end])]

    def children(self) -> list[int]:
        """Return the numbers of the child pages."""
        offsets = [*self.cells(), self.start + 8] if self.is_interior else []
        return [int.from_bytes(self.data[offset : offset + 4]) for offset in offsets]

    def with_free_space_zeroed(self) -> bytes:
        """Return the data with the unallocated region zeroed, as SQLite mostly leaves it."""
        _, end = self._cell_pointer_range()
        content = int.from_bytes(self.data[self.start + 5 : self.start + 7])
        if not end <= content <= USABLE_BYTES:
            return self.data
        return self.data[:end] + bytes(content - end) + self.data[content:]

    def _cell_pointer_range(self) -> tuple[int, int]:
        first = self.start + (12 if self.is_interior else 8)
        count = int.from_bytes(self.data[self.start + 3 : self.start + 5])
        return first, min(first + 2 * count, USABLE_BYTES)


class BTreeFile:
    """Reads the pages and records of an encrypted database file, including damaged ones."""

    def __init__(self, path: Path, key: RecoveryKey) -> None:
        self._file, self._cipher = PageFile(path), PageCipher(key)
        self.count = self._file.count
        self.damaged: set[int] = set()
        """The pages read so far that failed authentication."""
        self.page = lru_cache(maxsize=64)(self._read)

    def close(self) -> None:
        self._file.close()

    def records(self, page: BTreePage) -> Iterator[BTreeRecord | None]:
        """Yield the page's records, with None for each cell that cannot be parsed."""
        if page.is_btree and not (page.is_interior and page.has_rowids):
            for cell in page.cells():
                record = None
                with suppress(*_MALFORMED_ERRORS):
                    record = self._parse_record(page, cell + 4 if page.is_interior else cell)
                yield record

    def _read(self, number: int) -> BTreePage:
        if not 1 <= number <= self.count or number == LOCK_PAGE:
            return BTreePage(number, bytes(USABLE_BYTES), is_authentic=False)
        stored = self._file.read(number)
        is_authentic = self._cipher.is_authentic(number, stored)
        page = BTreePage(number, self._cipher.decrypt(number, stored), is_authentic)
        if not is_authentic:
            self.damaged.add(number)
            # A page of a small table is mostly unused, so most damage to it is harmless.
            if self._cipher.is_content(number, stored, data := page.with_free_space_zeroed()):
                return BTreePage(number, data, is_authentic=True)
        return page

    def _parse_record(self, page: BTreePage, offset: int) -> BTreeRecord:
        size, offset = _read_varint(page.data, offset)
        rowid = None
        if page.has_rowids:
            rowid, offset = _read_varint(page.data, offset)
            rowid -= (rowid >> 63) << 64
        local = _local_bytes(size, page)
        payload, is_authentic = bytearray(page.data[offset : offset + local]), page.is_authentic
        next_page, seen = page.data[offset + local : offset + local + 4], set()
        while len(payload) < size:
            if (number := int.from_bytes(next_page)) in seen or not 1 < number <= self.count:
                raise ValueError("the overflow chain is broken")
            seen.add(number)
            overflow = self.page(number)
            next_page, is_authentic = overflow.data[:4], is_authentic and overflow.is_authentic
            payload += overflow.data[4 : 4 + size - len(payload)]
        return BTreeRecord(rowid, _parse_values(bytes(payload)), is_authentic)


def _local_bytes(size: int, page: BTreePage) -> int:
    """Return how much of a payload is stored on the b-tree page, and not on overflow pages."""
    max_local = USABLE_BYTES - 35 if page.has_rowids else (USABLE_BYTES - 12) * 64 // 255 - 23
    if size <= max_local:
        return size
    surplus = _MIN_LOCAL + (size - _MIN_LOCAL) % (USABLE_BYTES - 4)
    return surplus if surplus <= max_local else _MIN_LOCAL


def _parse_values(payload: bytes) -> list[Value]:
    header_end, offset = _read_varint(payload, 0)
    values: list[Value] = []
    start = end = header_end
    while offset < header_end:
        serial_type, offset = _read_varint(payload, offset)
        if serial_type >= 12:
            end = start + (serial_type - 12) // 2
            data = payload[start:end]
            values.append(data.decode(errors="replace") if serial_type & 1 else data)
        elif serial_type in _INTEGER_BYTES:
            end = start + _INTEGER_BYTES[serial_type]
            values.append(int.from_bytes(payload[start:end], signed=True))
        elif serial_type == 7:
            end = start + 8
            values.append(struct.unpack(">d", payload[start:end])[0])
        elif serial_type in _CONSTANTS:
            values.append(_CONSTANTS[serial_type])
        else:
            raise ValueError("a serial type is reserved")
        start = end
    if end != len(payload):
        raise ValueError("the record has another size than its header says")
    return values


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return a varint's value, and the offset after it."""
    value = 0
    for end in range(offset + 1, offset + 9):
        value = value << 7 | (byte := data[end - 1]) & 0x7F
        if byte < 0x80:
            return value, end
    return value << 8 | data[offset + 8], offset + 9
