"""Reads and decrypts the library's pages without SQLite, which stops at the first damaged one.

The format is that of the `chacha20` cipher of SQLite3 Multiple Ciphers: each page ends in a nonce
and a Poly1305 tag, and the first 24 bytes of page 1 are not encrypted.
"""

import hmac
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import apsw
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.poly1305 import Poly1305

from afterword import files
from afterword.store.cipher import PAGE_BYTES
from afterword.store.keys.recovery import RecoveryKey

USABLE_BYTES = PAGE_BYTES - 32
LOCK_PAGE = 2**30 // PAGE_BYTES + 1
"""The lock-byte page, which SQLite never writes."""

_TAG_OFFSET = PAGE_BYTES - 16
_CLEAR_BYTES = 24
_WAL_HEADER, _FRAME_HEADER = 32, 24


class PageCipher:
    """ChaCha20-Poly1305 encryption and authentication of single pages."""

    def __init__(self, key: RecoveryKey) -> None:
        self._key = key.database_key

    def is_authentic(self, number: int, page: bytes) -> bool:
        tag = Poly1305.generate_tag(self._page_keys(number, page)[:32], page[:_TAG_OFFSET])
        return hmac.compare_digest(tag, page[_TAG_OFFSET:])

    def decrypt(self, number: int, page: bytes) -> bytes:
        """Decrypt a page, authentic or not. With a stream cipher, a bad byte corrupts no other."""
        clear = _CLEAR_BYTES if number == 1 else 0
        key = self._page_keys(number, page)[32:]
        return page[:clear] + _xor(key, number, page, 1, page[clear:USABLE_BYTES])

    def is_content(self, number: int, page: bytes, content: bytes) -> bool:
        """Whether a damaged page's tag verifies `content` as its original plaintext."""
        encrypted = self.decrypt(number, content + page[USABLE_BYTES:])
        return self.is_authentic(number, encrypted + page[USABLE_BYTES:])

    def encrypt(self, number: int, content: bytes) -> bytes:
        """Encrypt a page under a new nonce."""
        page = content + os.urandom(_TAG_OFFSET - USABLE_BYTES)
        page = self.decrypt(number, page) + page[USABLE_BYTES:]
        return page + Poly1305.generate_tag(self._page_keys(number, page)[:32], page)

    def _page_keys(self, number: int, page: bytes) -> bytes:
        return _xor(self._key, number, page, 0, bytes(64))


class PageFile:
    """Raw page reads. They use SQLite's VFS, since closing our own descriptor would drop locks."""

    def __init__(self, path: Path) -> None:
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_MAIN_DB
        system = next(x for x in apsw.vfs_names() if x in ("unix", "win32"))
        self._file = apsw.VFSFile(system, str(path), [flags, 0])
        self.count = -(-self._file.xFileSize() // PAGE_BYTES)

    def close(self) -> None:
        self._file.xClose()

    def read(self, first: int, count: int = 1) -> bytes:
        """Read `count` pages, with zeros for whatever is truncated or unreadable."""
        try:
            data = self._file.xRead(count * PAGE_BYTES, (first - 1) * PAGE_BYTES)
        except (apsw.IOError, apsw.CorruptError):
            data = b"".join(self.read(first + x) for x in range(count)) if count > 1 else b""
        return data.ljust(count * PAGE_BYTES, b"\0")


class WriteAheadLog:
    """The committed pages in the write-ahead log."""

    def __init__(self, library: Path, cipher: PageCipher) -> None:
        self.pages: dict[int, bytes] = {}
        self.count = 0
        """The library's page count at the last commit, or 0 if there is none."""
        uncommitted = {}
        for number, count, page in _frames(Path(f"{library}-wal"), cipher):
            uncommitted[number] = page
            if count:
                self.pages.update(uncommitted)
                self.count, uncommitted = count, {}


def rekey_damaged(path: Path, old: RecoveryKey, new: RecoveryKey) -> None:
    """Re-encrypt a damaged file page by page, which SQLite refuses. Damaged pages stay so."""
    before, after, authentic_pages = PageCipher(old), PageCipher(new), 0
    with suppress(_WrongKey), files.atomic_write(path) as target, path.open("rb") as source:
        for number, stored in enumerate(iter(lambda: source.read(PAGE_BYTES), b""), 1):
            page = stored.ljust(PAGE_BYTES, b"\0")
            reencrypted = after.encrypt(number, before.decrypt(number, page))
            authentic_pages += (is_authentic := before.is_authentic(number, page))
            target.write(
                reencrypted if is_authentic else reencrypted[:_TAG_OFFSET].ljust(PAGE_BYTES, b"\0")
            )
        if not authentic_pages:
            raise _WrongKey


class _WrongKey(Exception):
    """Aborts a re-encryption, leaving the file unchanged."""


def _frames(path: Path, cipher: PageCipher) -> Iterator[tuple[int, int, bytes]]:
    """Yield each frame as (page number, page count if it is a commit or else 0, page)."""
    size = _FRAME_HEADER + PAGE_BYTES
    with suppress(FileNotFoundError), path.open("rb") as wal:
        header = wal.read(_WAL_HEADER)
        salt, checksum = header[16:24], header[24:]
        while len(frame := wal.read(size)) == size and frame[8:16] == salt:
            (number, count), page = struct.unpack_from(">2I", frame), frame[_FRAME_HEADER:]
            is_checksum_valid = _checksum(header, checksum, frame[:8] + page) == frame[16:24]
            # SQLite stops at a damaged frame too, and so drops the intact commits after it.
            if not is_checksum_valid and cipher.is_authentic(number, page):
                return
            checksum = frame[16:24]
            yield number, count, page


def _checksum(header: bytes, previous: bytes, data: bytes) -> bytes:
    first, second = struct.unpack(">2I", previous)
    for one, other in struct.iter_unpack(">2I" if header[3] & 1 else "<2I", data):
        first = first + one + second & 0xFFFFFFFF
        second = second + other + first & 0xFFFFFFFF
    return struct.pack(">2I", first, second)


def _xor(key: bytes, number: int, page: bytes, block: int, data: bytes) -> bytes:
    nonce = page[USABLE_BYTES:_TAG_OFFSET]
    counter = (int.from_bytes(nonce[12:], "little") ^ number) + block & 0xFFFFFFFF
    stream = algorithms.ChaCha20(key, counter.to_bytes(4, "little") + nonce[:12])
    return Cipher(stream, None).decryptor().update(data)
