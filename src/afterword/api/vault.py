"""The API for the vault: storing, revealing, listing and removing secrets."""

from contextlib import suppress
from typing import TYPE_CHECKING

from afterword.api.access import Facade, open_to_agents, person_only
from afterword.errors import LibraryBusy
from afterword.memory import vault
from afterword.memory.vault import VaultOutcome
from afterword.memory.vault import validate_ref as validate_ref
from afterword.store.vault import EncryptedEntry

if TYPE_CHECKING:
    from afterword.api.backups import RemainingCopy


class Vault(Facade):
    """The encrypted store of secrets, by ref.

    Every method can raise LibraryError, and one that takes a ref can raise InvalidInput.
    """

    @open_to_agents
    def refs(self) -> list[str]:
        """Return the refs: for an agent, only those that its memories point to."""
        with self._workspace.read() as txn:
            return vault.visible_refs(txn)

    @open_to_agents
    def check(self) -> int:
        """Decrypt every entry, and count them. Raises LibraryDamaged."""
        with self._workspace.runtime.database.read() as tables:
            return len([tables.vault.open(entry) for entry in tables.vault.all().values()])

    @person_only("use a vault value")
    def entry(self, ref: str) -> EncryptedEntry:
        """Return an entry, still encrypted. Raises NotFound."""
        with self._workspace.read() as txn:
            return vault.find_entry(txn.tables, ref)

    @person_only("use a vault value")
    def get(self, ref: str) -> str:
        """Reveal a value. Raises NotFound."""
        with self._workspace.runtime.database.read() as tables:
            return tables.vault.open(vault.find_entry(tables, ref))

    @open_to_agents
    def set(self, ref: str, value: str, *, erase: bool | None = None) -> VaultOutcome:
        """Store a value. Only the person can replace an entry. Raises Refused.

        With `erase`, the person's value is purged from older records. That is the default, unless
        it is an ordinary word. For an agent, this project's messages that contain it are forgotten.
        """
        # Slow to import, and rarely needed.
        from afterword.memory.purge_text import erase_copies, scan_ahead

        ref = vault.validate_entry(ref, value)
        needle = vault.search_text(value)
        prescan = scan_ahead(self._workspace.runtime.database, needle) if needle else None
        with self._workspace.write(adds=True) as txn:
            outcome = vault.store(txn, ref, value, erase=erase, prescan=prescan)
        if outcome.erased:
            # Any later purge erases the bytes that remain.
            with suppress(LibraryBusy):
                erase_copies(self._workspace.runtime.database, value.strip())
        elif outcome.status == "replaced":
            self._erase_freed_bytes()
        return outcome

    @person_only("search all projects for a text")
    def remaining_copies(self, stored: VaultOutcome, value: str) -> list["RemainingCopy"]:
        """List the other copies that may contain a value that `set` has erased."""
        from afterword.api.purge_text import VAULT_ENTRY, remaining_copies

        copies = remaining_copies(self._workspace, value.strip(), stored.erased)
        return [x for x in copies if (x.kind, x.place) != (VAULT_ENTRY, stored.ref)]

    @person_only("remove a vault entry")
    def remove(self, ref: str) -> str:
        """Erase an entry permanently, and return its ref. Raises NotFound."""
        with self._workspace.write() as txn:
            ref = vault.find_entry(txn.tables, ref).ref
            txn.tables.vault.remove(ref, txn.stamp)
        self._erase_freed_bytes()
        return ref

    def _erase_freed_bytes(self) -> None:
        # Only ciphertext remains, in the write-ahead log, and later writes overwrite it.
        with suppress(LibraryBusy):
            self._workspace.runtime.database.erase_purged_bytes(rewrite=False)
