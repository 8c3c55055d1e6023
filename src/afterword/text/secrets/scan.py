"""One pass of the secret detector: runs the parts that the prefilter selects."""

from collections.abc import Iterator
from functools import cache

from afterword.text.secrets import layouts, named_values, rules, unnamed_values
from afterword.text.secrets.context_words import name_cues
from afterword.text.secrets.data import regex
from afterword.text.secrets.prefilter import Prefilter, lower_case
from afterword.text.secrets.secret import Secret
from afterword.text.secrets.value_shapes import MAX_VALUE_LENGTH, ValueShape, shape_of

# Each costs a search of the whole text.
_MAX_REPEATED = 32


def scan(text: str, is_id: bool) -> list[Secret]:
    """Return the secrets in `text`, which may overlap. The more specific come first."""
    cues, value_words = _prefilter()(text)
    found: list[Secret] = []
    if cues:
        lowered = lower_case(text)
        names = [cue for cue in cues if cue in name_cues()]
        found += rules.find(text, lowered, cues)
        if names:
            found += named_values.find(text, lowered, names)
            found += layouts.find(text, lowered, names)
    found += rules.find_numbers(text)
    if not is_id:
        found += unnamed_values.find(text, value_words)
    return found + list(_find_repeats(text, found)) if found else found


def _find_repeats(text: str, found: list[Secret]) -> Iterator[Secret]:
    """Yield the other occurrences of the secrets found, which may lack a name there."""
    kinds = {text[x.start : x.end]: x.kind for x in reversed(found[:_MAX_REPEATED])}
    for value, kind in kinds.items():
        if not 6 <= len(value) <= MAX_VALUE_LENGTH or shape_of(value) < ValueShape.UNUSUAL:
            continue
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            if regex("starts_word").match(text, start) and regex("ends_word").match(text, end):
                yield Secret(kind, start, end)
            start = text.find(value, end)


@cache
def _prefilter() -> Prefilter:
    return Prefilter([*rules.by_cue(), *sorted(name_cues())], unnamed_values.may_contain_value)
