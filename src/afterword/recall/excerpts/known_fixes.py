"""Matches a command, or its error lines, with the excerpts that say what made it work."""

import heapq
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import timedelta

from afterword.recall.excerpts.by_kind import best_of_kind, docs_of_kind
from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.records import Excerpt, ExcerptKind, Role, now
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.command_words import Words, working_words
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
_RECENT_FIXES = 48
_RECURRING_WITHIN = timedelta(days=30)
_MIN_RECURRING_SESSIONS = 2
_LOCATION = r"(?m)^\s*\S+?(?::\d+)+:"
_NUMBER = r"[\d.]+m?s?$"


def for_error(
    tables: Tables, view: Visibility, index: ExcerptIndex, errors: str, shown: Collection[str]
) -> list[tuple[int, Excerpt]]:
    """Return the fixes of this error, then the excerpts that quote it, each the best first.

    Of equally good ones, those `shown` come first, so that an error is not explained twice.
    """
    lines = [_identifying_terms(line) for line in errors.splitlines()]
    ours = list(dict.fromkeys(term for line in lines for term in line))[:_MAX_TERMS]
    docs = {
        *index.match(ours).best(_POOL // 2),
        *best_of_kind(tables, view, index, ExcerptKind.FIX, ours, _POOL),
    }
    ranked = [
        ((x.kind is ExcerptKind.FIX, round(share, 1), x.id in shown, x.time), doc, x)
        for doc, x in tables.excerpts.recallable(view, docs).items()
        if (share := _similarity(lines, x)) >= MIN_SHARED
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
        if fix.texts(Role.WORKED) and words == _failed_words(fix):
            if _is_better_form(fix) and not _has_worked_since(tables, view, fix):
                yield doc, fix
            return


def recurring(
    tables: Tables, view: Visibility, index: ExcerptIndex
) -> Iterator[tuple[int, Excerpt]]:
    """Yield the latest better form of each command that several recent sessions got wrong.

    The command that the most sessions got wrong comes first.
    """
    docs = heapq.nlargest(_RECENT_FIXES, docs_of_kind(tables, view, index, ExcerptKind.FIX))
    since = now() - _RECURRING_WITHIN
    by_command: defaultdict[Words, list[tuple[int, Excerpt]]] = defaultdict(list)
    for doc, fix in tables.excerpts.unexpired(view, docs).items() if docs else ():
        if fix.time > since and _is_better_form(fix):
            by_command[_failed_words(fix)].append((doc, fix))
    counted = [(len({fix.session for _, fix in each}), each) for each in by_command.values()]
    for sessions, fixes in sorted(counted, key=lambda each: -each[0]):
        doc, fix = max(fixes, key=lambda each: each[1].time)
        if sessions >= _MIN_RECURRING_SESSIONS and not _has_worked_since(tables, view, fix):
            yield doc, fix


def _failed_words(fix: Excerpt) -> Words:
    return working_words("".join(fix.texts(Role.FAILED)[:1]))


def _is_better_form(fix: Excerpt) -> bool:
    before = set(_failed_words(fix))
    after = set(working_words("".join(fix.texts(Role.WORKED)[-1:])))
    return bool(before and after) and (before < after or after < before)


def _has_worked_since(tables: Tables, view: Visibility, fix: Excerpt) -> bool:
    words = _failed_words(fix)
    later = tables.messages.commands_since(view, fix.time, _CHECKED_SESSIONS)
    return any(x.outcome == "ok" and working_words(x.text) == words for x in later)


def _failed_commands(tables: Tables, view: Visibility, index: ExcerptIndex) -> Collection[int]:
    """Return a hash of the words of each fix's failed command. Few commands are among them."""
    known: dict[int, int] = tables.cache.get(("failed commands", view.project), None, dict)
    new = docs_of_kind(tables, view, index, ExcerptKind.FIX).difference(known)
    for doc, fix in tables.excerpts.by_docs(new).items() if new else ():
        known[doc] = hash(_failed_words(fix))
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
