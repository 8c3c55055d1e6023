"""Ranks history. A message is also judged by its neighbours and its session."""

import heapq
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from afterword.recall import scoring
from afterword.recall.query import Query
from afterword.recall.scoring import Candidate
from afterword.records import Message
from afterword.store.history import doc_id
from afterword.store.history.doc_id import ASKS_BIT, PLACE_SHIFT, SESSION_SHIFT, USER_BIT
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.date_ranges import Period
from afterword.text.similarity import term_set
from afterword.text.tokenize import weight


class Features(NamedTuple):
    own_words: float
    next_door_words: float
    nearby_words: float
    session_words: float
    own_meaning: float
    next_door_meaning: float
    session_meaning: float
    in_period: float
    near_period: float
    named_speaker: float
    by_person: float
    substance: float
    asks: float
    answers: float
    opens_session: float
    by_script: float


# Fitted on all conversation sets at once by benchmarks/fit_history.py.
WEIGHTS = Features(
    own_words=0.9,
    next_door_words=1.25,
    nearby_words=0.3,
    session_words=1.0,
    own_meaning=1.15,
    next_door_meaning=0.5,
    session_meaning=1.45,
    in_period=2.3,
    near_period=2.15,
    named_speaker=2.8,
    by_person=1.85,
    substance=0.3,
    asks=-0.9,
    answers=0.85,
    opens_session=0.45,
    # Not fitted, since no set has any. It outweighs being the person's.
    by_script=-4.0,
)
_LANES = {
    "own_words": "keyword",
    "own_meaning": "meaning",
    **dict.fromkeys(("in_period", "near_period"), "time"),
    **dict.fromkeys(("named_speaker", "by_person", "by_script"), "speaker"),
    **dict.fromkeys(("substance", "asks", "opens_session"), "form"),
}
"""The lane that `--why` counts a feature under. The others are context."""

_USUAL_SIZE = 150
_LENGTH_FACTORS = [scoring.length_factor(size, _USUAL_SIZE) for size in doc_id.SIZES]
_SUBSTANCE = [math.log(min(size, 25) + 1) for size in doc_id.SIZES]
_NEARBY = 6
_POOL = 50
_MOST_TERMS = 24
_SEARCH_POSTINGS = 20_000
_COMMON = 1000
_RESCORED = 200
_MOST_IN_PERIOD = 5000
# People often tell of a thing some days after it happened.
_IN_PERIOD = timedelta(days=1), timedelta(days=3)
_NEAR_PERIOD = timedelta(days=14), timedelta(days=14)
_SCORE_PER_LOGIT = 0.25
_SHORT_CHARACTERS = 60
_NEAR_COSINE = 0.85


