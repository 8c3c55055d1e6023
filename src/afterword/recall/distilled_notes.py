"""Selects the distilled notes that stand in for standing instructions and for the hand-off."""

from afterword.records import Excerpt, Kind, Memory
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.discourse import Marker, has_marker
from afterword.text.similarity import containment, term_set

MAX_HAND_OFFS = 20
"""Each branch has one, and only the latest are looked at."""
MIN_QUOTED_SHARE = 0.2

_MAX_INSTRUCTIONS = 40


def standing_notes(tables: Tables, view: Visibility) -> list[Memory]:
    """Return the preferences and then the constraints that the person typed, latest first."""
    found = (
        note
        for kind in (Kind.PREFERENCE, Kind.FACT)
        for note in tables.memories.latest(view, kind, _MAX_INSTRUCTIONS, distilled=True)
    )
    return [*filter(is_standing, found)]


def is_standing(note: Memory) -> bool:
    """Whether it is a preference or a constraint that the person typed, or has approved.

    A paste could make the model attach any text to words that the person did type.
    """
    if not (note.quote and note.quote.is_typed):
        return False
    # A task that breaks a constraint seldom resembles it, so a query would not find it in time.
    is_constraint = note.kind is Kind.FACT and has_marker(Marker.CONSTRAINT, note.text)
    if not (is_constraint or note.kind is Kind.PREFERENCE):
        return False
    share = containment(term_set(note.text), term_set(note.quote.text))
    return share >= MIN_QUOTED_SHARE or not note.is_distilled


def hand_off_note(tables: Tables, view: Visibility, derived: Excerpt | None) -> Memory | None:
    """Return this branch's distilled hand-off, unless the `derived` one is later."""
    branch = view.worktree.branch if view.worktree else None
    for note in tables.memories.latest(view, Kind.PROGRESS, MAX_HAND_OFFS, distilled=True):
        if derived and derived.time > note.updated:
            return None
        is_in_context = (
            note.provenance.session == view.session
            and note.updated.timestamp() > view.visible_since
        )
        is_here = None in (branch, note.provenance.branch) or note.provenance.branch == branch
        if is_here and not is_in_context:
            return note
    return None
