"""What each device on the remote has last reported of the data that it does not sync."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field

import apsw

from afterword.settings import Value
from afterword.store.session_state import SessionStateTable

# As session state, the report of a device that is no longer used expires.
_PREFIX = "sync device:"


@dataclass(frozen=True)
class DeviceReport:
    """What stays on a device. Each of its batches carries this."""

    name: str
    withholds_history: bool = False
    sources: int = 0
    settings: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    """The settings that affect recall, by project id. The global ones are under ''."""
    needs_upgrade: bool = False
    """Whether the batch is in format 1, which has no report. Its reader notes this instead."""


class DeviceReports:
    """The latest report of each device id, our own included."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self._table = SessionStateTable(connection)

    def all(self) -> dict[str, DeviceReport]:
        rows = self._table.with_prefix(_PREFIX)
        return {each["device"]: DeviceReport(**each["report"]) for each in rows}

    def record(self, device: str, number: int, report: DeviceReport) -> None:
        """Store the report of the device's batch `number`, unless that of a later one is stored."""
        if number >= self._table.get(_PREFIX + device).get("number", 0):
            row = {"device": device, "number": number, "report": asdict(report)}
            self._table.put(_PREFIX + device, row)

    def remove(self, devices: Iterable[str]) -> None:
        query = "DELETE FROM session_notes WHERE session = ?"
        self._connection.executemany(query, [(_PREFIX + each,) for each in devices])
