"""The relevance model for excerpts: features and a logit for "this prompt needs this excerpt"."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from afterword.git.head import TRUNK_BRANCHES
from afterword.recall import gate_model, scoring
from afterword.recall.excerpts import weights
from afterword.recall.excerpts.matching import (
    COSINE_CENTRE,
    NEIGHBOURS,
    ExcerptIndex,
    TermMatches,
    mean_neighbour_cosine,
)
from afterword.recall.query import Query
from afterword.recall.query_adapter import adapt_query
from afterword.recall.scoring import ScoredRecord
from afterword.records import Excerpt, ExcerptKind, Part, Role, now
from afterword.store.search_index import CONCEPT_PREFIX
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.sentences import is_question
from afterword.text.similarity import term_set
from afterword.text.token_estimate import estimate_tokens

_POOL = 12
_PROMPT_ROLES = (Role.PERSON, Role.SCRIPT)
_ANSWER_ROLES = (Role.ASSISTANT, Role.MESSAGE, Role.WORKED)
_RARE_IDF = 0.6
_STRONG_MATCH_MIN_COVERAGE = 0.6
_STRONG_MATCH_MIN_IDF = 1.5
_STRONG_MATCH_MAX_CORPUS = 300
# More than two common words weigh.
_MIN_SHARED_IDF = 0.5
# The weights were not fitted beyond these.
_MAX_FITTED_AGE_DAYS = 90
_MAX_FITTED_SESSION_LENGTH = 200
# For an exchange with a negative prior, which is irrelevant far more often in real sessions than in
# the training stories.
_LOW_PRIOR_PENALTY = 1.0
_LARGE_CORPUS_SLOPE = 0.3
# A model read it, and either took a note in its place or found nothing to keep.
_DISTILLED_PENALTY = 2.0


class ExcerptMatch(NamedTuple):
    """A retrieved excerpt with its relevance features."""

    doc: int
    excerpt: Excerpt
    features: dict[str, float]
    size: int
    """The number of excerpts in the project."""
    is_distilled: bool = False

    @property
    def logit(self) -> float:
        if not self._has_evidence:
            return -math.inf
        model = "relevance by meaning" if "cosine" in self.features else "relevance by words"
        # The best spurious match improves with the corpus size.
        penalty = _LARGE_CORPUS_SLOPE * math.log(max(self.size / weights.LARGE_CORPUS, 1))
        if self.excerpt.kind is ExcerptKind.EXCHANGE and self.features["prior"] < 0:
            penalty += _LOW_PRIOR_PENALTY
        logit = weights.split_logit(model, self.features, self.size, self._density) - penalty
        logit = max(logit, 0.0) if self._is_strong_match else logit
        return logit - _DISTILLED_PENALTY * self.is_distilled

    @property
    def _has_evidence(self) -> bool:
        """Whether more than common words tie it to the query. A fix's prior alone would pass."""
        features = self.features
        shares_words = features["three rarest shared words"] >= _MIN_SHARED_IDF
        return shares_words or features["shared concepts"] > 0 or "cosine" in features

    @property
    def _is_strong_match(self) -> bool:
        """Whether it matches most of a specific prompt's terms, which is rare in training data.

        In a large corpus such a match is usually a recurring request, so it does not count there.
        """
        features = self.features
        is_best = (
            features["share of best words"] == 1
            and features["coverage"] >= _STRONG_MATCH_MIN_COVERAGE
        )
        is_specific = features["three rarest shared words"] >= _STRONG_MATCH_MIN_IDF
        return is_best and is_specific and self.size <= _STRONG_MATCH_MAX_CORPUS

    @property
    def inputs(self) -> dict[str, float]:
        """The features as the model takes them, split between its sparse and dense weights."""
        return weights.split_by_density(self.features, self.size, self._density)

    @property
    def _density(self) -> float | None:
        features = self.features
        if "cosine" not in features:
            return None
        return features["adapted cosine"] - features["above neighbours"]

    @property
    def candidate(self) -> ScoredRecord:
        cosine = self.features.get("cosine")
        why = {"keyword": self.features["coverage"]}
        why |= {} if cosine is None else {"meaning": scoring.semantic_score(cosine + COSINE_CENTRE)}
        return ScoredRecord(self.excerpt, why)


def prefetch(tables: Tables, view: Visibility, index: ExcerptIndex, query: Query) -> None:
    """Do the part of `matches_for` that needs no vector, while the query is being embedded."""
    docs = _keyword_matches(tables, index, query).best(_POOL, set(tables.excerpts.in_context(view)))
    for excerpt in tables.excerpts.by_docs(docs).values():
        _terms_by_role(excerpt.parts)


