"""Finds the records that a forked session's model was already shown in the parent session."""

import re
from contextlib import suppress
from pathlib import Path

from afterword.history.logs.reader import header_of
from afterword.history.logs.tail import MAX_TAIL_BYTES
from afterword.memory.read_transaction import ReadTransaction
from afterword.recall.render import hits_in_log
from afterword.records import Memory, local_day

_COMPACTION = rb'"subtype":\s*"compact_boundary"|"type":\s*"compacted"'


def inherited_revisions(txn: ReadTransaction, log: Path) -> dict[str, str]:
    """Return the revision, by id, of each record shown in the log since its last compaction."""
    content = b""
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - MAX_TAIL_BYTES))
        content = file.read(MAX_TAIL_BYTES)
    *compacted, visible = re.split(_COMPACTION, content)
    shown = {}
    for id_prefix, day in hits_in_log(visible):
        for record in map(txn.get, txn.tables.ids_with_prefix(id_prefix)):
            if isinstance(record, Memory):
                # A different date means that the memory was edited after it was shown.
                if local_day(record.updated) == day:
                    shown[record.id] = record.revision
            elif record:
                shown[record.id] = ""
    # The turns that the fork copied are stored under the parent session.
    if not compacted and (header := header_of(log)) and header.parent:
        excerpts = txn.tables.excerpts.of_session(txn.view.project, header.parent)
        shown |= {each.id: "" for each in excerpts}
    return shown
