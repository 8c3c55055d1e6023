"""Keyword retrieval among a project's excerpts of one kind."""

from collections.abc import Iterable
from functools import partial

from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.records import ExcerptKind
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility


def best_of_kind(
    tables: Tables,
    view: Visibility,
    index: ExcerptIndex,
    kind: ExcerptKind,
    terms: Iterable[str],
    limit: int,
) -> list[int]:
    """Return the documents that share the most term weight. Of equal ones, the latest."""
    terms = tuple(terms)

    def rank() -> list[int]:
        docs = docs_of_kind(tables, view, index, kind)
        scores = index.match(terms, docs).scores if docs else {}
        return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)[:limit]

    # A command is searched for twice: for a prohibition to ask about, and then for warnings.
    return tables.cache.get(("best of kind", kind), (index.version, terms, limit), rank)


def docs_of_kind(
    tables: Tables, view: Visibility, index: ExcerptIndex, kind: ExcerptKind
) -> set[int]:
    """Return the documents of the project's excerpts of this kind. Do not change the set."""
    read = partial(tables.excerpts.of_kinds, view, [kind])
    return tables.cache.get(("excerpts of kind", view.project, kind), index.version, read)
