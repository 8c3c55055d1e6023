"""Selects the published memories to recall: those that the library has no version of."""

from collections.abc import Iterable

from afterword.recall.scoring import ScoredRecord
from afterword.recall.sources.portable_versions import own_version
from afterword.records import Kind, PublishedMemory, Record, Trust
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility


def team_rules(tables: Tables, view: Visibility) -> list[PublishedMemory]:
    """Return the rules of the bound portable repositories, newest first."""
    found = _recallable(tables, view, tables.published.docs(view, kind=Kind.RULE))
    return sorted(found, key=lambda each: each.time, reverse=True)


def anchored_to(tables: Tables, view: Visibility, paths: Iterable[str]) -> list[PublishedMemory]:
    """Return the published memories that are anchored to any of the files."""
    paths = set(paths)
    docs = {doc for path in paths for doc in tables.published.docs(view, label=path)}
    found = _recallable(tables, view, docs)
    return [each for each in found if paths.intersection(x.path for x in each.anchors)]


def drop_published_duplicates(
    tables: Tables, view: Visibility, candidates: Iterable[ScoredRecord]
) -> list[ScoredRecord]:
    return [each for each in candidates if not is_published_duplicate(tables, view, each.record)]


def is_published_duplicate(tables: Tables, view: Visibility, record: Record) -> bool:
    """Whether it is a published memory that the library duplicates, corrects or has retired."""
    if not isinstance(record, PublishedMemory):
        return False
    own = own_version(tables, view.project, record.name)
    if own and view.is_current(own) and (view.covers(own) or not own.is_active):
        return True
    # The bound checkout may not yet have the change that outdated the library's version.
    if own and own.id in view.outdated:
        heads = set(tables.published.heads_of(record.id))
        lineages = tables.published.lineages_of(record.name, view)
        if any(heads <= each.hashes.difference(each.heads) for each in lineages):
            return True
    return any(
        memory.is_active
        and not memory.is_expired
        and memory.id not in view.outdated
        and view.covers(memory)
        and view.only in (None, memory.scope)
        and (memory.trust is Trust.CONFIRMED or not view.strict)
        # An agent's note of a team's rule would not be injected in every session.
        and (memory.trust is Trust.CONFIRMED or record.kind is not Kind.RULE)
        for memory in tables.memories.with_text(record.text)
    )


def _recallable(tables: Tables, view: Visibility, docs: Iterable[int]) -> list[PublishedMemory]:
    found = tables.passages.by_docs(docs).values() if (docs := list(docs)) else ()
    return [
        each
        for each in found
        if isinstance(each, PublishedMemory) and not is_published_duplicate(tables, view, each)
    ]
