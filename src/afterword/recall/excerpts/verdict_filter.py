"""Validates excerpts against what the person has confirmed, rejected or retired."""

from afterword.recall.excerpts.commits_on_head import is_on_branch
from afterword.records import Excerpt, ExcerptKind, Memory, Role, Trust
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.similarity import containment, is_near_duplicate, term_set

_NEAREST_MEMORIES = 5
_DUPLICATE_CONTAINMENT = 0.9
_MIN_COMPARED_CONTAINMENT = 0.2
_MIN_VERDICT_CONTAINMENT = 0.8
_MIN_COVERED_CONTAINMENT = 0.2


def is_valid(tables: Tables, view: Visibility, excerpt: Excerpt) -> bool:
    """Whether the excerpt may be shown: not forgotten, overruled or from an unmerged commit."""
    is_commit = excerpt.kind is ExcerptKind.COMMIT
    if is_commit and excerpt.time.timestamp() <= tables.excerpts.commits_forgotten_until(view):
        return False
    return not _is_overruled(tables, view, excerpt) and is_on_branch(view, excerpt)


def _is_overruled(tables: Tables, view: Visibility, excerpt: Excerpt) -> bool:
    """Whether it repeats a retired, purged or rejected text, or a memory supersedes it."""
    if _is_covered(tables, excerpt):
        return True
    terms = term_set(excerpt.text)
    for text, is_verdict in tables.memories.former_texts(view, terms).items():
        # A verdict on a long excerpt does not apply to a short one that shares a sentence with it.
        applies = not is_verdict or containment(term_set(text), terms) >= _MIN_VERDICT_CONTAINMENT
        if applies and _repeats(excerpt, text):
            return True
    if tables.tombstones.blocks(excerpt.text, view.project):
        return True
    if tables.rejections.occurs_in(excerpt.text, view.project):
        return True
    nearest = tables.memories.most_overlapping(view, terms, _NEAREST_MEMORIES)
    return any(_is_superseded_by(excerpt, x) for x in nearest if x.is_active and not x.is_expired)


def _is_covered(tables: Tables, excerpt: Excerpt) -> bool:
    """Whether a distilled note says it. It then goes with that note, when that is replaced."""
    # A fix has the exact command and error, and a note can be a hand-off of the same messages.
    if excerpt.kind in (ExcerptKind.FIX, ExcerptKind.HAND_OFF) or not excerpt.evidence:
        return False
    terms = term_set(excerpt.text)
    return any(
        not note.is_hand_off and containment(term_set(note.text), terms) >= _MIN_COVERED_CONTAINMENT
        for note in tables.memories.distilled_from(excerpt.evidence)
    )


def contradicts(excerpt: Excerpt, text: str) -> bool:
    """Whether the person's words in the excerpt contradict `text`."""
    # Contradiction detection is slow, and needs shared terms anyway.
    overlapping = [
        x for x in excerpt.texts(Role.PERSON) if _share_terms(term_set(x), term_set(text))
    ]
    if not overlapping:
        return False
    from afterword.text.statements.reversals import (
        find_contradicting_span,  # Slow to import, and rarely needed.
    )

    return any(find_contradicting_span(statement, text) for statement in overlapping)


def _share_terms(one: frozenset[str], other: frozenset[str]) -> bool:
    return max(containment(one, other), containment(other, one)) >= _MIN_COMPARED_CONTAINMENT


def _repeats(excerpt: Excerpt, text: str) -> bool:
    if not is_near_duplicate(excerpt.text, text):
        return False
    from afterword.text.statements.contradictions import contradiction

    # The negation of a retired text shares its terms too.
    return text in excerpt.text or not contradiction(text, excerpt.text)


def _is_superseded_by(excerpt: Excerpt, memory: Memory) -> bool:
    if memory.trust is not Trust.CONFIRMED:
        return False
    ours, theirs = term_set(excerpt.text), term_set(memory.text)
    if containment(ours, theirs) >= _DUPLICATE_CONTAINMENT:
        return excerpt.time <= memory.updated or not contradicts(excerpt, memory.text)
    return excerpt.time <= memory.updated and contradicts(excerpt, memory.text)
