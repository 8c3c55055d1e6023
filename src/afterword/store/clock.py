"""Cross-checks of the system clock, so that a wrong clock causes no data loss."""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import apsw

from afterword.records import now

CONFIRMED_AFTER = timedelta(days=1)
_TOLERANCE_SECONDS = 60


class VerifiedClock:
    """Checks wall-clock times against the ledger's timestamps and the machine's uptime."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def confirmed(self) -> datetime:
        """Return a time that has certainly passed: a ledger timestamp at least a day old.

        Each device's last entry by sequence number counts, so a timestamp from a clock that was
        ahead is ignored once the clock has been set back. In a younger ledger it is the first
        entry's time, and in an empty one the current time.
        """
        moment = now()
        reading = self._connection.execute(
            """SELECT coalesce(
                   max((SELECT time FROM ledger WHERE device = each.device AND time <= ?
                        ORDER BY seq DESC LIMIT 1)),
                   min((SELECT time FROM ledger WHERE device = each.device AND seq = 1)))
               FROM (SELECT DISTINCT device FROM ledger) AS each""",
            ((moment - CONFIRMED_AFTER).timestamp(),),
        ).get
        return moment if reading is None else min(moment, datetime.fromtimestamp(reading, UTC))

    def record_uptime(self, reading: float) -> None:
        """Record the machine's uptime with a timestamp taken just now, for `corrected`."""
        query = "INSERT OR REPLACE INTO uptimes (time, machine, uptime) VALUES (?, ?, ?)"
        self._connection.execute(query, (reading, _machine_id(), _uptime()))

    def corrected(self, reading: float, *, trusts_unrecorded: bool = False) -> float:
        """Return a past timestamp, lowered if the uptime shows that the clock was ahead then."""
        moment = now().timestamp()
        query = "SELECT uptime FROM uptimes WHERE time = ? AND machine = ?"
        if (
            recorded_uptime := self._connection.execute(query, (reading, _machine_id())).get
        ) is None:
            # Without a recorded uptime, a timestamp in the future says nothing about the real time.
            return reading if trusts_unrecorded or reading <= moment + _TOLERANCE_SECONDS else 0.0
        # At least this much has passed, also if the machine has slept or restarted in between.
        elapsed = uptime - recorded_uptime if (uptime := _uptime()) >= recorded_uptime else uptime
        latest: float = moment - elapsed
        return reading if reading <= latest + _TOLERANCE_SECONDS else latest


def _uptime() -> float:
    if hasattr(time, "CLOCK_BOOTTIME"):
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


@cache
def _machine_id() -> str:
    """Identify this machine, since uptimes of different machines are not comparable."""
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    with suppress(OSError):
        name += Path("/etc/machine-id").read_text(encoding="ascii", errors="replace")[:8]
    return name
