"""Queries about the published memories of portable repositories, and the library's own of them."""

import json
from typing import NamedTuple

import apsw

from afterword.records import Source
from afterword.store.publishing_ids import PUBLISHED_PREFIX
from afterword.store.visibility import Visibility
from afterword.store.wiki import SOURCE_IN_SCOPE

_NAME = f"substr(page, {len(PUBLISHED_PREFIX) + 1}, 32)"
# Two clones of one repository can both be bound, and a memory counts once.
_PASSAGES = f"""SELECT doc, size, kind, labels, page, source, min(sources.rowid)
    FROM sources CROSS JOIN passages ON source = sources.id AND page GLOB '{PUBLISHED_PREFIX}*'
    WHERE {SOURCE_IN_SCOPE} AND kind NOT NULL GROUP BY {_NAME}"""


class RevisionSummary(NamedTuple):
    """What the library keeps about a published revision. It has no text."""

    hash: str
    writer: str
    """The publishing id of the memory that it was published from."""
    fingerprint: str | None
    """Of its text. None for a revocation."""
    is_head: bool


class StoredLineage(NamedTuple):
    """The revisions of one published memory in one folder."""

    name: str
    folder: str
    is_bound: bool
    revisions: tuple[RevisionSummary, ...]

    @property
    def hashes(self) -> set[str]:
        return {each.hash for each in self.revisions}

    @property
    def heads(self) -> list[str]:
        return [each.hash for each in self.revisions if each.is_head]


class Published:
    """Reads the rows of `pages` and `passages` that come from portable repositories."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def sizes(self, view: Visibility) -> dict[int, int]:
        """Return the length in terms of each visible one, by document.

        The project's own are left out, unless a teammate has corrected them.
        """
        query = f"""SELECT doc, size FROM ({_PASSAGES}) CROSS JOIN pages USING (source, page)
            WHERE is_corrected OR NOT EXISTS (
                SELECT 1 FROM log JOIN memories ON memories.id = subject
                WHERE log.id = {_NAME} AND project = :project)"""
        return dict(self._connection.execute(query, view.bindings)) if view.pages else {}

    def docs(self, view: Visibility, *, kind: str | None = None, label: str = "") -> list[int]:
        """Return the visible ones' documents, of one kind and with `label` in their labels."""
        query = f"""SELECT doc FROM ({_PASSAGES})
                    WHERE kind = coalesce(:kind, kind) AND instr(labels || ' ', :label)"""
        rows = self._connection.execute(query, {**view.bindings, "kind": kind, "label": label})
        return [doc for (doc,) in rows] if view.pages else []

    def corrected(self, view: Visibility) -> tuple[StoredLineage, ...]:
        """Return those that someone other than the author has changed, here or in the folder.

        A checkout that only lacks revisions which another has is left out.
        """
        rows = self._connection.execute(
            f"""SELECT {_NAME}, path, is_bound, revisions FROM sources
                CROSS JOIN pages INDEXED BY pages_corrected ON source = sources.id AND is_corrected
                WHERE {SOURCE_IN_SCOPE}
                UNION
                SELECT corrects, path, is_bound, revisions FROM sources CROSS JOIN (
                    SELECT corrects FROM memories INDEXED BY memories_correcting
                    WHERE corrects NOT NULL AND project = :project
                ) CROSS JOIN pages ON source = sources.id
                    AND page >= '{PUBLISHED_PREFIX}' || corrects
                    AND page < '{PUBLISHED_PREFIX}' || corrects || '~'
                WHERE {SOURCE_IN_SCOPE} AND revisions NOT NULL""",
            {"project": view.project, "personal": True},
        )
        by_name: dict[str, list[StoredLineage]] = {}
        for lineage in map(_parse_lineage, rows):
            by_name.setdefault(lineage.name, []).append(lineage)
        return tuple(
            each
            for copies in by_name.values()
            for each in copies
            if not any(each.hashes < other.hashes for other in copies)
        )

    def lineages_of(self, name: str, view: Visibility) -> list[StoredLineage]:
        """Return a memory's revisions in each folder that has it."""
        rows = self._connection.execute(
            f"""SELECT :name, path, is_bound, revisions FROM sources CROSS JOIN pages
                ON source = sources.id AND page >= :page AND page < :page || '~'
                WHERE {SOURCE_IN_SCOPE} AND revisions NOT NULL""",
            {**view.bindings, "name": name, "page": PUBLISHED_PREFIX + name},
        )
        return [*map(_parse_lineage, rows)]

    def has_pages(self, source: Source) -> bool:
        query = f"SELECT 1 FROM pages WHERE source = ? AND page GLOB '{PUBLISHED_PREFIX}*' LIMIT 1"
        return bool(self._connection.execute(query, (source.id,)).get)

    def corrected_names(self, project: str | None) -> set[str]:
        """Return the published ids of the memories that the project has a correction of."""
        query = """SELECT corrects FROM memories INDEXED BY memories_correcting
                   WHERE corrects NOT NULL AND project = ?"""
        return {name for (name,) in self._connection.execute(query, (project,))}

    def revoked_pages(self, source: Source) -> set[str]:
        """Return the pages of the corrected memories whose heads are all revocations."""
        query = "SELECT page, revisions FROM pages WHERE source = ? AND is_corrected"
        return {
            page
            for page, revisions in self._connection.execute(query, (source.id,))
            if not any(x.is_head and x.fingerprint for x in _parse_revisions(revisions))
        }

    def heads_of(self, passage_id: str) -> tuple[str, ...]:
        """Return the hashes of the heads that a passage was read from. Several can agree."""
        query = "SELECT revisions FROM passages JOIN pages USING (source, page) WHERE id = ?"
        stored = self._connection.execute(query, (passage_id,)).get
        return tuple(x.hash for x in _parse_revisions(stored or "[]") if x.is_head)

    def correction_of(self, name: str, project: str | None) -> str | None:
        """Return the id of the project's memory that corrects a published one."""
        query = """SELECT id FROM memories INDEXED BY memories_correcting
                   WHERE corrects = ? AND project = ? ORDER BY head DESC LIMIT 1"""
        memory_id: str | None = self._connection.execute(query, (name, project)).get
        return memory_id


def _parse_lineage(row: tuple[str, str, int, str]) -> StoredLineage:
    name, folder, is_bound, revisions = row
    return StoredLineage(name, folder, bool(is_bound), _parse_revisions(revisions))


def _parse_revisions(stored: str) -> tuple[RevisionSummary, ...]:
    return tuple(RevisionSummary(*each) for each in json.loads(stored))
