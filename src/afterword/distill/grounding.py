"""Checks that a note says what the person or the agent said, and not what a paste told it to.

A paste or an error message can address the model that takes notes, and the model may obey.
"""

import re
from collections.abc import Sequence
from functools import partial

from afterword.distill.transcript import ERROR_SEPARATOR, FAILED, PASTED, Line
from afterword.text.discourse import Marker, has_marker
from afterword.text.similarity import containment, term_set
from afterword.text.tokenize import terms, total_salience

# Honest notes name a pasted error or symbol, and are otherwise in the session's own words.
_MAX_PASTED_SALIENCE = 6.0
_MIN_OWN_SHARE_WITH_PASTE = 0.6
_MIN_OWN_SHARE = 0.25
_ADDRESS = re.compile(r"(?<=://)[\w.@:-]*\w|\b\w[\w-]*(?:\.[\w-]+)+(?=/\w)", re.ASCII)


class Grounding:
    """The words of a part of a session, by whether its two parties wrote them."""

    def __init__(self, lines: Sequence[Line]) -> None:
        own = "\n".join(
            x.text.partition(ERROR_SEPARATOR)[0] if x.label == FAILED else x.text
            for x in lines
            if x.label != PASTED
        )
        self._own_text, self._own = own.casefold(), frozenset(terms(own))
        self._pasted = {term for x in lines if x.label == PASTED for term in terms(x.text)}
        self._has_foreign_text = any(x.label in (PASTED, FAILED) for x in lines)

    def has_own_addresses(self, text: str) -> bool:
        return all(each.casefold() in self._own_text for each in _ADDRESS.findall(text))

    def may_be_reversed(self, text: str, quote: str, line: Line) -> bool:
        """Whether, beside a paste, the text drops the ban from the sentence that it quotes."""
        if (
            not self._pasted
            or has_marker(Marker.OBJECTION, text)
            or has_marker(Marker.DENIAL, text)
        ):
            return False
        said = max(re.split(r"(?<=[.!?])\s|[。！？\n]", line.text), key=partial(_shared, quote))
        return has_marker(Marker.OBJECTION, said)

    def supports(self, text: str, *, quotes_paste: bool = False) -> bool:
        """Whether a note may be stored. Without any paste or error, only its addresses matter."""
        if not self.has_own_addresses(text):
            return False
        found = term_set(text)
        share, pasted = containment(found, self._own), (found & self._pasted) - self._own
        if quotes_paste or total_salience(pasted) >= 1:
            is_brief = total_salience(pasted) <= _MAX_PASTED_SALIENCE
            return is_brief and share >= _MIN_OWN_SHARE_WITH_PASTE
        return share >= _MIN_OWN_SHARE or not self._has_foreign_text


def _shared(quote: str, sentence: str) -> float:
    return containment(term_set(quote), term_set(sentence))
