"""Ranks history messages with a linear model over each message, its neighbours and its session."""

import heapq
import json
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from afterword.recall import scoring
from afterword.recall.postings import read_within_budget
from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord
from afterword.records import Message
from afterword.store.history import doc_id
from afterword.store.history.doc_id import POSITION_SHIFT, QUESTION_BIT, SESSION_SHIFT, USER_BIT
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.date_ranges import DateRange
from afterword.text.similarity import term_set
from afterword.text.spelling import corrections
from afterword.text.tokenize import total_salience


class MessageFeatures(NamedTuple):
    """The ranking features of one message. Keyword scores are sums of BM25 term weights."""

    own_keyword: float
    adjacent_keyword: float
    """From the message and those within two positions of it."""
    nearby_keyword: float
    session_keyword: float
    own_semantic: float
    adjacent_semantic: float
    session_semantic: float
    in_date_range: float
    near_date_range: float
    named_speaker: float
    by_person: float
    log_length: float
    """The log of the message's length, capped."""
    is_question: float
    question_keyword: float
    """The keyword score of the previous message, if that is a question."""
    opens_session: float
    by_script: float


WEIGHTS_FILE = Path(__file__).with_suffix(".json")
"""Written by benchmarks/fit_history.py."""
# Not fitted, since no data set has scripted prompts. It outweighs `by_person`.
_BY_SCRIPT_WEIGHT = -4.0
_WHY_COMPONENTS = {
    "own_keyword": "keyword",
    "own_semantic": "meaning",
    **dict.fromkeys(("in_date_range", "near_date_range"), "time"),
    **dict.fromkeys(("named_speaker", "by_person", "by_script"), "speaker"),
    **dict.fromkeys(("log_length", "is_question", "opens_session"), "form"),
}
"""The `--why` component that each feature is reported under. The default is "context"."""

_AVERAGE_LENGTH = 150
_LENGTH_FACTORS = [
    scoring.bm25_length_norm(size, _AVERAGE_LENGTH) for size in doc_id.SIZE_CLASS_TERMS
]
_LOG_LENGTHS = [math.log(min(size, 25) + 1) for size in doc_id.SIZE_CLASS_TERMS]
_NEARBY_WINDOW = 6
_MIN_POOL = 50
_MAX_TERMS = 24
_MAX_POSTINGS = 20_000
_MIN_CACHED_FREQUENCY = 1000
_VECTOR_SHORTLIST = 200
_MAX_IN_DATE_RANGE = 5000
# Margins before and after a date range. People often mention an event some days after it.
_IN_RANGE_MARGINS = timedelta(days=1), timedelta(days=3)
_NEAR_RANGE_MARGINS = timedelta(days=14), timedelta(days=14)
_SCORE_PER_LOGIT = 0.25
_SHORT_CHARACTERS = 60
_NEAR_COSINE = 0.85


