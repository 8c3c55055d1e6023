"""Lexical detection of a later message that reverses or retracts an earlier statement."""

from afterword.text.expiry import lapses_after
from afterword.text.instructions import log_odds
from afterword.text.sentences import is_question, sentences
from afterword.text.small_talk import is_chatter
from afterword.text.spans import typed_spans
from afterword.text.statements.claims import claim_of, names_something, same_statement, total
from afterword.text.statements.contradictions import are_alternatives, contradiction
from afterword.text.statements.patterns import folded, pattern, shows

_SHARED_SUBJECT = 0.4
# A contradiction counts if it is worded at all like a rule. "Push to main" is only an exception.
_MIN_LOGIT = -1.0


def assertions(message: str) -> list[str]:
    """Return the typed spans that could reverse something: no questions, and nothing temporary."""
    stated = (
        "".join(each for each in sentences(span) if not is_question(each))
        for span in typed_spans(message)
    )
    return [
        each
        for each in stated
        if (shows("change_of_mind", folded(each)) or log_odds(each, None) > _MIN_LOGIT)
        and not lapses_after(each)
    ]


def reverses(assertion: str, statement: str) -> bool:
    """Whether one of a later message's `assertions` supersedes `statement`."""
    normalized = folded(assertion)
    plain = pattern("change_of_mind").sub(" ", normalized)
    old, new = claim_of(statement), claim_of(plain)
    shared = old.terms & new.terms
    picks_alternative = not new.denied and are_alternatives(statement.lower(), plain)
    is_contrary = picks_alternative or (
        bool(shared) and contradiction(statement, plain) is not None
    )
    if plain == normalized:
        return is_contrary
    if is_contrary or names_something(old.denied & new.affirmed - old.affirmed):
        return True
    if not names_something(shared):
        return False
    # "We no longer use npm" agrees with "never npm".
    agrees = bool(new.denied) and new.denied <= old.denied and not new.affirmed
    if agrees or (same_statement(plain, statement) and log_odds(plain, None) > _MIN_LOGIT):
        return False
    return total(shared) >= _SHARED_SUBJECT * min(total(old.terms), total(new.terms))


def objection(message: str, statement: str) -> str | None:
    """Return the typed span that contradicts a memory, if any.

    A plain fact can contradict a memory, although it does not reverse a candidate.
    """
    reversals = (each for each in assertions(message) if reverses(each, statement))
    contrary = (
        span
        for span in typed_spans(message)
        if contradiction(statement, span) and not (is_question(span) or lapses_after(span))
    )
    return next(reversals, None) or next(contrary, None)


def retracts(message: str) -> bool:
    """Whether it retracts the person's previous message without naming it: "scratch that"."""
    normalized = folded(message[:200])
    if shows("retraction", normalized):
        return True
    return shows("dismissal", normalized) and is_chatter(pattern("dismissal").sub("", normalized))
