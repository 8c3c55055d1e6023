"""How well the peers and plain BM25 do on the labelled sets."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from afterword.api.evaluation import LabelledQuery, QueryResult
from afterword.settings import Settings
from benchmarks.corpora import LIMIT, Corpus, Sets, plain_text
from benchmarks.peers.bm25 import Bm25
from benchmarks.peers.running import PEERS, Ranking
from benchmarks.quality import summary
from benchmarks.sandbox import Record

BASELINE = "BM25"
SILENT_PERCENT = 90

Ranker = Callable[[Mapping[str, str], Sequence[str], int], list[Ranking]]


def measure_baseline(sets: Sets) -> Record:
    return {BASELINE: {name: _figures(corpora, _bm25) for name, corpora in sets.items()}}


def measure(sets: Sets, *, fresh: bool) -> Record:
    figures = {}
    for peer in PEERS:
        peer.install()
        rank = partial(peer.rankings, fresh=fresh)
        figures[str(peer)] = {name: _figures(corpora, rank) for name, corpora in sets.items()}
    return figures


def best_threshold(empty_scores: Sequence[float]) -> float:
    """The lowest score that enough of the empty prompts do not exceed."""
    silent = math.ceil(len(empty_scores) * SILENT_PERCENT / 100)
    return sorted(empty_scores)[silent - 1] if silent else -math.inf


def _figures(corpora: list[Corpus], rank: Ranker) -> Record:
    """Score a ranker. It has no gate, so it gets the best threshold for these very prompts."""
    results = {}
    for corpus in corpora:
        texts = {record["ref"]: plain_text(record) for record in corpus.records}
        rankings = rank(texts, [case.query for case in corpus.cases], LIMIT)
        results[corpus.name] = list(zip(corpus.cases, rankings, strict=True))
    threshold = best_threshold(
        [_top(ranking) for each in results.values() for case, ranking in each if not case.relevant]
    )

    def answer(case: LabelledQuery, ranking: Ranking) -> QueryResult:
        refs = [ref for ref, _ in ranking]
        injected = refs[: Settings().recall_limit] if _top(ranking) > threshold else []
        return QueryResult(case, refs, injected)

    return summary([(name, [answer(*pair) for pair in each]) for name, each in results.items()])


def _top(ranking: Ranking) -> float:
    return max((score for _, score in ranking), default=-math.inf)


def _bm25(texts: Mapping[str, str], queries: Sequence[str], limit: int) -> list[Ranking]:
    index = Bm25(texts)
    return [index.search(query, limit) for query in queries]
