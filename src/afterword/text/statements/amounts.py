"""Parses the quantities in a sentence, so that 60 s equals a minute and 10 MB is not 10 GB."""

import math
import re
from functools import cache
from typing import NamedTuple

from afterword.text.statements.patterns import pattern, table

# A gigabyte is 1,000 or 1,024 megabytes.
_TOLERANCE = 0.05


class Amount(NamedTuple):
    """A number with its dimension, and the factor that converts it to the base unit."""

    number: str
    dimension: str = ""
    """Empty for a bare number, which is comparable with any dimension."""
    factor: float = 1

    def is_comparable(self, other: "Amount") -> bool:
        return self.dimension == other.dimension or not (self.dimension and other.dimension)

    def equals(self, other: "Amount") -> bool:
        if self.dimension != other.dimension or self.factor == other.factor:
            return self.number == other.number
        ours, theirs = (float(x.number) * x.factor for x in (self, other))
        return math.isclose(ours, theirs, rel_tol=_TOLERANCE)


def amounts_in(text: str) -> frozenset[Amount]:
    return frozenset(map(_parse_amount, _quantity_pattern().finditer(text)))


def without_amounts(text: str) -> str:
    return _quantity_pattern().sub(" ", text)


def unmatched(ours: frozenset[Amount], theirs: frozenset[Amount]) -> list[Amount]:
    """Return the amounts in `ours` that equal none in `theirs`."""
    return [each for each in ours if not any(map(each.equals, theirs))]


def _parse_amount(found: re.Match[str]) -> Amount:
    number = table()["spelled_numbers"].get(found["number"], found["number"])
    if found["unit"] and number.count(".") < 2:
        return Amount(number, *_units()[found["unit"]])
    return Amount(number, "count" if pattern("counted").match(found.string, found.end()) else "")


@cache
def _units() -> dict[str, tuple[str, float]]:
    rows = (line.split() for line in table()["units"].strip().splitlines())
    return {name: (row[0], float(row[1])) for row in rows for name in row[2:]}


@cache
def _quantity_pattern() -> re.Pattern[str]:
    units = "|".join(sorted(_units(), key=len, reverse=True))
    number = pattern("number").pattern
    return re.compile(rf"(?P<number>{number})(?:[ -]?(?P<unit>{units})(?![a-z]))?", re.ASCII)
