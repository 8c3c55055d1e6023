"""Drops published memories that duplicate the library's own from the results."""

from collections.abc import Iterable

from afterword.recall.scoring import ScoredRecord
from afterword.records import Passage, Record, Trust
from afterword.store.publishing_ids import published_id
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility


def drop_published_duplicates(
    tables: Tables, view: Visibility, candidates: Iterable[ScoredRecord]
) -> list[ScoredRecord]:
    return [each for each in candidates if not is_published_duplicate(tables, view, each.record)]


def is_published_duplicate(tables: Tables, view: Visibility, record: Record) -> bool:
    """Whether the record is a published memory that the library duplicates or has retired."""
    if not isinstance(record, Passage) or (name := published_id(record.ref)) is None:
        return False
    original = tables.memories.get(tables.publishing_ids.memory_of(name) or "")
    if original and (view.covers(original) or not original.is_active):
        return True
    return any(
        memory.is_active
        and not memory.is_expired
        and view.covers(memory)
        and view.only in (None, memory.scope)
        and (memory.trust is Trust.CONFIRMED or not view.strict)
        for memory in tables.memories.with_text(record.text)
    )