class HistorySearch:
    """A search of history. The constructor runs the keyword retriever; `ranked` runs the rest."""

    def __init__(
        self,
        tables: Tables,
        view: Visibility,
        query: Query,
        *,
        within: Collection[int] | None = None,
    ) -> None:
        self._tables = tables
        self._view = view
        self._query = query
        self._within = within
        self._extent = tables.messages.extent(view)
        self._term_weights: dict[str, float] = {}
        self._frequencies: dict[str, int] = {}
        self._postings: dict[str, list[int]] = {}
        self._keyword_scores: dict[int, float] = defaultdict(float)
        if self._extent.size:
            self._match_keywords()

    @property
    def size(self) -> int:
        return self._extent.size

    def ranked(self, limit: int) -> list[ScoredRecord]:
        """Return the top `limit` messages, best first."""
        features, cosines = self.features(limit)
        scores = {doc: _logit(each) for doc, each in features.items()}
        best = heapq.nlargest(limit * 2, scores, lambda doc: (scores[doc], doc))
        records = self._tables.messages.searchable(self._view, best)
        best = [x for x in best if x in records and _is_result(records[x], features[x])][:limit]
        if not best:
            return []
        # All features order the messages among themselves. Their level relative to other sources is
        # set by keyword and semantic scores alone.
        level = max(sum(self._base_scores(doc, cosines).values()) for doc in best)
        offset = level - _SCORE_PER_LOGIT * scores[best[0]]
        return [
            ScoredRecord(records[x], _explain_score(features[x], offset), cosines.get(x))
            for x in best
        ]

    def features(self, limit: int) -> tuple[dict[int, MessageFeatures], dict[int, float]]:
        """Retrieve candidates, and return their features and known cosines, by document."""
        if not self.size:
            return {}, {}
        inside, near = (
            self._docs_in_date_ranges(*_IN_RANGE_MARGINS),
            self._docs_in_date_ranges(*_NEAR_RANGE_MARGINS),
        )
        pool = max(_MIN_POOL, limit)
        nearest = self._nearest(pool)
        seeds = {
            *self._top_by_keywords(pool * 2, inside),
            *(doc for doc, cosine in nearest.items() if cosine >= scoring.MIN_RESULT_COSINE),
            *heapq.nlargest(
                pool // 2, filter(self._is_allowed, inside), lambda doc: doc & USER_BIT
            ),
        }
        speakers = self._tables.messages.speakers_around(seeds)
        by_position = {doc >> POSITION_SHIFT: doc for doc in speakers}
        named = _speakers_in_query(speakers.values(), self._query)
        cosines = self._cosines(speakers, nearest)
        mean_cosine = sum(cosines.values()) / len(cosines) if cosines else scoring.UNRELATED_COSINE
        semantic_scores = {
            doc: scoring.semantic_score(cosines.get(doc, mean_cosine)) for doc in speakers
        }
        session_best: dict[int, float] = defaultdict(lambda: -math.inf)
        for doc, score in semantic_scores.items():
            session_best[doc >> SESSION_SHIFT] = max(session_best[doc >> SESSION_SHIFT], score)
        # A speaker's name is a feature of its own. As a keyword it would outweigh the topic.
        names = {term for speaker in named for term in term_set(speaker)}
        own, adjacent, nearby, session = self._keyword_features(speakers, names)

        features = {}
        for doc in filter(self._is_allowed, speakers):
            before, after = (
                by_position.get((doc >> POSITION_SHIFT) + step, doc) for step in (-1, 1)
            )
            features[doc] = MessageFeatures(
                own_keyword=own[doc],
                adjacent_keyword=adjacent[doc],
                nearby_keyword=nearby[doc],
                session_keyword=session[doc >> SESSION_SHIFT],
                own_semantic=semantic_scores[doc],
                adjacent_semantic=(2 * semantic_scores[before] + semantic_scores[after]) / 3,
                session_semantic=session_best[doc >> SESSION_SHIFT],
                in_date_range=doc in inside,
                near_date_range=doc in near,
                named_speaker=len(named) == 1 and speakers[doc] in named,
                by_person=doc & USER_BIT,
                log_length=_LOG_LENGTHS[doc_id.size_class(doc)],
                is_question=doc & QUESTION_BIT != 0,
                question_keyword=own[before] if before != doc and before & QUESTION_BIT else 0.0,
                opens_session=doc_id.position(doc) < 2,
                by_script=self._is_by_script(doc),
            )
        return features, cosines

    def _match_keywords(self) -> None:
        index, prefixes = self._tables.messages.index, self._extent.prefixes
        # A common term's document frequency is slow to count and hardly changes, so it is cached.
        common = self._tables.cache.get("common terms", self.size.bit_length(), dict[str, int])
        index_terms = [prefix + term for prefix in prefixes for term in self._query.terms]
        counts = index.document_frequencies(term for term in index_terms if term not in common)
        common.update(
            (term, count) for term, count in counts.items() if count >= _MIN_CACHED_FREQUENCY
        )
        counts |= {term: common[term] for term in index_terms if term in common}
        keys = {x: [y + x for y in prefixes if y + x in counts] for x in self._query.terms}
        for prefix in prefixes:
            absent = [term for term, found in keys.items() if not found]
            for term, found in corrections(absent, index.terms_starting_with, prefix).items():
                keys[term] = found
                counts |= index.document_frequencies(found)
        self._frequencies = {term: sum(map(counts.__getitem__, x)) for term, x in keys.items()}
        weights = {x: scoring.bm25_idf(x, n, self.size) for x, n in self._frequencies.items()}
        scale = scoring.query_norm(weights.values())
        self._term_weights = {term: weight / scale for term, weight in weights.items()}

        def read(term: str, budget: int) -> list[int]:
            # A long list is cut to its newest postings, unless a date range may need older ones.
            limit = budget if self._frequencies[term] > budget and self._within is None else -1
            docs = [doc for key in keys[term] for doc in index.postings(key, limit)]
            if foreign := self._extent.foreign:
                return [doc for doc in docs if doc >> SESSION_SHIFT not in foreign]
            return docs

        present = [term for term, frequency in self._frequencies.items() if frequency]
        rarest_first = sorted(present, key=weights.__getitem__, reverse=True)[:_MAX_TERMS]
        for term, docs in read_within_budget(rarest_first, read, _MAX_POSTINGS, self._frequencies):
            self._postings[term], weight = docs, self._term_weights[term]
            for doc in docs:
                self._keyword_scores[doc] += weight

    def _is_by_script(self, doc: int) -> bool:
        return bool(doc & USER_BIT) and doc >> SESSION_SHIFT in self._extent.scripted

    def _is_allowed(self, doc: int) -> bool:
        return doc not in self._extent.hidden and (self._within is None or doc in self._within)

    def _top_by_keywords(self, limit: int, boosted: Collection[int]) -> list[int]:
        scores, factors = self._keyword_scores, _LENGTH_FACTORS
        if self._extent.hidden or self._within is not None:
            scores = {doc: scores[doc] for doc in filter(self._is_allowed, scores)}
        if self._extent.scripted:
            # A scripted prompt that is sent many times would otherwise fill the pool.
            scores = {doc: x / 4 if self._is_by_script(doc) else x for doc, x in scores.items()}
        # Shortlist first: length-normalizing every match would dominate the search time.
        shortlist = scoring.top_k(scores, limit * 6)
        shortlist += scores.keys() & boosted

        def score(doc: int) -> float:
            bonus = (0.25 if doc & USER_BIT else 0.0) + (0.5 if doc in boosted else 0.0)
            return scores[doc] * (0.5 + factors[doc_id.size_class(doc)]) / 1.5 + bonus

        return scoring.top_k({doc: score(doc) for doc in shortlist}, limit)

    def _keyword_features(
        self, docs: Collection[int], ignored: Collection[str]
    ) -> tuple[dict[int, float], ...]:
        """Return keyword scores for each message, its adjacent and nearby ones, and its session."""
        own, adjacent, nearby, session = (defaultdict[int, float](float) for _ in range(4))
        for term in self._postings.keys() - ignored:
            weight = self._term_weights[term]
            postings = [0, *sorted(self._postings[term]), 1 << 62]
            for number in {doc >> SESSION_SHIFT for doc in postings}:
                session[number] += weight
            for doc in docs:
                position, index = doc >> POSITION_SHIFT, bisect_left(postings, doc)
                after, before = postings[index], postings[index - 1]
                ahead, behind = (
                    (after >> POSITION_SHIFT) - position,
                    position - (before >> POSITION_SHIFT),
                )
                distance, nearest = (ahead, after) if ahead < behind else (behind, before)
                if distance <= _NEARBY_WINDOW:
                    # A long reply matches most terms, so it is weaker evidence for its neighbours.
                    part = weight * _LENGTH_FACTORS[doc_id.size_class(nearest)]
                    nearby[doc] += part
                    if distance <= 2:
                        adjacent[doc] += part if distance <= 1 else part * 0.7
                    if distance == 0:
                        own[doc] += part
        return own, adjacent, nearby, session

    def _docs_in_date_ranges(self, before: timedelta, after: timedelta) -> set[int]:
        widened = (DateRange(x.start - before, x.end + after) for x in self._query.date_ranges)
        between = self._tables.messages.docs_between
        return {
            doc for x in widened for doc in between(self._view, x.start, x.end, _MAX_IN_DATE_RANGE)
        }

    def _base_scores(self, doc: int, cosines: Mapping[int, float]) -> dict[str, float]:
        return {
            "keyword": self._keyword_scores.get(doc, 0.0)
            * min(_LENGTH_FACTORS[doc_id.size_class(doc)], 1),
            "meaning": scoring.semantic_score(cosines.get(doc, scoring.UNRELATED_COSINE)),
        }

    def _nearest(self, limit: int) -> dict[int, float]:
        embedder = self._query.embedder
        if embedder is None or not self._query.expects_vector:
            return {}
        shortlist = partial(self._top_by_keywords, _VECTOR_SHORTLIST, ())
        with embedder.vectors(self._tables, "message", shortlist) as vectors:
            if vectors is None:
                return {}
            if self._within is not None:
                rows = vectors.rows_of([*filter(self._is_allowed, self._within)])
            else:
                rows = vectors.rows_of_groups(
                    self._tables.messages.session_numbers(self._view),
                    without=self._extent.hidden,
                )
            # Wait for the vector last, so that the work above overlaps with embedding the query.
            vector = self._query.vector
            return vectors.nearest(vector, rows, limit) if vector else {}

    def _cosines(self, docs: Collection[int], nearest: dict[int, float]) -> dict[int, float]:
        embedder, vector = self._query.embedder, self._query.vector
        if not nearest or embedder is None or vector is None:
            return {}
        with embedder.vectors(self._tables, "message") as vectors:
            return nearest | (vectors.cosines(vector, vectors.rows_of(docs)) if vectors else {})


