"""Decides which version of a published memory holds: the library's own, or the folder's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from afterword.records import Memory
from afterword.store.published import RevisionSummary, StoredLineage
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility


class Version(Enum):
    """How the library's version of a published memory relates to the folder's."""

    CURRENT = auto()
    """The folder has nothing newer. It is recalled, and a publish writes it."""
    OUTDATED = auto()
    """A teammate has changed it since. The folder's version is recalled."""
    COMPETING = auto()
    """Both have changed it. Both are recalled until someone settles it."""


class Divergence(NamedTuple):
    """A memory of the library that is not the current version of its published memory."""

    memory: Memory
    version: Version
    lineage: StoredLineage


def own_version(tables: Tables, project: str | None, name: str) -> Memory | None:
    """Return the project's correction of a published memory, or else the library's original."""
    memory_id = tables.published.correction_of(name, project)
    return tables.memories.get(memory_id or tables.publishing_ids.memory_of(name) or "")


def compare(tables: Tables, memory: Memory, revisions: Sequence[RevisionSummary]) -> Version:
    """Compare a memory with the revisions that are published of it.

    It needs no record of past publishes, so all of a person's devices and branches agree.
    """
    own = {x.hash for x in revisions if tables.publishing_ids.memory_of(x.writer) == memory.id}
    seen = set(memory.corrects.revisions if memory.corrects else ())
    text = tables.memories.fingerprint(memory.text)
    texts = {x.fingerprint for x in revisions if x.hash in seen}
    if not own and not (memory.is_active and text in texts):
        # Until a correction is published, new tags on the text that it replaces are no news.
        seen |= {x.hash for x in revisions if x.fingerprint in texts}
    heads = [x for x in revisions if x.is_head]
    if all(x.hash in own | seen for x in heads):
        return Version.CURRENT
    if not memory.is_active or memory.is_expired:
        return Version.OUTDATED
    is_in_fork = len(heads) > 1 and any(x.hash in own for x in heads)
    if is_in_fork and any(x.fingerprint != text for x in heads):
        return Version.COMPETING
    is_published = any(x.fingerprint == text for x in revisions)
    return Version.OUTDATED if is_published else Version.COMPETING


def divergences(tables: Tables, view: Visibility) -> list[Divergence]:
    """Return the memories that a teammate has changed in a folder of this project."""
    if not (lineages := tables.published.corrected(view)):
        return []
    version = tables.memories.version(), lineages
    key = "divergences", view.project
    return tables.cache.get(key, version, lambda: [*_diverging(tables, view.project, lineages)])


def with_divergences(tables: Tables, view: Visibility) -> Visibility:
    """Return `view` with the ids of the outdated and the competing memories."""
    if not (found := divergences(tables, view)):
        return view
    return replace(
        view,
        outdated=tuple(x.memory.id for x in found if x.version is Version.OUTDATED),
        competing=tuple(x.memory.id for x in found if x.version is Version.COMPETING),
    )


def _diverging(
    tables: Tables, project: str | None, lineages: Sequence[StoredLineage]
) -> Iterator[Divergence]:
    for lineage in lineages:
        if (memory := own_version(tables, project, lineage.name)) is None:
            continue
        heads = {x.fingerprint for x in lineage.revisions if x.is_head}
        # Nothing would be recalled in its place from a folder that is not bound.
        if not lineage.is_bound and heads == {tables.memories.fingerprint(memory.text)}:
            continue
        if (version := compare(tables, memory, lineage.revisions)) is not Version.CURRENT:
            yield Divergence(memory, version, lineage)
