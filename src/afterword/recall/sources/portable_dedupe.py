"""Keeps published memories from standing beside the person's own."""

from collections.abc import Iterable

from afterword.recall.scoring import Candidate
from afterword.records import Passage, Record, Trust
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.store.wiki import published_id


def without_doubles(
    tables: Tables, view: Visibility, found: Iterable[Candidate]
) -> list[Candidate]:
    return [each for each in found if not is_double(tables, view, each.record)]


def is_double(tables: Tables, view: Visibility, record: Record) -> bool:
    """Whether the library has the same text, or knows better what has become of the memory."""
    if not isinstance(record, Passage) or (name := published_id(record.ref)) is None:
        return False
    original = tables.memories.get(tables.passages.published_from(name) or "")
    if original and (view.covers(original) or not original.is_active):
        return True
    return any(
        twin.is_active
        and not twin.is_expired
        and view.covers(twin)
        and view.only in (None, twin.scope)
        and (twin.trust is Trust.CONFIRMED or not view.strict)
        for twin in tables.memories.with_text(record.text)
    )
