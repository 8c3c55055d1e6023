"""Finds the records, in any project, that still quote what a purge has erased."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from afterword.records import Memory, Message, Record
from afterword.store.tables import Tables
from afterword.store.texts import stored_texts
from afterword.text.quotations import Quotations

# A token that more records have is a name, such as "sha256sum".
_MOST_SHARING_A_TOKEN = 5
_MOST_SHORT_TEXTS = 100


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
    """Those that repeat the most come first."""
    words: Counter[tuple[str, str, str | None]] = Counter()
    sharing: dict[str, set[tuple[str, str, str | None]]] = {}
    for kind, name, project, text in stored_texts(tables.connection):
        if count := purged.shared_words(text):
            words[kind, name, project] = max(words[kind, name, project], count)
        for token in purged.shared_tokens(text):
            sharing.setdefault(token, set()).add((kind, name, project))
    for holders in sharing.values():
        if len(holders) <= _MOST_SHARING_A_TOKEN:
            words.update(sorted(holders, key=str))
    return tuple(
        Quote(
            kind,
            tables.short_id(name) if kind in ("memory", "message") else name,
            project and tables.projects.name(project),
        )
        for (kind, name, project), _ in words.most_common()
    )


def _texts(tables: Tables, record: Record) -> Iterator[str]:
    yield record.text
    if isinstance(record, Memory):
        yield from tables.memories.texts_of(record) - {record.text}