class HistorySearch:
    """Making one runs the keyword lane. `ranked` then adds the others."""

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
        self._weights: dict[str, float] = {}
        self._frequencies: dict[str, int] = {}
        self._holders: dict[str, list[int]] = {}
        self._words: dict[int, float] = defaultdict(float)
        if self._extent.size:
            self._match()

    @property
    def size(self) -> int:
        return self._extent.size

    def ranked(self, most: int) -> list[Candidate]:
        features, cosines = self.features(most)
        scores = {doc: _weighted(each) for doc, each in features.items()}
        best = heapq.nlargest(most * 2, scores, lambda doc: (scores[doc], doc))
        records = self._tables.messages.searchable(self._view, best)
        best = [x for x in best if x in records and _is_result(records[x], features[x])][:most]
        if not best:
            return []
        # Context orders history. Its place among other records is set by words and meaning alone.
        level = max(sum(self._own_parts(doc, cosines).values()) for doc in best)
        offset = level - _SCORE_PER_LOGIT * scores[best[0]]
        return [Candidate(records[x], _why(features[x], offset), cosines.get(x)) for x in best]

    def features(self, most: int) -> tuple[dict[int, Features], dict[int, float]]:
        """What speaks for each candidate, and the cosines that are known."""
        if not self.size:
            return {}, {}
        inside, near = self._in_periods(*_IN_PERIOD), self._in_periods(*_NEAR_PERIOD)
        pool = max(_POOL, most)
        nearest = self._nearest(pool)
        seeds = {
            *self._best_by_words(pool * 2, inside),
            *(doc for doc, cosine in nearest.items() if cosine >= scoring.FOUND_COSINE),
            *heapq.nlargest(
                pool // 2, filter(self._is_allowed, inside), lambda doc: doc & USER_BIT
            ),
        }
        speakers = self._tables.messages.speakers_around(seeds)
        by_place = {doc >> PLACE_SHIFT: doc for doc in speakers}
        named = _named(speakers.values(), self._query)
        cosines = self._cosines(speakers, nearest)
        typical = sum(cosines.values()) / len(cosines) if cosines else scoring.UNRELATED_COSINE
        meanings = {doc: scoring.meaning_score(cosines.get(doc, typical)) for doc in speakers}
        session_best: dict[int, float] = defaultdict(lambda: -math.inf)
        for doc, score in meanings.items():
            session_best[doc >> SESSION_SHIFT] = max(session_best[doc >> SESSION_SHIFT], score)
        # A speaker's name says who, not what: among the words it would drown the subject.
        names = {term for speaker in named for term in term_set(speaker)}
        own, next_door, nearby, session = self._words_around(speakers, names)

        found = {}
        for doc in filter(self._is_allowed, speakers):
            before, after = (by_place.get((doc >> PLACE_SHIFT) + step, doc) for step in (-1, 1))
            found[doc] = Features(
                own_words=own[doc],
                next_door_words=next_door[doc],
                nearby_words=nearby[doc],
                session_words=session[doc >> SESSION_SHIFT],
                own_meaning=meanings[doc],
                next_door_meaning=(2 * meanings[before] + meanings[after]) / 3,
                session_meaning=session_best[doc >> SESSION_SHIFT],
                in_period=doc in inside,
                near_period=doc in near,
                named_speaker=len(named) == 1 and speakers[doc] in named,
                by_person=doc & USER_BIT,
                substance=_SUBSTANCE[doc_id.size_class(doc)],
                asks=doc & ASKS_BIT != 0,
                answers=own[before] if before != doc and before & ASKS_BIT else 0.0,
                opens_session=doc_id.position(doc) < 2,
                by_script=self._is_by_script(doc),
            )
        return found, cosines

    def _match(self) -> None:
        index, prefixes = self._tables.messages.index, self._extent.prefixes
        # Counting a common term takes long, and its count hardly changes.
        common = self._tables.memo.get("common terms", self.size.bit_length(), dict[str, int])
        wanted = [prefix + term for prefix in prefixes for term in self._query.terms]
        counts = index.frequencies(term for term in wanted if term not in common)
        common.update((term, count) for term, count in counts.items() if count >= _COMMON)
        counts |= {term: common[term] for term in wanted if term in common}
        for term in self._query.terms:
            self._frequencies[term] = sum(counts.get(prefix + term, 0) for prefix in prefixes)
        weights = {x: scoring.rank_weight(x, n, self.size) for x, n in self._frequencies.items()}
        scale = scoring.norm(weights.values())
        self._weights = {term: weight / scale for term, weight in weights.items()}
        budget = _SEARCH_POSTINGS
        # The commonest terms cost the most and say the least, so they are the ones left out.
        present = [term for term, frequency in self._frequencies.items() if frequency]
        for term in sorted(present, key=weights.__getitem__, reverse=True)[:_MOST_TERMS]:
            if self._frequencies[term] > budget and self._holders:
                continue
            most = budget if self._frequencies[term] > budget and self._within is None else -1
            docs = [
                x for p in prefixes if p + term in counts for x in index.holders(p + term, most)
            ]
            if foreign := self._extent.foreign:
                docs = [doc for doc in docs if doc >> SESSION_SHIFT not in foreign]
            self._holders[term], weight = docs, self._weights[term]
            budget -= len(docs)
            for doc in docs:
                self._words[doc] += weight

    def _is_by_script(self, doc: int) -> bool:
        return bool(doc & USER_BIT) and doc >> SESSION_SHIFT in self._extent.scripted

    def _is_allowed(self, doc: int) -> bool:
        return doc not in self._extent.hidden and (self._within is None or doc in self._within)

    def _best_by_words(self, most: int, favoured: Collection[int]) -> list[int]:
        words, factors = self._words, _LENGTH_FACTORS
        if self._extent.hidden or self._within is not None:
            words = {doc: words[doc] for doc in filter(self._is_allowed, words)}
        if self._extent.scripted:
            # One template, sent many times, would fill the pool.
            words = {doc: x / 4 if self._is_by_script(doc) else x for doc, x in words.items()}
        # Weighing every match by its length would take longer than all the rest.
        rough = scoring.top(words, most * 6)
        rough += words.keys() & favoured

        def score(doc: int) -> float:
            bonus = 0.25 * (doc & USER_BIT) + 0.5 * (doc in favoured)
            return words[doc] * (0.5 + factors[doc_id.size_class(doc)]) / 1.5 + bonus

        return scoring.top({doc: score(doc) for doc in rough}, most)

    def _words_around(
        self, docs: Collection[int], ignored: Collection[str]
    ) -> tuple[dict[int, float], ...]:
        """The weight of the terms in each message, next to it, near it, and in each session."""
        own, next_door, nearby, session = (defaultdict[int, float](float) for _ in range(4))
        for term in self._holders.keys() - ignored:
            weight = self._weights[term]
            holders = [0, *sorted(self._holders[term]), 1 << 62]
            for number in {doc >> SESSION_SHIFT for doc in holders}:
                session[number] += weight
            for doc in docs:
                place, index = doc >> PLACE_SHIFT, bisect_left(holders, doc)
                after, before = holders[index], holders[index - 1]
                ahead, behind = (after >> PLACE_SHIFT) - place, place - (before >> PLACE_SHIFT)
                distance, nearest = (ahead, after) if ahead < behind else (behind, before)
                if distance <= _NEARBY:
                    # A long reply holds most words, so it says less about what is near it.
                    part = weight * _LENGTH_FACTORS[doc_id.size_class(nearest)]
                    nearby[doc] += part
                    next_door[doc] += part * (1.0 if distance <= 1 else 0.7 * (distance == 2))
                    own[doc] += part * (distance == 0)
        return own, next_door, nearby, session

    def _in_periods(self, before: timedelta, after: timedelta) -> set[int]:
        widened = (Period(x.start - before, x.end + after) for x in self._query.periods)
        between = self._tables.messages.said_between
        return {
            doc for x in widened for doc in between(self._view, x.start, x.end, _MOST_IN_PERIOD)
        }

    def _own_parts(self, doc: int, cosines: Mapping[int, float]) -> dict[str, float]:
        return {
            "keyword": self._words.get(doc, 0.0) * min(_LENGTH_FACTORS[doc_id.size_class(doc)], 1),
            "meaning": scoring.meaning_score(cosines.get(doc, scoring.UNRELATED_COSINE)),
        }

    def _nearest(self, most: int) -> dict[int, float]:
        meaning = self._query.meaning
        if meaning is None or not self._query.expects_vector:
            return {}
        likely = partial(self._best_by_words, _RESCORED, ())
        with meaning.vectors(self._tables, "message", likely) as vectors:
            if vectors is None:
                return {}
            if self._within is not None:
                rows = vectors.rows_of([*filter(self._is_allowed, self._within)])
            else:
                rows = vectors.rows_of_groups(
                    self._tables.messages.session_numbers(self._view),
                    without=self._extent.hidden,
                )
            # Only now, so that the work above went on beside the model's.
            vector = self._query.vector
            return vectors.nearest(vector, rows, most) if vector else {}

    def _cosines(self, docs: Collection[int], nearest: dict[int, float]) -> dict[int, float]:
        meaning, vector = self._query.meaning, self._query.vector
        if not nearest or meaning is None or vector is None:
            return {}
        with meaning.vectors(self._tables, "message") as vectors:
            return nearest | (vectors.cosines(vector, vectors.rows_of(docs)) if vectors else {})


def _is_result(message: Message, features: Features) -> bool:
    """False for a rewound turn, and for a few words that only their neighbours speak for."""
    if message.metadata and message.metadata.is_rewound:
        return False
    has_content = len(message.text) > _SHORT_CHARACTERS or weight(term_set(message.text)) > 2
    is_near = features.own_meaning >= scoring.meaning_score(_NEAR_COSINE)
    return bool(has_content or features.own_words or is_near or features.in_period)


def _weighted(features: Features) -> float:
    return sum(map(float.__mul__, WEIGHTS, features))


def _why(features: Features, offset: float) -> dict[str, float]:
    why: dict[str, float] = defaultdict(float, source=offset)
    for name, factor, value in zip(Features._fields, WEIGHTS, features, strict=True):
        why[_LANES.get(name, "context")] += _SCORE_PER_LOGIT * factor * value
    return why


def _named(speakers: Iterable[str | None], query: Query) -> set[str]:
    names = ((speaker, term_set(speaker)) for speaker in set(speakers) if speaker)
    return {speaker for speaker, name in names if name and name <= set(query.terms)}
