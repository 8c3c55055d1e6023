"""Tells whether a person's later message takes back an earlier statement, by words alone."""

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
_MIN_LOG_ODDS = -1.0


def assertions(message: str) -> list[str]:
    """The typed spans that could reverse something: no questions, and nothing temporary."""
    stated = (
        "".join(each for each in sentences(span) if not is_question(each))
        for span in typed_spans(message)
    )
    return [
        each
        for each in stated
        if (shows("change_of_mind", folded(each)) or log_odds(each, None) > _MIN_LOG_ODDS)
        and not lapses_after(each)
    ]


def reverses(assertion: str, statement: str) -> bool:
    """Whether one of a later message's `assertions` takes the place of `statement`."""
    gist = folded(assertion)
    plain = pattern("change_of_mind").sub(" ", gist)
    old, new = claim_of(statement), claim_of(plain)
    shared = old.terms & new.terms
    picks_rival = not new.denied and are_alternatives(statement.lower(), plain)
    is_contrary = picks_rival or (bool(shared) and contradiction(statement, plain) is not None)
    if plain == gist:
        return is_contrary
    if is_contrary or names_something(old.denied & new.affirmed - old.affirmed):
        return True
    if not names_something(shared):
        return False
    # "We no longer use npm" agrees with "never npm".
    agrees = bool(new.denied) and new.denied <= old.denied and not new.affirmed
    if agrees or (same_statement(plain, statement) and log_odds(plain, None) > _MIN_LOG_ODDS):
        return False
    return total(shared) >= _SHARED_SUBJECT * min(total(old.terms), total(new.terms))


def objection(message: str, statement: str) -> str | None:
    """The typed words that go against a memory. Unlike a candidate, a plain fact can."""
    taken_back = (each for each in assertions(message) if reverses(each, statement))
    contrary = (
        span
        for span in typed_spans(message)
        if contradiction(statement, span) and not (is_question(span) or lapses_after(span))
    )
    return next(taken_back, None) or next(contrary, None)


def retracts(message: str) -> bool:
    """Whether it takes back the person's previous message without naming it: "scratch that"."""
    gist = folded(message[:200])
    if shows("retraction", gist):
        return True
    return shows("dismissal", gist) and is_chatter(pattern("dismissal").sub("", gist))
