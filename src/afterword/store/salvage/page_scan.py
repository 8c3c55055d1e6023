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
class ScanResult:
    """The result of a scan: the numbers of the damaged pages, and how many were skipped."""

    damaged: list[int]
    unchecked: int
    """How many pages were left unchecked at the deadline."""


def scan(library: Path, key: Callable[[], RecoveryKey], seconds: float | None) -> ScanResult:
    """Authenticate the library's pages. Other processes may write, or change the key, meanwhile.

    A block whose CRC is unchanged since it last passed is skipped, which is several times faster.
    Without a limit of `seconds`, every page is authenticated.
    """
    deadline, cipher = time.monotonic() + (seconds or 0), PageCipher(key())
    crc_file = library.with_name("checked-pages")
    passed = {} if seconds is None else _read_crcs(crc_file)
    before, unchecked = dict(passed), 0
    suspects: dict[int, bytes] = {}
    with closing(PageFile(library)) as file:
        starts = range(1, file.count + 1, _BLOCK_PAGES)
        # Start at a random block, so that a library too large for one scan is covered by several.
        rotation = random.randrange(len(starts) or 1)
        for start in (*starts[rotation:], *starts[:rotation]):
            count = min(_BLOCK_PAGES, file.count + 1 - start)
            if seconds is not None and time.monotonic() > deadline:
                unchecked += count
            elif passed.get(start) != (crc := zlib.crc32(block := file.read(start, count))):
                offsets = enumerate(range(0, len(block), PAGE_BYTES), start)
                pages = {n: block[offset : offset + PAGE_BYTES] for n, offset in offsets}
                failed = {n: x for n, x in pages.items() if not cipher.is_authentic(n, x)}
                failed.pop(LOCK_PAGE, None)
                suspects |= failed
                if not failed:
                    passed[start] = crc
    if passed != before:
        with suppress(OSError):
            _write_crcs(crc_file, passed)
    return ScanResult(_confirm_damage(library, key, suspects) if suspects else [], unchecked)


def _confirm_damage(
    library: Path, key: Callable[[], RecoveryKey], suspects: dict[int, bytes]
) -> list[int]:
    """Recheck the suspects, excluding pages that a checkpoint was writing or has yet to write."""
    cipher = PageCipher(key())
    wal = WriteAheadLog(library, cipher)
    with closing(PageFile(library)) as file:
        return sorted(
            number
            for number, page in suspects.items()
            if number not in wal.pages
            and number <= (wal.count or file.count)
            and file.read(number) == page
            and not cipher.is_authentic(number, page)
        )


def _read_crcs(crc_file: Path) -> dict[int, int]:
    try:
        return dict(struct.iter_unpack("<2I", crc_file.read_bytes()))
    except (OSError, struct.error):
        return {}


def _write_crcs(crc_file: Path, passed: dict[int, int]) -> None:
    # In place and without fsync: a torn file only causes blocks to be authenticated again.
    crc_file.touch(0o600)
    crc_file.write_bytes(b"".join(struct.pack("<2I", *each) for each in passed.items()))
