"""Finds the confirmed memories that forbid a command."""

import re

from afterword.records import Record, Trust
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility


def prohibitions_of(tables: Tables, view: Visibility, command: str) -> list[Record]:
    return [
        x
        for x in tables.memories.recallable(view)
        if x.trust is Trust.CONFIRMED
        and any(y in command for y in re.findall(r"(?i)never run `(.+?)`", x.text))
    ]
