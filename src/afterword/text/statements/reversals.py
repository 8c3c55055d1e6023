"""Lexical detection of a later message that reverses or retracts an earlier statement."""

from afterword.text.expiry import expires_after
from afterword.text.instructions import instruction_logit
from afterword.text.sentences import is_question, sentences
from afterword.text.small_talk import is_small_talk
from afterword.text.spans import typed_spans
from afterword.text.statements.claims import (
    has_salient_term,
    parse_claim,
    same_statement,
    total_weight,
)
from afterword.text.statements.contradictions import are_alternatives, contradiction
from afterword.text.statements.patterns import has_pattern, normalize_for_patterns, pattern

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
        if (
            has_pattern("change_of_mind", normalize_for_patterns(each))
            or instruction_logit(each, None) > _MIN_LOGIT
        )
        and not expires_after(each)
    ]


def reverses(assertion: str, statement: str) -> bool:
    """Whether one of a later message's `assertions` supersedes `statement`."""
    normalized = normalize_for_patterns(assertion)
    plain = pattern("change_of_mind").sub(" ", normalized)
    old, new = parse_claim(statement), parse_claim(plain)
    shared = old.terms & new.terms
    picks_alternative = not new.denied and are_alternatives(statement.lower(), plain)
    is_contrary = picks_alternative or (
        bool(shared) and contradiction(statement, plain) is not None
    )
    if plain == normalized:
        return is_contrary
    if is_contrary or has_salient_term(old.denied & new.affirmed - old.affirmed):
        return True
    if not has_salient_term(shared):
        return False
    # "We no longer use npm" agrees with "never npm".
    agrees = bool(new.denied) and new.denied <= old.denied and not new.affirmed
    if agrees or (same_statement(plain, statement) and instruction_logit(plain, None) > _MIN_LOGIT):
        return False
    return total_weight(shared) >= _SHARED_SUBJECT * min(
        total_weight(old.terms), total_weight(new.terms)
    )


def find_contradicting_span(message: str, statement: str) -> str | None:
    """Return the typed span that contradicts a memory, if any.

    A plain fact can contradict a memory, although it does not reverse a candidate.
    """
    reversals = (each for each in assertions(message) if reverses(each, statement))
    contrary = (
        span
        for span in typed_spans(message)
        if contradiction(statement, span) and not (is_question(span) or expires_after(span))
    )
    return next(reversals, None) or next(contrary, None)


def retracts(message: str) -> bool:
    """Whether it retracts the person's previous message without naming it: "scratch that"."""
    normalized = normalize_for_patterns(message[:200])
    if has_pattern("retraction", normalized):
        return True
    return has_pattern("dismissal", normalized) and is_small_talk(
        pattern("dismissal").sub("", normalized)
    )
