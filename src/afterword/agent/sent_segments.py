"""Splits the text that a session was sent by the records that it quotes, for storage."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from afterword.records import State
from afterword.store.sent_text import Segment
from afterword.store.tables import Tables
from afterword.text.escaping import replace_invalid_characters

# Stored text is quoted on one line, so it cannot imitate this.
_RECORD_LINE = r" *\[([0-9a-f]{8,32})\] "


class Sent(NamedTuple):
    """A text as it was sent. It is split only when it is written, after the host has its answer."""

    text: str
    triggers: Mapping[str, str] = {}
    """The trigger at which each record came, by id."""
    excerpts: Sequence[str] = ()
    """The ids of the excerpts among them."""
    is_about_records: bool = False
    """Whether the other lines may quote the records too, as a memory's tags do."""


def segments_of(tables: Tables, sent: Sent, ids: Sequence[str]) -> Iterator[Segment]:
    """Split the text. `ids` are the full ids of the records that it shows."""

    def record_of(line: str) -> str | None:
        if not (match := re.match(_RECORD_LINE, line)):
            return None
        return next((x for x in ids if x.startswith(match[1])), match[1])

    sources = {x: _sources(tables, x, is_excerpt=x in sent.excerpts) for x in ids}
    # The text may have waited for the write lock that a purge held.
    gone = {x for x in ids if not sources[x] or is_purged(tables, x)}
    blocked = tables.blocklist.current()
    lines = replace_invalid_characters(sent.text).split("\n")
    # In another format, such as JSON, any line may quote any record.
    is_mixed = sent.is_about_records or not {*ids} <= {*map(record_of, lines)}
    for record, group in groupby(lines, record_of):
        about = [record] if record else ids if is_mixed else []
        text = "\n".join(group)
        is_erased = not gone.isdisjoint(about) or (blocked and blocked.matches(text))
        quoted = [source for x in about for source in sources.get(x, ())]
        yield Segment(None if is_erased else text, record, sent.triggers.get(record or ""), quoted)


def is_purged(tables: Tables, record_id: str) -> bool:
    record = tables.memories.get(record_id) or tables.messages.get(record_id)
    return record is not None and record.state is State.PURGED


def _sources(tables: Tables, record_id: str, *, is_excerpt: bool) -> list[str]:
    """Return the record and the messages that it quotes, or nothing for an excerpt that is gone."""
    if excerpt := tables.excerpts.get(record_id):
        return [record_id, *excerpt.evidence]
    return [] if is_excerpt else [record_id]
