"""Works out what a forked session's model has from its parent."""

import re
from contextlib import suppress
from pathlib import Path

from afterword.history.logs.reader import header_of
from afterword.history.logs.tail import MOST_BYTES
from afterword.memory.read_transaction import ReadTransaction
from afterword.records import Memory, local_day

# In a log a hit's line follows an escaped line break.
_HIT = rb"\\n\[([0-9a-f]{8,32})\] (\d{4}-\d\d-\d\d) "
_COMPACTION = rb'"subtype":\s*"compact_boundary"|"type":\s*"compacted"'


def inherited(txn: ReadTransaction, log: Path) -> dict[str, str]:
    """The revision of each record that the log shows since its last compaction, by id."""
    content = b""
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - MOST_BYTES))
        content = file.read(MOST_BYTES)
    *compacted, visible = re.split(_COMPACTION, content)
    shown = {}
    for start, day in set(re.findall(_HIT, visible)):
        for record in map(txn.get, txn.tables.ids_beginning(start.decode())):
            if isinstance(record, Memory):
                # With another date it has been reworded since.
                if local_day(record.updated) == day.decode():
                    shown[record.id] = record.revision
            elif record:
                shown[record.id] = ""
    # The copied turns are filed under the parent.
    if not compacted and (header := header_of(log)) and header.parent:
        own = txn.tables.excerpts.of_session(txn.view.project, header.parent)
        shown |= {each.id: "" for each in own}
    return shown
