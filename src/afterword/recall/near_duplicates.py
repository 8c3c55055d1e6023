"""Orders memories that say nearly the same."""

import math
from collections.abc import Collection
from dataclasses import replace

from afterword.recall.scoring import Candidate, best_first
from afterword.records import Memory, Trust
from afterword.text.similarity import overlap, term_set

NEAR_OVERLAP = 0.6
_LEAST_OVERLAP = 0.3
_MOST_COMPARED = 30
_COMPARED_CHARACTERS = 2000


def newest_version_first(ranked: list[Candidate], asked: Collection[str]) -> list[Candidate]:
    """Among memories of nearly the same text, or that give one thing different values, higher
    trust gets the best score, then the newer. `asked` has the query's terms.
    """
    words: dict[str, frozenset[str]] = {}

    def words_of(candidate: Candidate) -> frozenset[str]:
        if candidate.record.id not in words:
            words[candidate.record.id] = term_set(candidate.record.text[:_COMPARED_CHARACTERS])
        return words[candidate.record.id]

    def is_version(first: Candidate, second: Candidate) -> bool:
        # One that matches more of the query, or its date, is the better answer and no mere version.
        if first.why.get("time") != second.why.get("time"):
            return False
        ours, theirs = words_of(first), words_of(second)
        shared = overlap(ours, theirs)
        if shared >= NEAR_OVERLAP and math.isclose(first.shared, second.shared, abs_tol=0.1):
            return True
        values = [{x for x in own if x[0].isdigit()} for own in (ours - theirs, theirs - ours)]
        # A number that the query names may say which thing is meant.
        if shared < _LEAST_OVERLAP or not all(x and x.isdisjoint(asked) for x in values):
            return False
        from afterword.text.statements.contradictions import contradiction  # Slow to import.

        return contradiction(first.record.text, second.record.text) is not None

    result: list[Candidate] = []
    waiting = ranked[:_MOST_COMPARED]
    while waiting:
        best, *others = waiting
        versions = [best, *(each for each in others if is_version(best, each))]
        waiting = [each for each in others if not any(each is x for x in versions)]
        for place, each in zip(versions, sorted(versions, key=_precedence), strict=True):
            # A hair less for each later place, so that equal scores cannot undo the order.
            shift = place.score - each.score - 1e-9 * len(result)
            result.append(replace(each, why={**each.why, "version": shift}))
    return best_first(result) + ranked[_MOST_COMPARED:]


def _precedence(candidate: Candidate) -> tuple[int, float]:
    memory = candidate.record
    assert isinstance(memory, Memory)
    return list(Trust).index(memory.trust), -memory.updated.timestamp()
