"""One pass over a text, by every part of the detector that it concerns."""

from functools import cache

from afterword.text.secrets import layouts, named, nearby, rules
from afterword.text.secrets.data import words
from afterword.text.secrets.screening import Screen, fold
from afterword.text.secrets.secret import Secret


def scan(text: str) -> list[Secret]:
    """The more specific finding comes first."""
    cues, valued = _screen()(text)
    found: list[Secret] = []
    if cues:
        folded = fold(text)
        names = [cue for cue in cues if cue in words("name_cues")]
        found += rules.find(text, folded, cues)
        if names:
            found += named.find(text, folded, names)
            found += layouts.find(text, folded, names)
    found += rules.find_numbers(text)
    found += nearby.find(text, valued)
    return found


@cache
def _screen() -> Screen:
    return Screen([*rules.by_cue(), *sorted(words("name_cues"))], nearby.may_hold_value)
