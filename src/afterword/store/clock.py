"""Second readings of the time, so that a wrong system clock loses nothing."""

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


class Clock:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def confirmed(self) -> datetime:
        """A time that has surely passed: a reading from which the clock has since gone on.

        The readings are the ledger's. The last by number counts, so one that was ahead is void
        once the clock has been set back.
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

    def note(self, reading: float) -> None:
        """Keep the machine's uptime beside a reading of this moment, for `corrected`."""
        query = "INSERT OR REPLACE INTO uptimes VALUES (?, ?, ?)"
        self._connection.execute(query, (reading, _machine(), _uptime()))

    def corrected(self, reading: float, *, trusts_unnoted: bool = False) -> float:
        """The latest that a past moment can have been, by the clock as it is now."""
        moment = now().timestamp()
        query = "SELECT uptime FROM uptimes WHERE time = ? AND machine = ?"
        if (then := self._connection.execute(query, (reading, _machine())).get) is None:
            # One that lies ahead says nothing about when it was.
            return reading if trusts_unnoted or reading <= moment + _TOLERANCE_SECONDS else 0.0
        # At least this much has passed, also if the machine has slept or restarted in between.
        elapsed = uptime - then if (uptime := _uptime()) >= then else uptime
        latest: float = moment - elapsed
        return reading if reading <= latest + _TOLERANCE_SECONDS else latest


def _uptime() -> float:
    if hasattr(time, "CLOCK_BOOTTIME"):
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


@cache
def _machine() -> str:
    """Another machine's uptime says nothing here."""
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    with suppress(OSError):
        name += Path("/etc/machine-id").read_text(encoding="ascii", errors="replace")[:8]
    return name
