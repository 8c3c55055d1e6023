"""Reversal detection: finds later excerpts that may supersede an earlier one."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from afterword.recall.excerpts import weights
from afterword.recall.excerpts.matching import (
    COSINE_CENTRE,
    NEIGHBOURS,
    ExcerptIndex,
    TermMatches,
    mean_neighbour_cosine,
)
from afterword.recall.excerpts.verdict_filter import contradicts, is_valid
from afterword.records import Excerpt, ExcerptKind, Role
from afterword.store.history.excerpts import terms_of
from afterword.store.search_index import CONCEPT_PREFIX
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.discourse import Marker, has_marker, remove_markers
from afterword.text.follow_ups import is_correction
from afterword.text.sentences import is_question, sentences
from afterword.text.similarity import term_set
from afterword.text.tokenize import salience

STEP_THRESHOLDS = (0.0, 1.0, 1.0)
"""The threshold for each step of a chain. Later steps build on a guess, so theirs is higher."""

_MIN_COMPARED_COVERAGE = 0.25
_CERTAIN_LOGIT = 100.0
# Excerpts have higher cosines with each other than with a prompt, by about this much.
_EXCERPT_COSINE_OFFSET = 0.03
_TEMPLATE_CHARACTERS = 40
_NUMBER_PATTERN = r"\d+(?:\.\d+)*"


class ReversalMatch(NamedTuple):
    """A later excerpt that may reverse an earlier one, with its features for the model."""

    doc: int
    excerpt: Excerpt
    features: dict[str, float]
    size: int
    is_certain: bool
    """Whether a text rule alone shows the reversal, whatever the model scores."""

    @property
    def logit(self) -> float:
        model = "reversal by meaning" if "cosine" in self.features else "reversal by words"
        logit = weights.split_logit(model, self.features, *self._corpus)
        return logit + (_CERTAIN_LOGIT if self.is_certain else 0.0)

    @property
    def inputs(self) -> dict[str, float]:
        """The features as the model takes them, split between its sparse and dense weights."""
        return weights.split_by_density(self.features, *self._corpus)

    @property
    def _corpus(self) -> tuple[int, float | None]:
        """The size and the density of the corpus."""
        features = self.features
        density = (
            features["cosine"] - features["above neighbours"] - _EXCERPT_COSINE_OFFSET
            if "cosine" in features
            else None
        )
        return max(self.size, weights.SMALL_CORPUS), density


def reversal_chain(
    tables: Tables, view: Visibility, index: ExcerptIndex, doc: int, excerpt: Excerpt
) -> Iterator[tuple[int, Excerpt]]:
    """Yield the chain of likely reversals: of `excerpt`, then of that one, and so on."""
    stored = index.stored_reversals if excerpt.kind is ExcerptKind.INSTRUCTION else None
    for threshold in STEP_THRESHOLDS:
        links = (stored or {}).get(doc)
        if links is None:
            links = likely_links(later_statements(tables, view, index, doc, excerpt))
        passed = [other for other, logit in links if logit >= threshold]
        later = tables.excerpts.unexpired(view, passed) if passed else {}
        valid = (x for x in passed if x in later and is_valid(tables, view, later[x]))
        if (other := next(valid, None)) is None:
            return
        doc, excerpt = other, later[other]
        yield doc, excerpt


def likely_links(matches: Iterable[ReversalMatch]) -> list[tuple[int, float]]:
    """Return the document and the logit of each match that may be a reversal, best first."""
    scored = sorted(((x.doc, x.logit) for x in matches), key=lambda each: -each[1])
    return [each for each in scored if each[1] >= min(STEP_THRESHOLDS)]


def later_statements(
    tables: Tables, view: Visibility, index: ExcerptIndex, doc: int, earlier: Excerpt
) -> Iterator[ReversalMatch]:
    """Yield the later excerpts on the same subject, each with its reversal features."""
    # Sorted, so that every process breaks ties alike.
    keywords = index.match(sorted(terms_of(earlier.text)))
    vector = index.vector_of(doc)
    nearest = index.nearest(lambda: vector, NEIGHBOURS, keywords, [doc]) if vector else {}
    docs = {*keywords.best(NEIGHBOURS, [doc]), *nearest}
    candidates = tables.excerpts.unexpired(view, docs)
    candidates = {
        other: later for other, later in candidates.items() if _may_supersede(earlier, later)
    }
    cosines = index.cosines(vector, candidates) if nearest else {}
    best = max((keywords.scores.get(other, 0.0) for other in candidates), default=0.0)
    for other, later in candidates.items():
        features = _keyword_features(earlier, later, keywords, other)
        features["share of best words"] = keywords.scores.get(other, 0.0) / (best or 1.0)
        if other in cosines:
            features["cosine"] = cosines[other] - COSINE_CENTRE
            features["above neighbours"] = cosines[other] - mean_neighbour_cosine(nearest)
            features["below best"] = max(cosines.values()) - cosines[other]
        is_certain = _is_certain_reversal(earlier, later, features["coverage"])
        yield ReversalMatch(other, later, features, index.size, is_certain)


def _is_certain_reversal(earlier: Excerpt, later: Excerpt, coverage: float) -> bool:
    prompts = later.texts(Role.PERSON)
    if len(prompts) > 1:
        return later.evidence[0] in earlier.evidence and is_correction(prompts[-1])
    # Contradiction detection is slow, and needs shared terms anyway.
    stated = earlier.texts(Role.PERSON)[-1:] if coverage >= _MIN_COMPARED_COVERAGE else []
    return any(contradicts(later, text) for text in stated if not is_question(text))


def _keyword_features(
    earlier: Excerpt, later: Excerpt, keywords: TermMatches, doc: int
) -> dict[str, float]:
    shared = {x: keywords.weights[x] for x in keywords.terms_in(doc)}
    earlier_terms = term_set(" ".join(earlier.texts(Role.PERSON)) or earlier.text)
    prompt = " ".join(later.texts(Role.PERSON, Role.MESSAGE))
    matched_idfs = [x for term, x in shared.items() if term in earlier_terms]
    amounts = [set(re.findall(_NUMBER_PATTERN, each.text)) for each in (earlier, later)]
    return {
        "shared words": math.sqrt(sum(x for t, x in shared.items() if t[0] != CONCEPT_PREFIX)),
        "shared concepts": math.sqrt(sum(x for t, x in shared.items() if t[0] == CONCEPT_PREFIX)),
        "rarest shared word": max(matched_idfs, default=0.0),
        "coverage": sum(matched_idfs)
        / (sum(keywords.weights.get(term, 0.0) for term in earlier_terms) or 1.0),
        "named in its prompt": math.sqrt(sum(shared.get(term, 0.0) for term in term_set(prompt))),
        "prompt marks a change": has_marker(Marker.CHANGE, prompt),
        "marks a change": has_marker(Marker.CHANGE, later.text),
        "follows up": len(later.texts(Role.PERSON)) > 1,
        "has no prompt": not prompt,
        "is of another kind": earlier.kind in (ExcerptKind.FIX, ExcerptKind.COMMIT),
        "asks": is_question(prompt),
        "other amounts": bool(amounts[0] and amounts[1] - amounts[0]),
        "is an instruction": later.kind is ExcerptKind.INSTRUCTION,
        "of an instruction": earlier.kind is ExcerptKind.INSTRUCTION,
        "prior": later.prior,
    }


def _may_supersede(earlier: Excerpt, later: Excerpt) -> bool:
    is_fix = [each.kind is ExcerptKind.FIX for each in (earlier, later)]
    # A discussion already includes the later rounds of its own session.
    is_part = earlier.kind is ExcerptKind.DISCUSSION and earlier.session == later.session
    # A script does not overrule the person.
    may_overrule = is_fix[0] >= is_fix[1] and not later.texts(Role.SCRIPT)
    if not (later.time > earlier.time and may_overrule) or is_part:
        return False
    return not (_are_separate_rules(earlier, later) or _share_a_template(earlier, later))


def _share_a_template(earlier: Excerpt, later: Excerpt) -> bool:
    """Whether prompts of two sessions share a whole sentence, and so are alike only in form."""
    ours, theirs = (
        {x.strip() for text in each.texts(Role.PERSON) for x in sentences(text)}
        for each in (earlier, later)
    )
    is_shared = any(len(x) >= _TEMPLATE_CHARACTERS for x in ours & theirs)
    return is_shared and earlier.session != later.session


def _are_separate_rules(earlier: Excerpt, later: Excerpt) -> bool:
    """Whether both are standing instructions, on different subjects.

    Any two such rules have similar terms and embeddings, even when their subjects differ.
    """
    prompts = [" ".join(each.texts(Role.PERSON)) for each in (earlier, later)]
    if not all(has_marker(Marker.STANDING, each) for each in prompts):
        return False
    ours, theirs = (
        terms_of(remove_markers(Marker.STANDING, each.text)) for each in (earlier, later)
    )
    return not (any(salience(x) > 0.5 for x in ours & theirs) or contradicts(later, prompts[0]))
