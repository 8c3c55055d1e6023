"""Searches the bound sources of TencentDB databases in place."""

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
from afterword.recall.rank_memories import DATE_BOOST, MIN_POOL
from afterword.recall.scoring import ScoredRecord, best_first
from afterword.records import TENCENTDB_REF, TencentDBRecord
from afterword.store.external import readonly_sqlite
from afterword.store.external.tencentdb import TencentDBReader, TencentDBRow
from afterword.text.date_ranges import DateRange
from afterword.text.secrets import redact
from afterword.text.titles import title_for
from afterword.text.tokenize import is_unspaced, salience, terms

MAX_NEEDLES = 16
_MAX_ROWS_READ = 2000
_MAX_EMBEDDED = 4
_RANKED_CHARACTERS = 16_000
_EMBEDDED_CHARACTERS = 1000
_SHOW_SECONDS = 2.0

BoundSessions = Mapping[str, Sequence[str]]
"""Session keys, by file."""


class _Score(NamedTuple):
    why: Mapping[str, float]
    matched_idf: float
    coverage: float


def search(
    bound: BoundSessions,
    query: Query,
    limit: int,
    date_range: DateRange | None,
    deadline: float,
    *,
    automatic: bool,
) -> tuple[list[ScoredRecord], int, list[str]]:
    """Return the top facts and messages, the number of rows searched, and error messages."""
    found: dict[str, ScoredRecord] = {}
    size, errors = 0, []
    rank = partial(_rank_rows, query, limit) if query.text else partial(_latest, limit)

    def work(path: Path, connection: apsw.Connection) -> tuple[list[ScoredRecord], int]:
        return rank(
            TencentDBReader(connection, path, bound[str(path)], date_range, users_only=automatic)
        )

    for number, path in enumerate(map(Path, bound)):
        # Split the remaining time evenly, so that a slow file cannot starve later ones.
        share = (deadline - time.monotonic()) / (len(bound) - number)
        try:
            best, rows = readonly_sqlite.read(path, partial(work, path), time.monotonic() + share)
        except LegacyError as error:
            errors.append(f"A legacy database was left out ({error.state}). {error}")
        else:
            found = {each.record.id: each for each in best} | found
            size += rows
    # The gate gets only the candidates that will be embedded.
    best = best_first(found.values())[: _MAX_EMBEDDED if automatic else None]
    return _rerank_by_embedding(best, query, deadline), size, errors


def find_by_id_prefix(
    bound: BoundSessions, project: str | None, prefix: str
) -> list[TencentDBRecord]:
    """Look up records by id prefix, at most two for each file.

    Raises LegacyError if none was found and a file could not be read.
    """

    def work(path: Path, connection: apsw.Connection) -> list[TencentDBRow]:
        rows = TencentDBReader(connection, path, bound[str(path)])
        return [rows.get(each) for each in list(islice(rows.with_id(prefix), 2))]

    found: dict[str, TencentDBRow] = {}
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


def _latest(limit: int, rows: TencentDBReader) -> tuple[list[ScoredRecord], int]:
    """Return the latest rows, scored like memories and history in a date-only search."""
    divisors = {None: 1, "user": 2, "assistant": 4}
    found = map(rows.get, list(rows.latest(limit)))
    return [ScoredRecord(_record(x), {"time": DATE_BOOST / divisors[x.role]}) for x in found], 0


