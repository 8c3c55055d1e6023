"""How likely it is that a prompt needs an excerpt."""

import math
from typing import NamedTuple

from afterword.git.head import TRUNKS
from afterword.recall import gate_model, scoring
from afterword.recall.excerpts import weights
from afterword.recall.excerpts.matching import (
    NEIGHBOURS,
    USUAL_COSINE,
    ExcerptIndex,
    TermMatches,
    background,
)
from afterword.recall.query import Query
from afterword.recall.query_adapter import towards_memories
from afterword.recall.scoring import Candidate
from afterword.records import Excerpt, ExcerptKind, Role, now
from afterword.store.search_index import CONCEPT_MARK
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.display import estimate_tokens
from afterword.text.sentences import is_question
from afterword.text.similarity import term_set

_POOL = 12
_RARE = 0.6
_PLAIN_COVERAGE = 0.6
_PLAIN_EVIDENCE = 1.5
_MOST_FOR_PLAIN = 300
# The weights were not fitted beyond these.
_OLDEST_FITTED_DAYS = 90
_LONGEST_FITTED_SESSION = 200
# On real sessions such an exchange is junk far more often than on the stories.
_PENALTY_FOR_STATUS = 1.0
_PENALTY_WHEN_LARGER = 0.3


class Match(NamedTuple):
    doc: int
    excerpt: Excerpt
    features: dict[str, float]
    size: int
    """Of the project's excerpts."""

    @property
    def log_odds(self) -> float:
        model = "relevance by meaning" if "cosine" in self.features else "relevance by words"
        # The more there are, the better the best chance match.
        penalty = _PENALTY_WHEN_LARGER * math.log(max(self.size / weights.LARGE, 1))
        if self.excerpt.kind is ExcerptKind.EXCHANGE and self.features["prior"] < 0:
            penalty += _PENALTY_FOR_STATUS
        found = weights.log_odds(model, self.inputs) - penalty
        return max(found, 0.0) if self._is_plain else found

    @property
    def _is_plain(self) -> bool:
        """Whether it has most of a specific prompt's words, which few of the fitted cases do.

        Among many excerpts such a match is mostly a request that recurs, so there it is no proof.
        """
        features = self.features
        is_best = features["share of best words"] == 1 and features["coverage"] >= _PLAIN_COVERAGE
        is_specific = features["three rarest shared words"] >= _PLAIN_EVIDENCE
        return is_best and is_specific and self.size <= _MOST_FOR_PLAIN

    @property
    def inputs(self) -> dict[str, float]:
        found = self.features
        above = found["adapted cosine"] - found["above neighbours"] if "cosine" in found else None
        return weights.interpolated(found, self.size, above)

    @property
    def candidate(self) -> Candidate:
        cosine = self.features.get("cosine")
        why = {"keyword": self.features["coverage"]}
        why |= {} if cosine is None else {"meaning": scoring.meaning_score(cosine + USUAL_COSINE)}
        return Candidate(self.excerpt, why)


def matches_for(tables: Tables, view: Visibility, index: ExcerptIndex, query: Query) -> list[Match]:
    """The nearest excerpts by words and by meaning, each with what speaks for it."""
    in_view = set(tables.excerpts.in_view(view))
    words = index.match([*query.terms, *query.triggers])
    adapted, nearest = towards_memories(query), {}
    if query.expects_vector:
        nearest = index.nearest(lambda: adapted.vector, NEIGHBOURS, words, in_view)
    docs = {*words.best(_POOL, in_view), *list(nearest)[:_POOL]}
    by_meaning = _meaning_features(index, query, adapted, nearest, docs, in_view) if nearest else {}
    best = max((words.scores.get(doc, 0.0) for doc in docs), default=0.0)
    common = {
        "prompt length": math.log1p(min(estimate_tokens(query.text), 1000)),
        "prompt evidence": math.sqrt(sum(words.weights[term] for term in query.terms)),
        "asks": is_question(query.request),
        "follows up": query.is_follow_up,
        "session length": math.log1p(min(len(in_view), _LONGEST_FITTED_SESSION)),
        "words in view": math.sqrt(max((words.scores.get(x, 0) for x in in_view), default=0)),
    }
    branch = view.worktree.branch if view.worktree else None
    found = []
    for doc, excerpt in tables.excerpts.recallable(view, docs).items():
        features = common | _own_features(excerpt, branch) | by_meaning.get(doc, {})
        features |= _word_features(doc, excerpt, words, best)
        found.append(Match(doc, excerpt, features, index.size))
    return found


