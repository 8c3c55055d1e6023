"""Finds the pages that fail authentication, quickly enough for `status`."""

import random
import struct
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.store.cipher import PAGE_BYTES
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.salvage.page_reader import LOCK_PAGE, PageCipher, PageFile, WriteAheadLog

_BLOCK_PAGES = 16


@dataclass(frozen=True)
class Scan:
    damaged: list[int]
    unchecked: int
    """How many pages there was no time for."""


def scan(library: Path, key: Callable[[], RecoveryKey], seconds: float | None) -> Scan:
    """Other processes may write meanwhile, or change the `key`.

    A block whose CRC is what it was when it last passed is not authenticated again, which is
    several times quicker. Without a limit of `seconds`, every page is.
    """
    end, cipher = time.monotonic() + (seconds or 0), PageCipher(key())
    record = library.with_name("checked-pages")
    passed = {} if seconds is None else _read(record)
    before, unchecked = dict(passed), 0
    suspects: dict[int, bytes] = {}
    with closing(PageFile(library)) as file:
        starts = range(1, file.count + 1, _BLOCK_PAGES)
        # So that a library too large for one scan is covered by several.
        turn = random.randrange(len(starts) or 1)
        for start in (*starts[turn:], *starts[:turn]):
            count = min(_BLOCK_PAGES, file.count + 1 - start)
            if seconds is not None and time.monotonic() > end:
                unchecked += count
            elif passed.get(start) != (crc := zlib.crc32(block := file.read(start, count))):
                places = enumerate(range(0, len(block), PAGE_BYTES), start)
                pages = {n: block[at : at + PAGE_BYTES] for n, at in places}
                failed = {n: x for n, x in pages.items() if not cipher.is_authentic(n, x)}
                failed.pop(LOCK_PAGE, None)
                suspects |= failed
                if not failed:
                    passed[start] = crc
    if passed != before:
        with suppress(OSError):
            _write(record, passed)
    return Scan(_confirmed(library, key, suspects) if suspects else [], unchecked)


def _confirmed(
    library: Path, key: Callable[[], RecoveryKey], suspects: dict[int, bytes]
) -> list[int]:
    """Not those that a checkpoint was writing, or has yet to write."""
    cipher = PageCipher(key())
    log = WriteAheadLog(library, cipher)
    with closing(PageFile(library)) as file:
        return sorted(
            number
            for number, page in suspects.items()
            if number not in log.pages
            and number <= (log.count or file.count)
            and file.read(number) == page
            and not cipher.is_authentic(number, page)
        )


def _read(record: Path) -> dict[int, int]:
    try:
        return dict(struct.iter_unpack("<2I", record.read_bytes()))
    except (OSError, struct.error):
        return {}


def _write(record: Path, passed: dict[int, int]) -> None:
    # In place and unflushed: a torn record only has blocks authenticated again.
    record.touch(0o600)
    record.write_bytes(b"".join(struct.pack("<2I", *each) for each in passed.items()))
