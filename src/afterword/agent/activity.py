"""Activity lines: what the person is told of a recall or a save. The model never reads them."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from afterword.records import Hit, Memory, Outcome, WriteStatus
from afterword.text.escaping import escape_controls, replace_unquoted
from afterword.text.titles import title_for, truncate

_MAX_TITLES = 2
# With the label and a host's own prefix, a line fits a terminal of 120 columns.
_TITLES_CHARACTERS = 64
_MAX_REASON_CHARACTERS = 240

_PROPOSED = "saved for your review, not in use yet:"
_REMOVAL_PROPOSED = "still in use until you agree to remove it:"
WAITING = (_PROPOSED, _REMOVAL_PROPOSED)
# The library's errors are worded for a model, which passes them on.
_SECOND_PERSON = {
    "the person's": "your",
    "the person has": "you have",
    "the person runs": "you run",
    "the person": "you",
}

_LABELS: dict[WriteStatus, str] = {
    "stored": "saved",
    # A held memory is in the library, and takes effect by the end of the turn.
    "held": "saved",
    "duplicate": "already saved",
    "pending": _PROPOSED,
    "updated": "corrected",
    "unchanged": "already saved",
    "forgotten": "removed",
    "restored": "restored",
    "purged": "removed",
}


class Activity(NamedTuple):
    """One line. The label is fixed text, so that a front end can translate it."""

    label: str
    detail: str
    tone: Literal["plain", "warning"] = "plain"

    @property
    def text(self) -> str:
        return f"Memory: {self.label} {self.detail}"


def recalled(hits: Sequence[Hit]) -> Activity:
    """Name the first few hits, and count the rest."""
    titles = [*dict.fromkeys(map(_title_of, hits))][:_MAX_TITLES]
    named = ", ".join(_quoted(x, _TITLES_CHARACTERS // len(titles)) for x in titles)
    rest = len(hits) - len(titles)
    return Activity("recalled", f"{named} (+{rest})" if rest else named)


def written(outcome: Outcome, hit: Hit) -> Activity:
    """Report a write, given its record as `hit`."""
    label, record = _LABELS[outcome.status], outcome.record
    if isinstance(record, Memory) and record.asks_removal:
        label = _REMOVAL_PROPOSED if outcome.status == "pending" else "not removed:"
    tone: Literal["plain", "warning"] = "warning" if outcome.status == "pending" else "plain"
    return Activity(label, _quoted(hit.title, _TITLES_CHARACTERS), tone)


def queued(reason: str) -> Activity:
    return Activity("not saved yet.", _sentences(reason), "warning")


def refused(error: Exception) -> Activity:
    """Report why the person's own fact was not saved, with the remedy."""
    return Activity("not saved.", _sentences(_reason(error)), "warning")


def tool_failed(error: Exception, *, stores: bool) -> Activity:
    """Report why a tool wrote nothing. The sentences after the first are for the model."""
    reason = _reason(error).partition(". ")[0].removesuffix(".") + "."
    return Activity("not saved." if stores else "not changed.", _sentences(reason), "warning")


def in_second_person(message: str) -> str:
    """Reword one of the library's messages for the person whom it speaks of."""

    def reworded(phrase: str) -> str:
        words = _SECOND_PERSON[phrase.lower()]
        return words.capitalize() if phrase[0].isupper() else words

    return replace_unquoted(rf"(?ai:\b(?:{'|'.join(_SECOND_PERSON)})\b)", reworded, message)


def join_lines(activities: Iterable[Activity]) -> str:
    return "\n".join(each.text for each in activities)


def _reason(error: Exception) -> str:
    reason = in_second_person(re.sub(r"\ANot stored[:.] ", "", str(error)))
    return reason[:1].upper() + reason[1:]


def _title_of(hit: Hit) -> str:
    # An excerpt's own title is the old request or error, and its last part is what it adds.
    return title_for(hit.parts[-1].text) if hit.parts else hit.title


def _quoted(title: str, length: int) -> str:
    return f'"{escape_controls(truncate(title, length))}"'


def _sentences(text: str) -> str:
    return escape_controls(truncate(text, _MAX_REASON_CHARACTERS))
