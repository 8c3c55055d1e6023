"""Matches a command, or its error lines, with the excerpts that say what made it work."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from afterword.recall.excerpts.by_kind import best_of_kind, docs_of_kind
from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.records import Excerpt, ExcerptKind, Role
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.command_words import working_words
from afterword.text.similarity import containment, term_set
from afterword.text.tokenize import terms, total_salience

MIN_SHARED = 0.6
"""The share of one error's term weight that another must have, to be the same error."""

# "error: test failed" identifies nothing.
_MIN_SHARED_SALIENCE = 2.0
# In a shorter error, such as "go: command not found", every term matters.
_SHORT_ERROR_TERMS = 6
_MIN_SHARED_BESIDES_FIRST_LINE = 0.4
_MIN_QUOTED_TERMS = 4
_POOL = 24
_MAX_TERMS = 48
_CHECKED_SESSIONS = 30
_LOCATION = r"(?m)^\s*\S+?(?::\d+)+:"
_NUMBER = r"[\d.]+m?s?$"


def for_error(
    tables: Tables, view: Visibility, index: ExcerptIndex, errors: str
) -> list[tuple[int, Excerpt]]:
    """Return the fixes of this error, then the excerpts that quote it, each the best first."""
    lines = [_identifying_terms(line) for line in errors.splitlines()]
    ours = list(dict.fromkeys(term for line in lines for term in line))[:_MAX_TERMS]
    docs = {
        *index.match(ours).best(_POOL // 2),
        *best_of_kind(tables, view, index, ExcerptKind.FIX, ours, _POOL),
    }
    ranked = [
        ((excerpt.kind is ExcerptKind.FIX, round(share, 1), excerpt.time), doc, excerpt)
        for doc, excerpt in tables.excerpts.recallable(view, docs).items()
        if (share := _similarity(lines, excerpt)) >= MIN_SHARED
    ]
    return [(doc, excerpt) for _, doc, excerpt in sorted(ranked, key=lambda x: x[:2], reverse=True)]


def better_forms(
    tables: Tables, view: Visibility, index: ExcerptIndex, command: str
) -> Iterator[tuple[int, Excerpt]]:
    """Yield the latest fix that only added words to this very command, or dropped some.

    Unless the command has worked as it is since then.
    """
    words = working_words(command)
    if hash(words) not in _failed_commands(tables, view, index):
        return
    found = sorted(term_set(" ".join(words)))[:_MAX_TERMS]
    docs = best_of_kind(tables, view, index, ExcerptKind.FIX, found, _POOL) if found else []
    if not docs:
        return
    fixes = tables.excerpts.recallable(view, docs).items()
    for doc, fix in sorted(fixes, key=lambda each: each[1].time, reverse=True):
        failed, worked = fix.texts(Role.FAILED), fix.texts(Role.WORKED)
        if not (worked and words == working_words(failed[0])):
            continue
        before, after = set(words), set(working_words(worked[-1]))
        if before < after or after < before:
            later = tables.messages.commands_since(view, fix.time, _CHECKED_SESSIONS)
            if not any(x.outcome == "ok" and working_words(x.text) == words for x in later):
                yield doc, fix
        return


def _failed_commands(tables: Tables, view: Visibility, index: ExcerptIndex) -> Collection[int]:
    """Return a hash of the words of each fix's failed command. Few commands are among them."""
    known: dict[int, int] = tables.cache.get(("failed commands", view.project), None, dict)
    new = docs_of_kind(tables, view, index, ExcerptKind.FIX).difference(known)
    for doc, fix in tables.excerpts.by_docs(new).items() if new else ():
        known[doc] = hash(working_words("".join(fix.texts(Role.FAILED)[:1])))
    return known.values()


def _similarity(lines: Sequence[Sequence[str]], excerpt: Excerpt) -> float:
    """Return how far the excerpt has the same error, from 0 to 1."""
    if not (errors := excerpt.texts(Role.ERROR)):
        text = f" {' '.join(_identifying_terms(excerpt.text))} "
        quotable = (x for x in lines if len(x) >= _MIN_QUOTED_TERMS and _is_specific(x))
        return MIN_SHARED if any(f" {' '.join(line)} " in text for line in quotable) else 0.0
    theirs = frozenset(_identifying_terms("\n".join(errors)))
    ours = frozenset(term for line in lines for term in line)
    # A suite can print the same first lines on every run, whatever makes it fail.
    is_close = containment(theirs, ours) >= _MIN_SHARED_BESIDES_FIRST_LINE
    return max(_share(theirs, ours), _share(frozenset(lines[0]), theirs) if is_close else 0.0)


def _share(part: frozenset[str], whole: frozenset[str]) -> float:
    is_short = len(part) <= _SHORT_ERROR_TERMS
    if not _is_specific(part & whole) or (is_short and not part <= whole):
        return 0.0
    return containment(part, whole)


def _is_specific(found: Iterable[str]) -> bool:
    return total_salience(set(found)) >= _MIN_SHARED_SALIENCE


def _identifying_terms(text: str) -> list[str]:
    # Locations, ports and times differ between two occurrences of one error.
    return [x for x in terms(re.sub(_LOCATION, "", text)) if not re.match(_NUMBER, x)]
