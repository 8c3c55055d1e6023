"""Lexical comparison of two statements, by the terms that each affirms and denies."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from afterword.text.similarity import term_set
from afterword.text.statements.patterns import has_pattern, normalize_for_patterns, pattern
from afterword.text.tokenize import is_unspaced, salience

_SAME_THRESHOLD = 0.6
_RELATED_THRESHOLD = 0.45


@dataclass(frozen=True)
class Claim:
    """A statement's normalized text, with its terms split into affirmed and denied."""

    text: str
    affirmed: frozenset[str]
    denied: frozenset[str]
    """Terms that are negated, or that name the side which lost a comparison."""

    @property
    def terms(self) -> frozenset[str]:
        return self.affirmed | self.denied if self.denied else self.affirmed

    @cached_property
    def numbers(self) -> frozenset[str]:
        return frozenset(pattern("number").findall(self.text))

    @cached_property
    def sides(self) -> tuple[frozenset[str], frozenset[str]]:
        """The terms on each side of a word such as "before" or "calls", where order matters."""
        before, after, *_ = [*pattern("ordering").split(self.text, maxsplit=1), ""]
        return _terms(before), _terms(after)


def same_statement(first: str, second: str) -> bool:
    """Whether one repeats the other. In doubt it does not, since merging loses a statement."""
    if first.split() == second.split():
        return bool(first.strip())
    one, other = parse_claim(first), parse_claim(second)
    if one.numbers != other.numbers or _is_opposed(one, other) or _is_opposed(other, one):
        return False
    # If each has a salient term that the other lacks, one may have substituted something.
    if has_salient_term(one.terms - other.terms) and has_salient_term(other.terms - one.terms):
        return False
    return 2 * total_weight(one.terms & other.terms) > _SAME_THRESHOLD * (
        total_weight(one.terms) + total_weight(other.terms)
    )


def is_strict_restatement(first: str, second: str) -> bool:
    """Whether `same_statement` is true, with as many negations and the same numbers in order."""
    texts = [normalize_for_patterns(each) for each in (first, second)]
    one, other = (
        (pattern("number").findall(x), len(pattern("negation").findall(x))) for x in texts
    )
    return one == other and same_statement(first, second)


def may_conflict(first: str, second: str) -> bool:
    """Whether both are about one subject without making the same claim."""
    one, other = parse_claim(first).terms, parse_claim(second).terms
    is_related = total_weight(one & other) >= max(
        1.0, _RELATED_THRESHOLD * min(total_weight(one), total_weight(other))
    )
    return is_related and not same_statement(first, second)


def _is_opposed(one: Claim, other: Claim) -> bool:
    if total_weight((one.denied - one.affirmed) & (other.affirmed - other.denied)) >= 0.2:
        return True
    if one.denied and not one.affirmed and not other.denied:
        return True
    (before, after), (other_before, other_after) = one.sides, other.sides
    return bool(before & other_after - after and after & other_before - before)


def has_salient_term(terms: frozenset[str]) -> bool:
    """Whether any of the terms is salient."""
    return any(_weight(term) >= 0.5 for term in terms)


@lru_cache(maxsize=32_768)
def _weight(term: str) -> float:
    """Return a term's weight. Chinese is compared by character here, each worth half a word."""
    return salience(term) * (5 if is_unspaced(term) else 1)


def total_weight(terms: frozenset[str]) -> float:
    """Return the sum of the terms' weights."""
    return sum(map(_weight, terms))


@lru_cache(maxsize=2048)
def parse_claim(statement: str) -> Claim:
    """Parse a statement, clause by clause, into affirmed and denied terms."""
    text = normalize_for_patterns(statement)
    affirmed: set[str] = set()
    denied: set[str] = set()
    for clause in filter(None, pattern("clause_end").split(text)):
        comparison = (
            pattern("comparison").search(clause) if has_pattern("chooses", clause) else None
        )
        if cut := comparison or pattern("negation").search(clause):
            head, tail = _terms(clause[: cut.start()]), _terms(clause[cut.end() :])
            # "Tabs are not allowed" denies its subject, since nothing else follows.
            affirmed |= head if tail else set()
            denied |= tail or head
        else:
            affirmed |= _terms(clause)
    return Claim(text, frozenset(affirmed), frozenset(denied))


def _terms(text: str) -> frozenset[str]:
    """Return the terms, without framing words ("always", "prefer") or Chinese bigrams."""
    terms = term_set(pattern("framing").sub(" ", text))
    sides = pattern("opposites").findall(text)
    return frozenset([*(t for t in terms if len(t) == 1 or not is_unspaced(t)), *sides])