def _is_result(message: Message, features: MessageFeatures) -> bool:
    """False for a rewound turn, and for a short message that matches only through neighbours."""
    if message.metadata and message.metadata.is_rewound:
        return False
    has_content = (
        len(message.text) > _SHORT_CHARACTERS or total_salience(term_set(message.text)) > 2
    )
    is_near = features.own_semantic >= scoring.semantic_score(_NEAR_COSINE)
    return bool(has_content or features.own_keyword or is_near or features.in_date_range)


@cache
def _weights() -> MessageFeatures:
    fitted = json.loads(WEIGHTS_FILE.read_bytes())["weights"]
    return MessageFeatures(**fitted, by_script=_BY_SCRIPT_WEIGHT)


def _logit(features: MessageFeatures) -> float:
    return sum(map(float.__mul__, _weights(), features))


def _explain_score(features: MessageFeatures, offset: float) -> dict[str, float]:
    why: dict[str, float] = defaultdict(float, source=offset)
    for name, factor, value in zip(MessageFeatures._fields, _weights(), features, strict=True):
        why[_WHY_COMPONENTS.get(name, "context")] += _SCORE_PER_LOGIT * factor * value
    return why


def _speakers_in_query(speakers: Iterable[str | None], query: Query) -> set[str]:
    names = ((speaker, term_set(speaker)) for speaker in set(speakers) if speaker)
    return {speaker for speaker, name in names if name and name <= set(query.terms)}
