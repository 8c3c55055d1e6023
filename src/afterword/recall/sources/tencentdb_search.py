"""Searches the bound sources of legacy databases, where they lie."""

import re
import struct
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import mul
from pathlib import Path
from typing import NamedTuple

import apsw

from afterword.errors import LegacyError
from afterword.recall import scoring
from afterword.recall.query import Query
from afterword.recall.rank_memories import MIN_POOL, PERIOD_SCORE
from afterword.recall.scoring import Candidate, best_first
from afterword.records import LEGACY_REF, LegacyRecord
from afterword.store.external import readonly_sqlite
from afterword.store.external.tencentdb import Row, Rows
from afterword.text.date_ranges import Period
from afterword.text.display import title_for
from afterword.text.secrets import redact
from afterword.text.tokenize import is_unspaced, salience, terms

MOST_NEEDLES = 16
_MOST_READ = 2000
_MOST_EMBEDDED = 4
_RANKED_CHARACTERS = 16_000
_EMBEDDED_CHARACTERS = 1000
_SHOW_SECONDS = 2.0

Bound = Mapping[str, Sequence[str]]
"""Session keys, by file."""


class _Score(NamedTuple):
    why: Mapping[str, float]
    shared: float
    coverage: float


def search(
    bound: Bound,
    query: Query,
    most: int,
    period: Period | None,
    deadline: float,
    *,
    automatic: bool,
) -> tuple[list[Candidate], int, list[str]]:
    """The best facts and messages, how many rows they are out of, and which files failed."""
    found: dict[str, Candidate] = {}
    size, faults = 0, []
    rank = partial(_ranked, query, most) if query.text else partial(_latest, most)

    def work(path: Path, connection: apsw.Connection) -> tuple[list[Candidate], int]:
        return rank(Rows(connection, path, bound[str(path)], period, users_only=automatic))

    for number, path in enumerate(map(Path, bound)):
        # A slow file leaves the later ones their share of the time.
        share = (deadline - time.monotonic()) / (len(bound) - number)
        try:
            best, rows = readonly_sqlite.read(path, partial(work, path), time.monotonic() + share)
        except LegacyError as error:
            faults.append(f"A legacy database was left out ({error.state}). {error}")
        else:
            found = {each.record.id: each for each in best} | found
            size += rows
    # The gate is given only those that the model has a say on.
    best = best_first(found.values())[: _MOST_EMBEDDED if automatic else None]
    return _with_meaning(best, query, deadline), size, faults


def with_id(bound: Bound, project: str | None, prefix: str) -> list[LegacyRecord]:
    """Up to two records of each file. Raises LegacyError if one that failed may have had it."""

    def work(path: Path, connection: apsw.Connection) -> list[Row]:
        rows = Rows(connection, path, bound[str(path)])
        return [rows.get(each) for each in list(islice(rows.with_id(prefix), 2))]

    found: dict[str, Row] = {}
    failure, seconds = None, _SHOW_SECONDS / len(bound)
    for path in map(Path, bound):
        try:
            rows = readonly_sqlite.read(path, partial(work, path), time.monotonic() + seconds)
            found = {row.id: row for row in rows} | found
        except LegacyError as error:
            failure = error
    if failure and not found:
        raise failure
    return [replace(_record(row), project=project) for row in found.values()]


def _latest(most: int, rows: Rows) -> tuple[list[Candidate], int]:
    """On the scale that memories and history have when only a date is asked for."""
    parts = {None: 1, "user": 2, "assistant": 4}
    found = map(rows.get, list(rows.latest(most)))
    return [Candidate(_record(x), {"time": PERIOD_SCORE / parts[x.role]}) for x in found], 0