def _rank_rows(query: Query, limit: int, rows: TencentDBReader) -> tuple[list[ScoredRecord], int]:
    """Rank rows by BM25. One scan finds those with the rarest terms; only they are tokenized."""
    needles = _needles(query)
    groups, size = rows.match_prefixes(list(needles.values())) if needles else ({}, 0)
    frequencies = {
        term: sum(len(group) for mask, group in groups.items() if mask >> bit & 1)
        for bit, term in enumerate(needles)
    }
    idfs = [scoring.bm25_idf(term, count, size) for term, count in frequencies.items()]
    order = sorted(
        groups,
        key=lambda mask: -sum(x for bit, x in enumerate(idfs) if mask >> bit & 1),
    )
    pool: dict[str, tuple[TencentDBRow, list[str]]] = {}
    for address in islice(chain.from_iterable(map(groups.__getitem__, order)), _MAX_ROWS_READ):
        row = rows.get(address)
        # Redact first, or a search for part of a secret would reveal that the row has it.
        row_terms = terms(redact(_match_window(row.text, needles.values())))
        if not needles.keys().isdisjoint(row_terms):
            pool.setdefault(row.text, (row, row_terms))
        if len(pool) >= max(MIN_POOL, limit) * 2:
            break
    if not pool:
        return [], size
    # Estimate the document frequency of the terms that were not scanned for from the pool.
    seen = Counter(term for _, row_terms in pool.values() for term in set(row_terms))
    estimated = {term: seen[term] * size // len(pool) for term in query.terms}
    average_length = sum(len(row_terms) for _, row_terms in pool.values()) / len(pool)
    score = _scorer(query, estimated | frequencies, size, average_length)
    scored = [(row, score(row, row_terms)) for row, row_terms in pool.values()]
    scored.sort(key=lambda each: -sum(each[1].why.values()))
    facts = [each for each in scored if each[0].role is None]
    messages = [each for each in scored if each[0].role]
    # Only these are redacted in full, which takes a while for a long row.
    best = (*facts[:limit], *messages[:limit])
    return [
        ScoredRecord(_record(row), x.why, None, x.matched_idf, x.coverage) for row, x in best
    ], size


def _scorer(
    query: Query, frequencies: Mapping[str, int], size: int, average_length: float
) -> Callable[[TencentDBRow, list[str]], _Score]:
    weights = {x: scoring.bm25_idf(x, frequencies[x], size) for x in query.terms}
    idfs = {x: scoring.normalized_idf(x, frequencies[x], size) for x in query.terms}
    norm, query_idf = scoring.query_norm(weights.values()), sum(idfs.values()) or 1.0

    def score(row: TencentDBRow, row_terms: list[str]) -> _Score:
        common = sorted(weights.keys() & row_terms)
        keyword = (
            sum(weights[x] for x in common)
            * scoring.bm25_length_norm(len(row_terms), average_length)
            / norm
        )
        is_in_date_range = any(
            date_range.start <= row.time < date_range.end for date_range in query.date_ranges
        )
        matched_idf = sum(idfs[x] for x in common)
        why = {"keyword": keyword, "time": DATE_BOOST if is_in_date_range else 0.0}
        return _Score(why, matched_idf, matched_idf / query_idf)

    return score


def _needles(query: Query) -> dict[str, list[str]]:
    """Map the most salient query terms to the word prefixes to scan for."""
    paired = {character for x in query.terms if is_unspaced(x) and len(x) > 1 for character in x}
    salient = sorted((x for x in query.terms if x not in paired), key=salience, reverse=True)
    # The stemmer makes "retri" of "retry", and "make" of "making".
    needles = {x: [re.sub("(?<=[a-z]{3})[ie]$", "", x)] for x in salient[:MAX_NEEDLES]}
    # SQLite folds neither accents nor the case of other alphabets.
    for word in dict.fromkeys(re.findall(r"\w+", query.text)):
        if not (word.isascii() or any(map(is_unspaced, word))):
            for term in needles.keys() & terms(word):
                start = word[: len(needles[term][0])]
                needles[term] = [needles[term][0], start.lower(), start.capitalize()]
    return needles


def _match_window(text: str, needles: Iterable[Sequence[str]]) -> str:
    """Cut a long text to a window that begins shortly before the first needle."""
    if len(text) <= _RANKED_CHARACTERS:
        return text
    first = re.search("|".join(map(re.escape, chain.from_iterable(needles))), text, re.IGNORECASE)
    start = max((first.start() if first else 0) - _RANKED_CHARACTERS // 4, 0)
    return text[start : start + _RANKED_CHARACTERS]


def _rerank_by_embedding(
    candidates: list[ScoredRecord], query: Query, deadline: float
) -> list[ScoredRecord]:
    """Embed the top few and add semantic scores, as other sources have. No vector is stored."""
    if not candidates or query.embedder is None or (query_vector := query.vector) is None:
        return candidates
    cosines: dict[str, float] = {}
    for each in candidates[:_MAX_EMBEDDED]:
        text = each.record.text[:_EMBEDDED_CHARACTERS]
        if time.monotonic() > deadline or (vector := query.embedder.embed(text)) is None:
            break
        cosines[each.record.id] = sum(map(mul, _floats(query_vector), _floats(vector)))
    if not cosines:
        return candidates
    # The rest matched fewer terms, so they are given the lowest of these cosines.
    min_cosine = min(cosines.values())
    return best_first(
        replace(
            x,
            why={**x.why, "meaning": scoring.semantic_score(cosines.get(x.record.id, min_cosine))},
            cosine=cosines.get(x.record.id),
        )
        for x in candidates
    )


def _floats(vector: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(vector) // 4}f", vector)


def _record(row: TencentDBRow) -> TencentDBRecord:
    text = redact(row.text)
    ref = TENCENTDB_REF + row.id[:16]
    return TencentDBRecord(row.id, None, title_for(text), text, row.time, ref, role=row.role)
