"""Finds the records, in any project, that still quote what a purge has erased."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from afterword.records import Memory, Message, Record
from afterword.store.purge.texts import stored_texts
from afterword.store.tables import Tables
from afterword.text.quotations import Quotations

# A token that more records have is a name, such as "sha256sum".
_MOST_SHARING_A_TOKEN = 5
_TOKEN_WEIGHT = 10
_MOST_SHORT_TEXTS = 100

_Holder = tuple[str, str, str | None]


@dataclass(frozen=True)
class Quote:
    """A record that repeats words which were purged."""

    kind: str
    """`memory`, `message`, `commit` or `wiki page`."""
    name: str
    """A short id, a commit's hash or a file."""
    project: str | None


def quotations_of(tables: Tables, records: Iterable[Record]) -> Quotations:
    """Call it before the purge."""
    records = list(records)
    texts = [text for record in records for text in _texts(tables, record)]
    # Among a whole session's, a short message such as "please continue" is nobody's own.
    stated = [x.text for x in records if len(records) == 1 or not isinstance(x, Message)]
    return Quotations(texts, stated[:_MOST_SHORT_TEXTS])


def still_quoting(tables: Tables, purged: Quotations) -> tuple[Quote, ...]:
    """Those come first that repeat the most of what few others have."""
    holders: dict[int | str, set[_Holder]] = defaultdict(set)
    for kind, name, project, text in stored_texts(tables.connection):
        shared: list[int | str] = [*purged.shared_runs(text), *purged.shared_tokens(text)]
        for each in shared:
            holders[each].add((kind, name, project))
    scores: dict[_Holder, float] = defaultdict(float)
    for part, some in holders.items():
        is_token = isinstance(part, str)
        for holder in () if is_token and len(some) > _MOST_SHARING_A_TOKEN else some:
            scores[holder] += (_TOKEN_WEIGHT if is_token else 1) / len(some) ** 2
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
