"""Holds excerpts to what the person has confirmed, rejected or retired."""

from afterword.records import Excerpt, ExcerptKind, Memory, Role, Trust
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.similarity import containment, restates, term_set

_NEAREST_MEMORIES = 5
_COPY = 0.9
_LEAST_COMPARED = 0.2
_MOST_OF_IT = 0.8


def holds(tables: Tables, view: Visibility, excerpt: Excerpt) -> bool:
    is_commit = excerpt.kind is ExcerptKind.COMMIT
    if is_commit and excerpt.time.timestamp() <= tables.excerpts.commits_forgotten_until(view):
        return False
    return not _is_overruled(tables, view, excerpt) and is_on_branch(view, excerpt)


def is_on_branch(view: Visibility, excerpt: Excerpt) -> bool:
    """False for a commit that the working tree's head does not have."""
    if excerpt.kind is not ExcerptKind.COMMIT:
        return True
    return bool(view.worktree and excerpt.ref and view.worktree.has_commit(excerpt.ref))


def _is_overruled(tables: Tables, view: Visibility, excerpt: Excerpt) -> bool:
    """Whether it holds a retired text, or a confirmed memory has taken its place."""
    words = term_set(excerpt.text)
    for text, is_verdict in tables.memories.former_texts(view, words).items():
        # A verdict on a long excerpt is none on a short one that shares a sentence with it.
        is_about_it = not is_verdict or containment(term_set(text), words) >= _MOST_OF_IT
        if is_about_it and _repeats(excerpt, text):
            return True
    if tables.memories.was_purged(excerpt.text, view.project):
        return True
    if tables.rejections.stated_in(excerpt.text, view.project):
        return True
    nearest = tables.memories.nearest(view, words, _NEAREST_MEMORIES)
    return any(_gives_way(excerpt, x) for x in nearest if x.is_active and not x.is_expired)


def contradicts(excerpt: Excerpt, text: str) -> bool:
    """Whether the person's words in it go against `text`."""
    # Comparing claims is slow, and needs shared words anyway.
    near = [x for x in excerpt.texts(Role.PERSON) if _share_words(term_set(x), term_set(text))]
    if not near:
        return False
    from afterword.text.statements.reversals import objection  # Slow to import, and rarely needed.

    return any(objection(said, text) for said in near)


def _share_words(one: frozenset[str], other: frozenset[str]) -> bool:
    return max(containment(one, other), containment(other, one)) >= _LEAST_COMPARED


def _repeats(excerpt: Excerpt, text: str) -> bool:
    if not restates(excerpt.text, text):
        return False
    from afterword.text.statements.contradictions import contradiction

    # The opposite of a retired text has its words too.
    return text in excerpt.text or not contradiction(text, excerpt.text)


def _gives_way(excerpt: Excerpt, memory: Memory) -> bool:
    if memory.trust is not Trust.CONFIRMED:
        return False
    ours, theirs = term_set(excerpt.text), term_set(memory.text)
    if containment(ours, theirs) >= _COPY:
        return excerpt.time <= memory.updated or not contradicts(excerpt, memory.text)
    return excerpt.time <= memory.updated and contradicts(excerpt, memory.text)
