"""Finds the later statement that may have changed an earlier one."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from afterword.recall.excerpts import weights
from afterword.recall.excerpts.matching import (
    NEIGHBOURS,
    USUAL_COSINE,
    ExcerptIndex,
    TermMatches,
    background,
)
from afterword.recall.excerpts.verdicts import contradicts, holds
from afterword.records import Excerpt, ExcerptKind, Role
from afterword.store.history.excerpts import terms_of
from afterword.store.search_index import CONCEPT_MARK
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.discourse import Marker, shows, without
from afterword.text.follow_ups import is_correction
from afterword.text.sentences import is_question, sentences
from afterword.text.similarity import term_set
from afterword.text.tokenize import salience

_LEAST_COMPARED_COVERAGE = 0.25
_SURE_LOG_ODDS = 100.0
# Excerpts are nearer to each other than to a prompt.
_NEARER = 0.03
_TEMPLATE_CHARACTERS = 40
_AMOUNT = r"\d+(?:\.\d+)*"
# For each step. One that goes on from a guess has to be surer.
_LEAST_LOG_ODDS = (0.0, 1.0, 1.0)


class Later(NamedTuple):
    doc: int
    excerpt: Excerpt
    features: dict[str, float]
    size: int
    is_sure: bool
    """Whether its words alone show it."""

    @property
    def log_odds(self) -> float:
        model = "reversal by meaning" if "cosine" in self.features else "reversal by words"
        return weights.log_odds(model, self.inputs) + (_SURE_LOG_ODDS if self.is_sure else 0.0)

    @property
    def inputs(self) -> dict[str, float]:
        found = self.features
        above = found["cosine"] - found["above neighbours"] - _NEARER if "cosine" in found else None
        return weights.interpolated(found, max(self.size, weights.SMALL), above)


def changes_to(
    tables: Tables, view: Visibility, index: ExcerptIndex, doc: int, excerpt: Excerpt
) -> Iterator[tuple[int, Excerpt]]:
    """What may have changed it, then what may have changed that, and so on."""
    for least in _LEAST_LOG_ODDS:
        found = later_statements(tables, view, index, doc, excerpt)
        likely = sorted((x for x in found if x.log_odds >= least), key=lambda x: -x.log_odds)
        if (later := next((x for x in likely if holds(tables, view, x.excerpt)), None)) is None:
            return
        doc, excerpt = later.doc, later.excerpt
        yield doc, excerpt


def later_statements(
    tables: Tables, view: Visibility, index: ExcerptIndex, doc: int, earlier: Excerpt
) -> Iterator[Later]:
    """The later excerpts on the same subject, each with what suggests that it changes it."""
    words = index.match(terms_of(earlier.text))
    vector = index.vector_of(doc)
    nearest = index.nearest(lambda: vector, NEIGHBOURS, words, [doc]) if vector else {}
    docs = {*words.best(NEIGHBOURS, [doc]), *nearest}
    found = tables.excerpts.unexpired(view, docs)
    found = {other: later for other, later in found.items() if _may_change(earlier, later)}
    cosines = index.cosines(vector, found) if nearest else {}
    best = max((words.scores.get(other, 0.0) for other in found), default=0.0)
    for other, later in found.items():
        features = _word_features(earlier, later, words, other)
        features["share of best words"] = words.scores.get(other, 0.0) / (best or 1.0)
        if other in cosines:
            features["cosine"] = cosines[other] - USUAL_COSINE
            features["above neighbours"] = cosines[other] - background(nearest)
            features["below best"] = max(cosines.values()) - cosines[other]
        is_sure = _is_sure(earlier, later, features["coverage"])
        yield Later(other, later, features, index.size, is_sure)


def _is_sure(earlier: Excerpt, later: Excerpt, coverage: float) -> bool:
    said = later.texts(Role.PERSON)
    if len(said) > 1:
        return later.evidence[0] in earlier.evidence and is_correction(said[-1])
    # Comparing claims is slow, and needs shared words anyway.
    stated = earlier.texts(Role.PERSON)[-1:] if coverage >= _LEAST_COMPARED_COVERAGE else []
    return any(contradicts(later, text) for text in stated if not is_question(text))


def _word_features(
    earlier: Excerpt, later: Excerpt, words: TermMatches, doc: int
) -> dict[str, float]:
    shared = {x: words.weights[x] for x in words.terms_in(doc)}
    stated = term_set(" ".join(earlier.texts(Role.PERSON)) or earlier.text)
    said = " ".join(later.texts(Role.PERSON, Role.MESSAGE))
    named = [x for term, x in shared.items() if term in stated]
    amounts = [set(re.findall(_AMOUNT, each.text)) for each in (earlier, later)]
    return {
        "shared words": math.sqrt(sum(x for t, x in shared.items() if t[0] != CONCEPT_MARK)),
        "shared concepts": math.sqrt(sum(x for t, x in shared.items() if t[0] == CONCEPT_MARK)),
        "rarest shared word": max(named, default=0.0),
        "coverage": sum(named) / (sum(words.weights.get(term, 0.0) for term in stated) or 1.0),
        "named in its prompt": math.sqrt(sum(shared.get(term, 0.0) for term in term_set(said))),
        "prompt marks a change": shows(Marker.CHANGE, said),
        "marks a change": shows(Marker.CHANGE, later.text),
        "follows up": len(later.texts(Role.PERSON)) > 1,
        "has no prompt": not said,
        "is of another kind": earlier.kind in (ExcerptKind.FIX, ExcerptKind.COMMIT),
        "asks": is_question(said),
        "other amounts": bool(amounts[0] and amounts[1] - amounts[0]),
        "is an instruction": later.kind is ExcerptKind.INSTRUCTION,
        "of an instruction": earlier.kind is ExcerptKind.INSTRUCTION,
        "prior": later.prior,
    }


def _may_change(earlier: Excerpt, later: Excerpt) -> bool:
    is_fix = [each.kind is ExcerptKind.FIX for each in (earlier, later)]
    # A discussion ends with its own last word.
    is_part = earlier.kind is ExcerptKind.DISCUSSION and earlier.session == later.session
    # A script does not overrule the person.
    may_overrule = is_fix[0] >= is_fix[1] and not later.texts(Role.SCRIPT)
    if not (later.time > earlier.time and may_overrule) or is_part:
        return False
    return not (_are_separate_rules(earlier, later) or _share_a_template(earlier, later))


def _share_a_template(earlier: Excerpt, later: Excerpt) -> bool:
    """Requests of two sessions that have a whole sentence in common are alike only in form."""
    ours, theirs = (
        {x.strip() for text in each.texts(Role.PERSON) for x in sentences(text)}
        for each in (earlier, later)
    )
    is_shared = any(len(x) >= _TEMPLATE_CHARACTERS for x in ours & theirs)
    return is_shared and earlier.session != later.session


def _are_separate_rules(earlier: Excerpt, later: Excerpt) -> bool:
    """Two rules are alike in wording and in meaning even when their subjects differ."""
    said = [" ".join(each.texts(Role.PERSON)) for each in (earlier, later)]
    if not all(shows(Marker.STANDING, each) for each in said):
        return False
    ours, theirs = (terms_of(without(Marker.STANDING, each.text)) for each in (earlier, later))
    return not (any(salience(x) > 0.5 for x in ours & theirs) or contradicts(later, said[0]))
