"""Keyword retrieval among a project's excerpts of one kind."""

from collections.abc import Iterable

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
    docs = tables.cache.get(
        ("excerpts of kind", view.project, kind),
        tables.version("excerpt"),
        lambda: tables.excerpts.of_kinds(view, [kind]),
    )
    scores = index.match(terms, docs).scores if docs else {}
    return sorted(scores, key=lambda doc: (-scores[doc], -doc))[:limit]
