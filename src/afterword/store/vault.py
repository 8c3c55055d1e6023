"""Storage of vault entries. Each is a revision in the log, and only the latest keeps its body."""

import base64
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import apsw

from afterword.errors import LibraryDamaged
from afterword.store.cache import QueryCache
from afterword.store.ids import new_id
from afterword.store.revision_log import VAULT, ChangeStamp, RevisionLog

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet


@dataclass(frozen=True)
class EncryptedEntry:
    """An encrypted vault entry. `token` is its Fernet token."""

    ref: str
    revision: str
    key_version: int
    token: str = field(repr=False)


class VaultEntries:
    """Encrypts, stores and reads vault entries."""

    def __init__(self, connection: apsw.Connection, log: RevisionLog, cache: QueryCache) -> None:
        self._connection = connection
        self._log = log
        self._cache = cache

    def all(self) -> dict[str, EncryptedEntry]:
        """Return the entries by ref. After a conflict, each losing value's ref ends in `~ID`."""
        rows = self._connection.execute(
            f"""SELECT id, body FROM log INDEXED BY log_of_vault JOIN bodies USING (n)
                WHERE action = '{VAULT}' AND body != '{{}}' ORDER BY clock DESC, id DESC"""
        )
        entries: dict[str, EncryptedEntry] = {}
        for revision, text in rows:
            body = json.loads(text)
            if body["ref"] in entries:
                body["ref"] += f"~{revision[:8]}"
            entries[body["ref"]] = EncryptedEntry(revision=revision, **body)
        return entries

    def open(self, entry: EncryptedEntry) -> str:
        """Decrypt an entry. Raises LibraryDamaged."""
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet(entry.key_version).decrypt(entry.token).decode()
        except (InvalidToken, ValueError):
            raise LibraryDamaged(
                f"The vault entry {entry.ref} cannot be decrypted. Set it again with "
                "`afterword vault set`, or restore the library from a copy."
            ) from None

    def put(self, ref: str, value: str, stamp: ChangeStamp) -> None:
        version = self._key_version()
        token = self._fernet(version).encrypt(value.encode()).decode()
        self._append(ref, {"ref": ref, "key_version": version, "token": token}, stamp)

    def remove(self, ref: str, stamp: ChangeStamp) -> None:
        self._append(ref, {}, stamp)

    def rotate_key(self, stamp: ChangeStamp) -> None:
        """Rotate the vault key, and re-encrypt the entries.

        Earlier key versions are kept, since another device may still write under one.
        """
        self._connection.execute(
            "INSERT INTO keys (purpose, version, secret) VALUES ('vault', ?, ?)",
            (self._key_version() + 1, os.urandom(32)),
        )
        for ref, value in self._decrypt_all().items():
            self.put(ref, value, stamp)

    def values_to_redact(self) -> Mapping[str, str]:
        """Return the values to redact from other text, longest first, each with its ref."""

        def compute() -> dict[str, str]:
            from afterword.text.value_matcher import MIN_VALUE_CHARS  # Most vaults are empty.

            refs = {value.strip(): ref for ref, value in self._decrypt_all().items()}
            values = sorted(refs, key=len, reverse=True)
            return {value: refs[value] for value in values if len(value) >= MIN_VALUE_CHARS}

        latest = self._connection.execute(
            f"SELECT id FROM log WHERE action = '{VAULT}' ORDER BY n DESC LIMIT 1"
        ).get
        return self._cache.get("vault", latest, compute) if latest else {}

    def removed(self) -> set[str]:
        """Return the revision log subjects of the entries that were removed."""
        rows = self._connection.execute(
            f"""SELECT subject FROM log INDEXED BY log_of_vault JOIN bodies USING (n)
                WHERE action = '{VAULT}' GROUP BY subject HAVING min(body = '{{}}')"""
        )
        return {subject for (subject,) in rows}

    def remove_subjects(self, subjects: set[str], stamp: ChangeStamp) -> None:
        query = "SELECT subject FROM log WHERE id = ?"
        # In reverse order, so that no removal changes the ref of an entry still to come.
        for ref, entry in reversed(self.all().items()):
            if self._connection.execute(query, (entry.revision,)).get in subjects:
                self.remove(ref, stamp)

    def _decrypt_all(self) -> dict[str, str]:
        """Return the values by ref, skipping damaged entries.

        `doctor` reports those. They must not block every write.
        """
        values = {}
        for ref, entry in self.all().items():
            try:
                values[ref] = self.open(entry)
            except LibraryDamaged:
                continue
        return values

    def _append(self, ref: str, body: dict[str, object], stamp: ChangeStamp) -> None:
        replaced = [entry.revision] if (entry := self.all().get(ref)) else []
        query = "SELECT subject FROM log WHERE id = ?"
        subject = self._connection.execute(query, replaced).get if replaced else new_id()
        self._log.erase_revisions(replaced)
        self._log.append(subject, VAULT, body, stamp, replaced)

    def _key_version(self) -> int:
        query = "SELECT max(version) FROM keys WHERE purpose = 'vault'"
        return int(self._connection.execute(query).get)

    def _fernet(self, version: int) -> "MultiFernet":
        """Return a cipher that encrypts under that key version and decrypts under any.

        Each library numbers its own versions, so another device's number may mean another key.
        """
        # Slow to import, and most vaults are empty.
        from cryptography.fernet import Fernet, MultiFernet

        rows = self._connection.execute(
            "SELECT secret FROM keys WHERE purpose = 'vault' ORDER BY version != ?", (version,)
        )
        return MultiFernet([Fernet(base64.urlsafe_b64encode(secret)) for (secret,) in rows])
