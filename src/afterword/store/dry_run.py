"""A throwaway copy of the library, for dry runs of writes."""

from contextlib import closing

import apsw

from afterword.locations import Locations
from afterword.store import schema
from afterword.store.database import Database
from afterword.store.ids import new_id
from afterword.store.keys import device_file
from afterword.store.keys.recovery import RecoveryKey


class DryRunDatabase(Database):
    """A database on a copy of the library. It is encrypted, and its key is never written."""

    def __init__(self, original: Database, locations: Locations) -> None:
        super().__init__(locations)
        exists = original.exists()
        self._key = original.working_key() if exists else RecoveryKey.generate()
        self._device = new_id()
        with self._translate_errors():
            locations.library.touch(0o600)
            copy = self._connect()
            if exists:
                with (
                    closing(self._open(original.locations.library, self._key)) as source,
                    copy.backup("main", source, "main") as backup,
                ):
                    backup.step()
            else:
                schema.create(copy)

    def working_key(self) -> RecoveryKey:
        return self._key

    def _connect(self) -> apsw.Connection:
        if self._connection is None:
            self._connection = self._open(self.locations.library, self._key)
            self._connection.pragma("synchronous", "off")
        return self._connection

    def _ensure_files(self) -> device_file.DeviceIdentity:
        return device_file.DeviceIdentity(self._device, self._key.fingerprint)

    def _device_id_under_lock(self) -> str:
        return self._device

    def _snapshot_before_migration(self) -> None:
        """Do nothing: the original library serves as the snapshot."""
