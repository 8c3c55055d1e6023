"""Verifies the library and takes the daily snapshot."""

from afterword.maintenance import verify
from afterword.runtime.resources import Runtime
from afterword.store.snapshots import Snapshots


def take_daily(runtime: Runtime) -> None:
    """Verify the library and take the daily snapshot, if one is due.

    Can raise AfterwordError and OSError. Never creates the library.
    """
    keep = runtime.layers().resolve().daily_snapshots
    database, copies = runtime.database, Snapshots(runtime.locations)
    if keep and copies.is_daily_due() and database.exists() and runtime.is_in_use():
        database.require_undamaged()
        # After this, `status` only has to check the pages that have changed since.
        database.check_pages(None)
        with database.read() as tables:
            # A record can be altered even though every page is intact.
            verify.verify_revision_log(tables)
            verify.verify_ledger(tables)
        copies.take_daily(database.working_key(), keep)
