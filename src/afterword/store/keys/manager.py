"""Locks, unlocks and rotates the library's key."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from afterword.errors import InvalidInput, LibraryError, LibraryMissing
from afterword.records import Author
from afterword.store.database import Database
from afterword.store.keys import recovery
from afterword.store.keys.cache import Holder, find_holder
from afterword.store.keys.passphrase import Wrapped
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.revision_log import Stamp
from afterword.store.save_queue import SaveQueue
from afterword.store.snapshots import Snapshots

SHORTEST_PASSPHRASE = 8
_TELLING_LETTERS = 12


class Custody:
    """Every method can raise LibraryError, and InvalidInput for a wrong passphrase.

    Each step replaces the key file whole, which also tells running processes to read it again.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._path = database.locations.key

    def has_passphrase(self) -> bool:
        if not self._path.parent.is_dir():
            self._require_library()
        with self._database.changing_keys():
            return recovery.read_wrapped(self._path) is not None

    def set_passphrase(self, new: str, current: str = "") -> None:
        """Leaves the library locked. Raises Refused if it could never be unlocked here."""
        if len(new) < SHORTEST_PASSPHRASE:
            raise InvalidInput(f"Choose a passphrase of at least {SHORTEST_PASSPHRASE} characters.")
        find_holder()
        with self._database.changing_keys():
            if wrapped := recovery.read_wrapped(self._path):
                ours = recovery.parse(wrapped.unwrap(current))
                wrapped.release()
            else:
                self._require_library()
                ours = recovery.read_keys(self._path)
            self._erase_copies(ours)
            _wrap(Wrapped.new(), ours, new).write(self._path)

    def remove_passphrase(self, passphrase: str) -> None:
        with self._wrapped() as wrapped:
            ours = recovery.parse(wrapped.unwrap(passphrase))
            recovery.write_key(self._path, *ours)
            recovery.release_quietly(wrapped)

    def lock(self) -> None:
        with self._wrapped() as wrapped:
            wrapped.release()
            replace(wrapped, held_in=None).write(self._path)

    def unlock(self, passphrase: str) -> Holder:
        """Raises Refused if the key could only be held on disk."""
        holder = find_holder()
        with self._wrapped() as wrapped:
            codes = wrapped.unwrap(passphrase)
            if wrapped.holder != holder:
                recovery.release_quietly(wrapped)
            # The file first, so that no key is ever held where `lock` would not look.
            replace(wrapped, held_in=holder.place).write(self._path)
            holder.write(wrapped.salt, codes)
        return holder

    def rotate(self, show: Callable[[str], None], passphrase: str = "") -> str:
        """Return the new recovery code. `show` gets it before the old one stops working."""
        self._require_library()
        with self._database.write():
            pass  # A lost device file is renewed now, which takes the same lock as we do below.
        with self._database.changing_keys():
            if wrapped := recovery.read_wrapped(self._path):
                wrapped.unwrap(passphrase)
        new = RecoveryKey.generate()
        # Outside the lock, since the person may take their time.
        show(new.code)
        with self._database.changing_keys():
            if wrapped := recovery.read_wrapped(self._path):
                wrapped.unwrap(passphrase)
            old = self._database.working_key()
            for other in recovery.read_keys(self._path):
                if other != old:
                    # Left by a rotation that was cut short, and about to be dropped.
                    self._retire(other, old)
            self._store([old, new], wrapped, passphrase)
            self._database.rekey(new)
            try:
                with self._database.write() as tables:
                    tables.vault.renew_key(Stamp(Author.PERSON))
                recovery.note_key(self._database.locations.device, new)
                self._retire(old, new)
                self._store([new], wrapped, passphrase)
            except (LibraryError, OSError) as error:
                raise LibraryError(
                    "The library has the new recovery code, so keep that one. The rest of the "
                    f"rotation failed, and rotating again finishes it. The cause: {error}"
                ) from error
        return new.code

    def _retire(self, old: RecoveryKey, new: RecoveryKey) -> None:
        Snapshots(self._database.locations).rekey(old, new)
        SaveQueue(self._database.locations).rekey(old, new)
        self._erase_copies([old])

    def _store(self, ours: Sequence[RecoveryKey], wrapped: Wrapped | None, passphrase: str) -> None:
        if wrapped is None:
            recovery.write_key(self._path, *ours)
            return
        if wrapped.holder:
            wrapped.holder.write(wrapped.salt, recovery.spell(ours))
        _wrap(wrapped, ours, passphrase).write(self._path)

    def _erase_copies(self, ours: Sequence[RecoveryKey]) -> None:
        """Those that an import or a crash left, even damaged. Other libraries' keys stay."""
        codes = [key.code.replace("-", "") for key in ours]
        parts = re.findall(f".{{{_TELLING_LETTERS}}}", "\n".join(codes))
        folder = self._path.parent
        for draft in folder.glob(".*.key.*.part"):
            draft.unlink(missing_ok=True)
        for path in folder.glob("replaced-*.key"):
            text = path.read_text(encoding="ascii", errors="ignore")
            if any(part in re.sub(r"[\W_]", "", text.upper()) for part in parts):
                path.unlink()

    def _require_library(self) -> None:
        if not self._database.exists():
            raise LibraryMissing("There is no library or key yet. Run `afterword setup`.")

    @contextmanager
    def _wrapped(self) -> Iterator[Wrapped]:
        with self._database.changing_keys():
            if (wrapped := recovery.read_wrapped(self._path)) is None:
                raise InvalidInput("The library has no passphrase. `afterword lock` sets one.")
            yield wrapped


def _wrap(wrapped: Wrapped, ours: Sequence[RecoveryKey], passphrase: str) -> Wrapped:
    return wrapped.around(recovery.spell(ours), [key.fingerprint for key in ours], passphrase)
