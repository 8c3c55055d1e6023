"""Reads a query's posting lists within a budget, pruning those of its commonest terms."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import TypeVar

_Docs = TypeVar("_Docs", bound=Sized)


def read_within_budget(
    terms: Iterable[str],
    read: Callable[[str, int], _Docs],
    budget: int,
    lengths: Mapping[str, int] | None = None,
) -> Iterator[tuple[str, _Docs]]:
    """Yield terms with their posting lists, up to `budget` postings in all.

    `terms` come rarest first, so that pruning drops the longest lists, which have the lowest IDF.
    The first is always read. `read` gets a term and the budget that is left.

    With the lists' `lengths`, one that would not fit is skipped. Without, reading stops once the
    budget is spent, so the last list can exceed it.
    """
    for position, term in enumerate(terms):
        fits = budget > 0 if lengths is None else lengths[term] <= budget
        if fits or position == 0:
            docs = read(term, budget)
            budget -= len(docs)
            yield term, docs
