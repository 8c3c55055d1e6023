"""Passphrase protection of the key file, with Argon2id and Fernet."""

import base64
import json
import os
import unicodedata
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from afterword.errors import InvalidInput
from afterword.files import write_private
from afterword.store.keys.cache import KeyCache, key_cache_at

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

# RFC 9106's second recommendation. Each file stores its own costs, so these can be raised.
ARGON2_COSTS = {"iterations": 3, "lanes": 4, "memory_cost": 64 * 1024}
MIN_LENGTH = 8


def require_long_enough(passphrase: str) -> None:
    if len(passphrase) < MIN_LENGTH:
        raise InvalidInput(f"Choose a passphrase of at least {MIN_LENGTH} characters.")


@dataclass(frozen=True)
class WrappedKey:
    """The contents of a key file that a passphrase protects."""

    salt: str
    """Also the name under which the unlocked key is cached."""
    costs: dict[str, int]
    token: str = field(default="", repr=False)
    fingerprints: list[str] = field(default_factory=list)
    held_in: str | None = None
    """The key cache's location. Stored, since hosts differ in which variables they pass on."""

    @classmethod
    def new(cls) -> Self:
        return cls(os.urandom(16).hex(), dict(ARGON2_COSTS))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a key file. Raises ValueError, KeyError or TypeError."""
        stored = json.loads(text)
        return cls(
            bytes.fromhex(stored["salt"]).hex(),
            {name: int(stored["costs"][name]) for name in ARGON2_COSTS},
            str(stored["token"]),
            list(stored["fingerprints"]),
            stored["held_in"] and str(stored["held_in"]),
        )

    @property
    def key_cache(self) -> KeyCache | None:
        return key_cache_at(self.held_in) if self.held_in else None

    def cached_codes(self) -> str | None:
        """Return the unlocked recovery codes from the key cache, or None if locked."""
        return self.key_cache.read(self.salt) if self.key_cache else None

    def clear_cache(self) -> None:
        """Erase the unlocked key from the key cache."""
        if self.key_cache:
            self.key_cache.erase(self.salt)

    def wrap(self, codes: str, fingerprints: list[str], passphrase: str) -> Self:
        """Return a copy that contains `codes`, encrypted under the passphrase."""
        token = self._fernet(passphrase).encrypt(codes.encode()).decode()
        return replace(self, token=token, fingerprints=fingerprints)

    def unwrap(self, passphrase: str) -> str:
        """Decrypt the recovery codes. Raises InvalidInput."""
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet(passphrase).decrypt(self.token).decode()
        except (InvalidToken, ValueError, OverflowError, MemoryError):
            raise InvalidInput(
                "That passphrase does not open the key file. If it is forgotten, run "
                "`afterword key import` and give it the recovery code."
            ) from None

    def write(self, path: Path) -> None:
        write_private(path, json.dumps(asdict(self)).encode())

    def _fernet(self, passphrase: str) -> "Fernet":
        # Slow to import, and reading a cached key needs neither.
        from cryptography.fernet import Fernet
        from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

        derivation = Argon2id(
            salt=bytes.fromhex(self.salt),
            length=32,
            iterations=self.costs["iterations"],
            lanes=self.costs["lanes"],
            memory_cost=self.costs["memory_cost"],
        )
        # Keyboards differ in how they encode an accented letter.
        normalized = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogatepass")
        return Fernet(base64.urlsafe_b64encode(derivation.derive(normalized)))
