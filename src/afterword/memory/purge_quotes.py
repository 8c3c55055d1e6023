"""Finds the records, in any project, that still quote what a purge has erased."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from afterword.records import Memory, Message, Record
from afterword.store.purge.texts import stored_texts
from afterword.store.tables import Tables
from afterword.text.quotations import QuotationIndex

# A token that occurs in more records is a common name, such as "sha256sum".
_MAX_TOKEN_FREQUENCY = 5
_TOKEN_WEIGHT = 10
_MAX_SHORT_TEXTS = 100

_RecordKey = tuple[str, str, str | None]


@dataclass(frozen=True)
class Quote:
    """A record that still repeats purged text."""

    kind: str
    """`memory`, `message`, `commit` or `wiki page`."""
    name: str
    """A short id, a commit's hash or a file."""
    project: str | None


def quotations_of(tables: Tables, records: Iterable[Record]) -> QuotationIndex:
    """Collect the records' texts for matching afterwards. Call it before the purge."""
    records = list(records)
    texts = [text for record in records for text in _texts(tables, record)]
    # In a whole session, a short message such as "please continue" is not distinctive.
    short_candidates = [x.text for x in records if len(records) == 1 or not isinstance(x, Message)]
    return QuotationIndex(texts, short_candidates[:_MAX_SHORT_TEXTS])


def still_quoting(tables: Tables, purged: QuotationIndex) -> tuple[Quote, ...]:
    """Return the records that quote `purged`, those with the most and the rarest matches first."""
    postings: dict[int | str, set[_RecordKey]] = defaultdict(set)
    for kind, name, project, text in stored_texts(tables.connection):
        shared: list[int | str] = [*purged.shared_shingles(text), *purged.shared_tokens(text)]
        for each in shared:
            postings[each].add((kind, name, project))
    scores: dict[_RecordKey, float] = defaultdict(float)
    for part, keys in postings.items():
        is_token = isinstance(part, str)
        for key in () if is_token and len(keys) > _MAX_TOKEN_FREQUENCY else keys:
            scores[key] += (_TOKEN_WEIGHT if is_token else 1) / len(keys) ** 2
    return tuple(
        Quote(
            kind,
            tables.short_id(name) if kind in ("memory", "message") else name,
            project and tables.projects.name(project),
        )
        for kind, name, project in sorted(scores, key=lambda x: (-scores[x], x[1]))
    )


def _texts(tables: Tables, record: Record) -> Iterator[str]:
    yield record.text
    if isinstance(record, Memory):
        yield from tables.memories.texts_of(record) - {record.text}
        yield from filter(None, [record.quoted_text])
