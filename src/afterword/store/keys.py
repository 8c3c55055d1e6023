"""The recovery code, the key file that holds it, and this device's identity.

The database key is derived from the recovery code and all other keys are kept inside the
database, so the library file and the code are always enough to get everything back.
"""

import base64
import hashlib
import hmac
import json
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from afterword.errors import InvalidInput, LibraryDamaged, LibraryLocked
from afterword.store.files import own_file, write_private

_CODE_PREFIX = "AW1"
_SECRET_BYTES = 32
_CHECK_BYTES = 3
# The alphabet has no 0, 1 or 8, so these can only be misread letters.
_LOOK_ALIKES = str.maketrans("018", "OIB")

IMPORT_REMEDY = "Run `afterword key import` and give it this library's recovery code."


@dataclass(frozen=True)
class RecoveryKey:
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "RecoveryKey":
        return cls(os.urandom(_SECRET_BYTES))

    @classmethod
    def from_code(cls, code: str) -> "RecoveryKey":
        """Read a code in any letter case and spacing. Raises InvalidInput."""
        letters = re.sub(r"[\W_]", "", code.upper()).removeprefix(_CODE_PREFIX)
        try:
            raw = base64.b32decode(letters.translate(_LOOK_ALIKES))
        except ValueError:
            raw = b""
        secret = raw[:_SECRET_BYTES]
        if len(secret) != _SECRET_BYTES or raw != secret + _check(secret):
            raise InvalidInput(
                "That is not a recovery code, or it has a typing mistake. A code is "
                f"{_CODE_PREFIX}- and 14 groups of 4 characters."
            )
        return cls(secret)

    @property
    def code(self) -> str:
        letters = base64.b32encode(self.secret + _check(self.secret)).decode()
        return "-".join([_CODE_PREFIX, *re.findall("....", letters)])

    @property
    def database_key(self) -> bytes:
        return self._derive("database key 1")

    @property
    def fingerprint(self) -> str:
        """Tells keys apart and gives nothing away."""
        return self._derive("fingerprint")[:8].hex()

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret, f"afterword {purpose}".encode(), "sha256")


@dataclass(frozen=True)
class Device:
    """Written once a library exists here, which is how we know later that one has gone missing."""

    id: str
    key_fingerprint: str


def read_key(path: Path) -> RecoveryKey | None:
    if own_file(path) is None:
        return None
    try:
        return RecoveryKey.from_code(path.read_text(encoding="utf-8-sig"))
    except (InvalidInput, UnicodeDecodeError):
        raise LibraryLocked(f"The key file {path} is damaged. {IMPORT_REMEDY}") from None


def write_key(path: Path, key: RecoveryKey) -> None:
    write_private(path, f"{key.code}\n".encode())


def read_device(path: Path) -> Device | None:
    if own_file(path) is None:
        return None
    try:
        stored = json.loads(path.read_bytes())
        return Device(str(stored["id"]), str(stored["key_fingerprint"]))
    except (ValueError, KeyError, TypeError) as error:
        raise LibraryDamaged(f"{path} is damaged. Delete it; the next write renews it.") from error


def register_device(path: Path, key: RecoveryKey) -> Device:
    device = Device(os.urandom(8).hex(), key.fingerprint)
    write_private(path, json.dumps(asdict(device)).encode())
    return device


def _check(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()[:_CHECK_BYTES]