def _own_features(excerpt: Excerpt, branch: str | None) -> dict[str, float]:
    days = min(max((now() - excerpt.time).total_seconds() / 86_400, 0), _OLDEST_FITTED_DAYS)
    features: dict[str, float] = {
        excerpt.kind: 1.0,
        "instruction prior" if excerpt.kind is ExcerptKind.INSTRUCTION else "prior": excerpt.prior,
        "length": math.log1p(estimate_tokens(excerpt.text)),
        "same branch": excerpt.branch == branch and branch not in (None, *TRUNKS),
    }
    if excerpt.kind in (ExcerptKind.DISCUSSION, ExcerptKind.COMMIT):
        return features | {"age of a decision": math.log1p(days)}
    return features | {"age": math.log1p(days), "months": days / 30}


def _meaning_features(
    index: ExcerptIndex,
    query: Query,
    adapted: Query,
    nearest: dict[int, float],
    docs: set[int],
    in_view: set[int],
) -> dict[int, dict[str, float]]:
    """For the documents that have a vector."""
    plain, cosines = (
        index.cosines(query.vector, docs),
        index.cosines(adapted.vector, docs | in_view),
    )
    own = max((cosines.get(doc, 0.0) for doc in in_view), default=0.0)
    usual, specificity = background(nearest), gate_model.specificity_of(query)
    return {
        doc: {
            "cosine": plain[doc] - USUAL_COSINE,
            "plain below best": max(plain.values()) - plain[doc],
            "adapted cosine": cosines[doc] - USUAL_COSINE,
            "below best": max(nearest.values()) - cosines[doc],
            "above neighbours": cosines[doc] - usual,
            "nearer in view": max(own - cosines[doc], 0.0),
            "specificity": specificity,
        }
        for doc in plain
    }


def _word_features(doc: int, excerpt: Excerpt, words: TermMatches, best: float) -> dict[str, float]:
    present = words.terms_in(doc)
    shared = {term: words.weights[term] for term in present if not term.startswith(CONCEPT_MARK)}
    wanted = {term: x for term, x in words.weights.items() if not term.startswith(CONCEPT_MARK)}
    possible, rarest = sum(wanted.values()) or 1.0, sorted(shared.values(), reverse=True)

    def terms_of(*roles: Role) -> frozenset[str]:
        return term_set(" ".join(excerpt.texts(*roles)))

    def evidence(terms: frozenset[str]) -> float:
        return sum(x for term, x in shared.items() if term in terms)

    asked = terms_of(Role.PERSON, Role.SCRIPT)
    answer = terms_of(Role.ASSISTANT, Role.MESSAGE, Role.WORKED)
    return {
        "shared words": math.sqrt(sum(rarest)),
        "shared concepts": math.sqrt(sum(words.weights[x] for x in present if x not in shared)),
        "rarest shared word": sum(rarest[:1]),
        "three rarest shared words": sum(rarest[:3]),
        "rare shared words": math.log1p(sum(x > _RARE for x in rarest)),
        "coverage": sum(rarest) / possible,
        "share of best words": words.scores.get(doc, 0.0) / (best or 1.0),
        "shared with its prompt": math.sqrt(evidence(asked)),
        "shared with its error": math.sqrt(evidence(terms_of(Role.ERROR))),
        "shared with its answer only": math.sqrt(evidence(answer - asked)),
    }
