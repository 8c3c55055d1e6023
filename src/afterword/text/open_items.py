"""Finds the unfinished work in an agent's report, and whether a later report finishes it."""

import re
from collections.abc import Sequence

from afterword.text.discourse import Marker, has_marker
from afterword.text.passages import plain_lines
from afterword.text.sentences import sentences
from afterword.text.tokenize import salience, terms, total_salience

_LIST_MARKER = r"(?:[-*+•]|\d{1,2}[.)、])\s*(?:\[ \]\s*)?"
_MAX_HEADING_CHARACTERS = 60
_FINISHED_SHARE = 0.5
_FINISHED_WEIGHT = 3.0


def split_open_items(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split a report into its other sentences and its open items, in that order."""
    rest: list[str] = []
    items: list[str] = []
    in_open_section = in_open_list = False
    for line in lines:
        if line.startswith("#"):
            in_open_section, in_open_list = (
                has_marker(Marker.UNFINISHED, line.lstrip("# ") + ":"),
                False,
            )
        elif marker := re.match(_LIST_MARKER, line):
            text = line[marker.end() :]
            is_open = in_open_section or in_open_list or "[ ]" in marker[0]
            (items if is_open or has_marker(Marker.UNFINISHED, text) else rest).append(text)
        elif in_open_section:
            items.append(line)
        else:
            *others, last = (each.strip() for each in sentences(line))
            introduces = last.endswith((":", "："))
            in_open_list = introduces and has_marker(
                Marker.UNFINISHED, last[-_MAX_HEADING_CHARACTERS:]
            )
            for sentence in others if in_open_list else [*others, last]:
                (items if has_marker(Marker.UNFINISHED, sentence) else rest).append(sentence)
    return rest, items


def is_finished_by(item: str, report: str, *, is_commit: bool = False) -> bool:
    """Whether the report says that most of the item is done. All of a commit counts as done."""
    item_terms = subject_terms(item)
    rest, _ = split_open_items(plain_lines(report))
    done = (each for each in rest if is_commit or _reports_completion(each))
    shared = total_salience(item_terms.intersection(terms(" ".join(done))))
    return bool(item_terms) and shared >= min(
        _FINISHED_SHARE * total_salience(item_terms), _FINISHED_WEIGHT
    )


def _reports_completion(sentence: str) -> bool:
    clauses = re.split(r"[,;，；]", sentence)
    return any(
        has_marker(Marker.COMPLETION, x) and not has_marker(Marker.DENIAL, x) for x in clauses
    )


def subject_terms(item: str) -> frozenset[str]:
    """Return the item's salient terms."""
    return frozenset(term for term in terms(item) if salience(term) > 0.5)
