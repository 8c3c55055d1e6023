"""The recovery code, and the key file that stores it.

The database key is derived from the recovery code and all other keys are kept inside the database,
so the library file and the code are always enough to recover everything.
"""

import base64
import hashlib
import hmac
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.errors import InvalidInput, LibraryLocked
from afterword.files import stat_owned_file, write_private
from afterword.records import now

if TYPE_CHECKING:
    from afterword.store.keys.passphrase import WrappedKey

_CODE_PREFIX = "AW1"
_CODE_SEPARATOR = ";"
_SECRET_BYTES = 32
_CHECKSUM_BYTES = 3
# The alphabet has no 0, 1 or 8, so these can only be misread letters.
_LOOK_ALIKES = str.maketrans("018", "OIB")

IMPORT_REMEDY = "Run `afterword key import` and give it this library's recovery code."


@dataclass(frozen=True)
class RecoveryKey:
    """The root secret that a recovery code encodes, and the keys derived from it."""

    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "RecoveryKey":
        return cls(os.urandom(_SECRET_BYTES))

    @classmethod
    def from_code(cls, code: str) -> "RecoveryKey":
        """Parse a code in any letter case and spacing. Raises InvalidInput."""
        letters = re.sub(r"[\W_]", "", code.upper()).removeprefix(_CODE_PREFIX)
        try:
            raw = base64.b32decode(letters.translate(_LOOK_ALIKES))
        except ValueError:
            raw = b""
        secret = raw[:_SECRET_BYTES]
        if len(secret) != _SECRET_BYTES or raw != secret + _checksum(secret):
            raise InvalidInput(
                "That is not a recovery code, or it has a typing mistake. A code is "
                f"{_CODE_PREFIX}- and 14 groups of 4 characters."
            )
        return cls(secret)

    @property
    def code(self) -> str:
        letters = base64.b32encode(self.secret + _checksum(self.secret)).decode()
        return "-".join([_CODE_PREFIX, *re.findall("....", letters)])

    @property
    def database_key(self) -> bytes:
        return self._derive("database key 1")

    @property
    def keyring_key(self) -> bytes:
        return self._derive("sync keyring 1")

    @property
    def queue_key(self) -> bytes:
        return self._derive("queued saves 1")

    @property
    def fingerprint(self) -> str:
        """An identifier of the key that reveals nothing about it."""
        return self._derive("fingerprint")[:8].hex()

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret, f"afterword {purpose}".encode(), "sha256")


def read_keys(path: Path) -> list[RecoveryKey]:
    """Read the key file: one key, none, or in a rotation the old and new. Raises LibraryLocked."""
    if (wrapped := read_wrapped(path)) is not None:
        with suppress(InvalidInput):
            return parse_codes(wrapped.cached_codes() or "")
        raise LibraryLocked("The library is locked. Run `afterword unlock` in your own terminal.")
    if stat_owned_file(path) is None:
        return []
    try:
        return parse_codes(path.read_text(encoding="utf-8-sig"))
    except (InvalidInput, UnicodeDecodeError):
        raise _damaged_error(path) from None


def read_wrapped(path: Path) -> "WrappedKey | None":
    """Return the passphrase-protected key, or None if the key file has no passphrase."""
    if stat_owned_file(path) is None or not (content := path.read_bytes()).startswith(b"{"):
        return None
    from afterword.store.keys.passphrase import WrappedKey  # Most libraries have no passphrase.

    try:
        return WrappedKey.parse(content.decode())
    except (ValueError, KeyError, TypeError):
        raise _damaged_error(path) from None


def parse_codes(codes: str) -> list[RecoveryKey]:
    """Parse a list of recovery codes. Raises InvalidInput."""
    return [RecoveryKey.from_code(code) for code in codes.split(_CODE_SEPARATOR)]


def format_codes(keys: Sequence[RecoveryKey]) -> str:
    """Serialize keys as a list of recovery codes."""
    return _CODE_SEPARATOR.join(key.code for key in keys)


def write_key(path: Path, *keys: RecoveryKey) -> None:
    write_private(path, f"{format_codes(keys)}\n".encode())


def replace_key(path: Path, *keys: RecoveryKey) -> str | None:
    """Store `keys` without a passphrase. Returns the path of the copy of any replaced key."""
    wrapped = kept = None
    if stat_owned_file(path):
        old = path.read_bytes()
        with suppress(LibraryLocked):
            wrapped = read_wrapped(path)
        if old.strip() != format_codes(keys).encode() and not (
            wrapped and wrapped.fingerprints == [key.fingerprint for key in keys]
        ):
            kept = path.with_name(f"replaced-{now():%Y%m%dT%H%M%S%f}.key")
            write_private(kept, old)
    write_key(path, *keys)
    if wrapped:
        try_clear_cached_key(wrapped)
    return str(kept) if kept else None


def try_clear_cached_key(wrapped: "WrappedKey") -> None:
    """Erase the cached key if possible. An unreachable keyring must not lock the person out."""
    with suppress(LibraryLocked):
        wrapped.clear_cache()


def _damaged_error(path: Path) -> LibraryLocked:
    return LibraryLocked(f"The key file {path} is damaged. {IMPORT_REMEDY}")


def _checksum(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()[:_CHECKSUM_BYTES]