def _ranked(query: Query, most: int, rows: Rows) -> tuple[list[Candidate], int]:
    """One scan finds the rows with the rarest words. Only those are read and cut into terms."""
    needles = _needles(query)
    groups, size = rows.holding(list(needles.values())) if needles else ({}, 0)
    frequencies = {
        term: sum(len(group) for held, group in groups.items() if held >> bit & 1)
        for bit, term in enumerate(needles)
    }
    promises = [scoring.rank_weight(term, count, size) for term, count in frequencies.items()]
    order = sorted(
        groups,
        key=lambda held: -sum(x for bit, x in enumerate(promises) if held >> bit & 1),
    )
    pool: dict[str, tuple[Row, list[str]]] = {}
    for address in islice(chain.from_iterable(map(groups.__getitem__, order)), _MOST_READ):
        row = rows.get(address)
        # Or a search for part of a secret would tell whether the row has it.
        words = terms(redact(_around(row.text, needles.values())))
        if not needles.keys().isdisjoint(words):
            pool.setdefault(row.text, (row, words))
        if len(pool) >= max(MIN_POOL, most) * 2:
            break
    if not pool:
        return [], size
    # The terms that the scan left out are taken to be as common as they are in the pool.
    seen = Counter(term for _, words in pool.values() for term in set(words))
    estimated = {term: seen[term] * size // len(pool) for term in query.terms}
    usual = sum(len(words) for _, words in pool.values()) / len(pool)
    score = _scorer(query, estimated | frequencies, size, usual)
    scored = [(row, score(row, words)) for row, words in pool.values()]
    scored.sort(key=lambda each: -sum(each[1].why.values()))
    facts = [each for each in scored if each[0].role is None]
    messages = [each for each in scored if each[0].role]
    # Only these are redacted in full, which takes a while for a long row.
    best = (*facts[:most], *messages[:most])
    return [Candidate(_record(row), x.why, None, x.shared, x.coverage) for row, x in best], size


def _scorer(
    query: Query, frequencies: Mapping[str, int], size: int, usual: float
) -> Callable[[Row, list[str]], _Score]:
    weights = {x: scoring.rank_weight(x, frequencies[x], size) for x in query.terms}
    evidence = {x: scoring.evidence_weight(x, frequencies[x], size) for x in query.terms}
    norm, most_evidence = scoring.norm(weights.values()), sum(evidence.values()) or 1.0

    def score(row: Row, words: list[str]) -> _Score:
        common = sorted(weights.keys() & words)
        keyword = sum(weights[x] for x in common) * scoring.length_factor(len(words), usual) / norm
        is_named = any(period.start <= row.time < period.end for period in query.periods)
        shared = sum(evidence[x] for x in common)
        why = {"keyword": keyword, "time": PERIOD_SCORE * is_named}
        return _Score(why, shared, shared / most_evidence)

    return score


def _needles(query: Query) -> dict[str, list[str]]:
    """The most telling terms, each with the ways in which a word that has it can begin."""
    paired = {character for x in query.terms if is_unspaced(x) and len(x) > 1 for character in x}
    telling = sorted((x for x in query.terms if x not in paired), key=salience, reverse=True)
    # The stemmer makes "retri" of "retry", and "make" of "making".
    needles = {x: [re.sub("(?<=[a-z]{3})[ie]$", "", x)] for x in telling[:MOST_NEEDLES]}
    # SQLite folds neither accents nor the case of other alphabets.
    for word in dict.fromkeys(re.findall(r"\w+", query.text)):
        if not (word.isascii() or any(map(is_unspaced, word))):
            for term in needles.keys() & terms(word):
                start = word[: len(needles[term][0])]
                needles[term] = [needles[term][0], start.lower(), start.capitalize()]
    return needles


def _around(text: str, needles: Iterable[Sequence[str]]) -> str:
    """Of a long text, the part that begins shortly before the first needle."""
    if len(text) <= _RANKED_CHARACTERS:
        return text
    first = re.search("|".join(map(re.escape, chain.from_iterable(needles))), text, re.IGNORECASE)
    start = max((first.start() if first else 0) - _RANKED_CHARACTERS // 4, 0)
    return text[start : start + _RANKED_CHARACTERS]


def _with_meaning(found: list[Candidate], query: Query, deadline: float) -> list[Candidate]:
    """Embed the best few, which puts them on the other lanes' scale. No vector is kept."""
    if not found or query.meaning is None or (wanted := query.vector) is None:
        return found
    cosines: dict[str, float] = {}
    for each in found[:_MOST_EMBEDDED]:
        text = each.record.text[:_EMBEDDED_CHARACTERS]
        if time.monotonic() > deadline or (vector := query.meaning.embed(text)) is None:
            break
        cosines[each.record.id] = sum(map(mul, _floats(wanted), _floats(vector)))
    if not cosines:
        return found
    # The rest matched fewer words, so they are taken to be no nearer than the furthest of these.
    least = min(cosines.values())
    return best_first(
        replace(
            x,
            why={**x.why, "meaning": scoring.meaning_score(cosines.get(x.record.id, least))},
            cosine=cosines.get(x.record.id),
        )
        for x in found
    )


def _floats(vector: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(vector) // 4}f", vector)


def _record(row: Row) -> LegacyRecord:
    text = redact(row.text)
    ref = LEGACY_REF + row.id[:16]
    return LegacyRecord(row.id, None, title_for(text), text, row.time, ref, role=row.role)
