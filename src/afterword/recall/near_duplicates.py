"""Reranks near-duplicate memories by trust, then by recency."""

import math
from collections.abc import Collection
from dataclasses import replace

from afterword.recall.scoring import ScoredRecord, best_first
from afterword.records import Memory, Trust, record_time
from afterword.text.similarity import dice_similarity, term_set

NEAR_DUPLICATE_OVERLAP = 0.6
_MIN_OVERLAP = 0.3
_MAX_COMPARED = 30
_COMPARED_CHARACTERS = 2000


def rerank_near_duplicates(
    ranked: list[ScoredRecord], query_terms: Collection[str]
) -> list[ScoredRecord]:
    """Reassign scores within each group of versions: higher trust first, then the newer.

    Two memories are versions of each other if their texts are nearly the same, or if they give one
    thing different values.
    """
    term_sets: dict[str, frozenset[str]] = {}

    def terms_of(candidate: ScoredRecord) -> frozenset[str]:
        if candidate.record.id not in term_sets:
            term_sets[candidate.record.id] = term_set(candidate.record.text[:_COMPARED_CHARACTERS])
        return term_sets[candidate.record.id]

    def is_version(first: ScoredRecord, second: ScoredRecord) -> bool:
        # One that matches more of the query, or its date, is a better result and not a version.
        if first.why.get("time") != second.why.get("time"):
            return False
        ours, theirs = terms_of(first), terms_of(second)
        shared = dice_similarity(ours, theirs)
        if shared >= NEAR_DUPLICATE_OVERLAP and math.isclose(
            first.matched_idf, second.matched_idf, abs_tol=0.1
        ):
            return True
        values = [{x for x in own if x[0].isdigit()} for own in (ours - theirs, theirs - ours)]
        # A number that the query names may say which thing is meant.
        if shared < _MIN_OVERLAP or not all(x and x.isdisjoint(query_terms) for x in values):
            return False
        from afterword.text.statements.contradictions import contradiction  # Slow to import.

        return contradiction(first.record.text, second.record.text) is not None

    result: list[ScoredRecord] = []
    remaining = ranked[:_MAX_COMPARED]
    while remaining:
        best, *others = remaining
        versions = [best, *(each for each in others if is_version(best, each))]
        remaining = [each for each in others if not any(each is x for x in versions)]
        for slot, each in zip(versions, sorted(versions, key=_precedence), strict=True):
            # An epsilon for each later rank, so that tied scores cannot undo the order.
            shift = slot.score - each.score - 1e-9 * len(result)
            result.append(replace(each, why={**each.why, "version": shift}))
    return best_first(result) + ranked[_MAX_COMPARED:]


def _precedence(candidate: ScoredRecord) -> tuple[int, float]:
    record = candidate.record
    trust = record.trust if isinstance(record, Memory) else Trust.EXTERNAL
    return list(Trust).index(trust), -record_time(record).timestamp()
