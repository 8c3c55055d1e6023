"""Caches lookups in the excerpts' term index, and extends them as excerpts are added."""

from array import array
from collections.abc import Collection, Mapping, Sequence

from afterword.store.history.excerpts import Excerpts, GroupState

_MAX_TERMS = 8000
_MAX_POSTINGS = 100_000
# Beyond this, looking terms up again is faster than reading the new excerpts.
_MAX_ADDED = 200


class TermCache:
    """Document frequencies and posting lists of some groups. Call `update` in each transaction.

    A turn's triggers look up much the same terms, and the commonest cost the most.
    """

    def __init__(self) -> None:
        self._groups: Mapping[int, GroupState] = {}
        self._frequencies: dict[str, int] = {}
        self._postings: dict[str, array[int]] = {}
        self._size = 0

    def update(self, excerpts: Excerpts, groups: Mapping[int, GroupState]) -> None:
        """Bring it up to date with these groups, as `excerpts` has them."""
        before, self._groups = self._groups, {}
        is_full = len(self._frequencies) > _MAX_TERMS or self._size > _MAX_POSTINGS
        if is_full or not (
            before.keys() == groups.keys()
            and all(self._extend(excerpts, tag, before[tag], x) for tag, x in groups.items())
        ):
            self._frequencies, self._postings, self._size = {}, {}, 0
        self._groups = groups

    def frequencies(self, excerpts: Excerpts, terms: Collection[str]) -> Mapping[str, int]:
        """Return a mapping that has the document frequency of each of these terms."""
        if missing := [term for term in terms if term not in self._frequencies]:
            found = excerpts.index.document_frequencies(missing)
            self._frequencies |= {term: found.get(term, 0) for term in missing}
        return self._frequencies

    def postings(self, excerpts: Excerpts, term: str, limit: int) -> Sequence[int]:
        """Return the newest `limit` documents of a term whose frequency has been looked up."""
        if term in self._postings:
            return self._postings[term][:limit]
        docs = excerpts.index.postings(term, limit) if self._frequencies[term] else []
        if len(docs) == self._frequencies[term]:
            self._postings[term] = array("q", docs)
            self._size += len(docs)
        return docs

    def _extend(self, excerpts: Excerpts, tag: int, before: GroupState, after: GroupState) -> bool:
        """Add a group's new excerpts. False if that is not all that has changed."""
        if before == after:
            return True
        if before.indexed != after.indexed or not 0 < after.serial - before.serial <= _MAX_ADDED:
            return False
        added = excerpts.terms_since(tag, before.serial)
        if before.size + len(added) != after.size:
            return False
        for doc, terms in added.items():
            for term in self._frequencies.keys() & terms:
                self._frequencies[term] += 1
                if term in self._postings:
                    self._postings[term].insert(0, doc)
                    self._size += 1
        return True