def matches_for(
    tables: Tables,
    view: Visibility,
    index: ExcerptIndex,
    query: Query,
    among: Collection[int] | None = None,
) -> list[ExcerptMatch]:
    """Retrieve excerpts by keyword and by vector, and compute their relevance features.

    With `among`, only those of the retrieved are kept. They are still scored against the rest.
    """
    in_context = set(tables.excerpts.in_context(view))
    keywords = _keyword_matches(tables, index, query)
    adapted, nearest = adapt_query(query), {}
    if query.expects_vector:
        nearest = index.nearest(lambda: adapted.vector, NEIGHBOURS, keywords, in_context)
    docs = {*keywords.best(_POOL, in_context), *list(nearest)[:_POOL]}
    if not (kept := docs if among is None else docs.intersection(among)):
        return []
    semantic = (
        _semantic_features(index, query, adapted, nearest, docs, in_context) if nearest else {}
    )
    best = max((keywords.scores.get(doc, 0.0) for doc in docs), default=0.0)
    common = {
        "prompt length": math.log1p(min(estimate_tokens(query.text), 1000)),
        "prompt evidence": math.sqrt(sum(keywords.weights[term] for term in query.terms)),
        "asks": is_question(query.request),
        "follows up": query.is_follow_up,
        "session length": math.log1p(min(len(in_context), _MAX_FITTED_SESSION_LENGTH)),
        "words in view": math.sqrt(max((keywords.scores.get(x, 0) for x in in_context), default=0)),
    }
    branch = view.worktree.branch if view.worktree else None
    query_idf = sum(
        x for term, x in keywords.weights.items() if not term.startswith(CONCEPT_PREFIX)
    )
    matches = []
    distilled = tables.excerpts.distilled(kept)
    for doc, excerpt in tables.excerpts.recallable(view, kept).items():
        features = common | _excerpt_features(excerpt, branch) | semantic.get(doc, {})
        features |= _keyword_features(doc, excerpt, keywords, best, query_idf or 1.0)
        matches.append(ExcerptMatch(doc, excerpt, features, index.size, doc in distilled))
    return matches


def _keyword_matches(tables: Tables, index: ExcerptIndex, query: Query) -> TermMatches:
    terms = (*query.terms, *query.concept_terms)
    # Each file that a turn opens has the same query.
    return tables.cache.get("keyword matches", (index.version, terms), lambda: index.match(terms))


def _excerpt_features(excerpt: Excerpt, branch: str | None) -> dict[str, float]:
    days = min(max((now() - excerpt.time).total_seconds() / 86_400, 0), _MAX_FITTED_AGE_DAYS)
    features: dict[str, float] = {
        excerpt.kind: 1.0,
        "instruction prior" if excerpt.kind is ExcerptKind.INSTRUCTION else "prior": excerpt.prior,
        "length": math.log1p(estimate_tokens(excerpt.text)),
        "same branch": excerpt.branch == branch and branch not in (None, *TRUNK_BRANCHES),
    }
    if excerpt.kind in (ExcerptKind.DISCUSSION, ExcerptKind.COMMIT):
        return features | {"age of a decision": math.log1p(days)}
    return features | {"age": math.log1p(days), "months": days / 30}


def _semantic_features(
    index: ExcerptIndex,
    query: Query,
    adapted: Query,
    nearest: dict[int, float],
    docs: set[int],
    in_context: set[int],
) -> dict[int, dict[str, float]]:
    """Return the semantic features of those documents that have a vector."""
    unadapted, cosines = (
        index.cosines(query.vector, docs),
        index.cosines(adapted.vector, docs | in_context),
    )
    best_in_context = max((cosines.get(doc, 0.0) for doc in in_context), default=0.0)
    neighbour_mean, specificity = mean_neighbour_cosine(nearest), gate_model.specificity_of(query)
    return {
        doc: {
            "cosine": unadapted[doc] - COSINE_CENTRE,
            "plain below best": max(unadapted.values()) - unadapted[doc],
            "adapted cosine": cosines[doc] - COSINE_CENTRE,
            "below best": max(nearest.values()) - cosines[doc],
            "above neighbours": cosines[doc] - neighbour_mean,
            "nearer in view": max(best_in_context - cosines[doc], 0.0),
            "specificity": specificity,
        }
        for doc in unadapted
    }


def _keyword_features(
    doc: int, excerpt: Excerpt, keywords: TermMatches, best: float, query_idf: float
) -> dict[str, float]:
    present = keywords.terms_in(doc)
    shared = {
        term: keywords.weights[term] for term in present if not term.startswith(CONCEPT_PREFIX)
    }
    rarest = sorted(shared.values(), reverse=True)

    def matched_idf(terms: frozenset[str]) -> float:
        return sum(x for term, x in shared.items() if term in terms)

    prompt, error, answer_only = _terms_by_role(excerpt.parts) if shared else [frozenset[str]()] * 3
    return {
        "shared words": math.sqrt(sum(rarest)),
        "shared concepts": math.sqrt(sum(keywords.weights[x] for x in present if x not in shared)),
        "rarest shared word": sum(rarest[:1]),
        "three rarest shared words": sum(rarest[:3]),
        "rare shared words": math.log1p(sum(x > _RARE_IDF for x in rarest)),
        "coverage": sum(rarest) / query_idf,
        "share of best words": keywords.scores.get(doc, 0.0) / (best or 1.0),
        "shared with its prompt": math.sqrt(matched_idf(prompt)),
        "shared with its error": math.sqrt(matched_idf(error)),
        "shared with its answer only": math.sqrt(matched_idf(answer_only)),
    }


def _terms_by_role(parts: Sequence[Part]) -> Sequence[frozenset[str]]:
    """Return the terms of an excerpt's prompt, of its error, and of its answer alone."""
    prompt, error, answer = (
        term_set(" ".join(x.text for x in parts if x.role in roles))
        for roles in (_PROMPT_ROLES, [Role.ERROR], _ANSWER_ROLES)
    )
    return prompt, error, answer - prompt
