"""One pass over a text, by every part of the detector that it concerns."""

from collections.abc import Iterator
from functools import cache

from afterword.text.secrets import layouts, named_values, rules, unnamed_values
from afterword.text.secrets.context_words import name_cues
from afterword.text.secrets.data import regex
from afterword.text.secrets.prefilter import Screen, fold
from afterword.text.secrets.secret import Secret
from afterword.text.secrets.value_shapes import MAX_JUDGED, Shape, shape_of

# Each costs a search of the whole text.
_MOST_REPEATED = 32


def scan(text: str, is_id: bool) -> list[Secret]:
    """The more specific finding comes first."""
    cues, valued = _screen()(text)
    found: list[Secret] = []
    if cues:
        folded = fold(text)
        names = [cue for cue in cues if cue in name_cues()]
        found += rules.find(text, folded, cues)
        if names:
            found += named_values.find(text, folded, names)
            found += layouts.find(text, folded, names)
    found += rules.find_numbers(text)
    if not is_id:
        found += unnamed_values.find(text, valued)
    return found + list(_repeats(text, found)) if found else found


def _repeats(text: str, found: list[Secret]) -> Iterator[Secret]:
    """A value is no less secret where it stands again without its name."""
    kinds = {text[x.start : x.end]: x.kind for x in reversed(found[:_MOST_REPEATED])}
    for value, kind in kinds.items():
        if not 6 <= len(value) <= MAX_JUDGED or shape_of(value) < Shape.UNUSUAL:
            continue
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            if regex("starts_word").match(text, start) and regex("ends_word").match(text, end):
                yield Secret(kind, start, end)
            start = text.find(value, end)


@cache
def _screen() -> Screen:
    return Screen([*rules.by_cue(), *sorted(name_cues())], unnamed_values.may_hold_value)
