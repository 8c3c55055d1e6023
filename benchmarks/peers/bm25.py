"""The baseline: Okapi BM25 over stemmed words and Chinese characters and pairs."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping

import Stemmer

from benchmarks.peers.stop_words import STOP_WORDS

K1, B = 1.2, 0.75

_RUNS = re.compile("([\u4e00-\u9fff]+)|([^\\W_\u4e00-\u9fff]+)")
_STEMMER = Stemmer.Stemmer("english")


def terms(text: str) -> list[str]:
    found = []
    for chinese, word in _RUNS.findall(text.lower()):
        if chinese:
            found += [*chinese, *(chinese[at : at + 2] for at in range(len(chinese) - 1))]
        elif word not in STOP_WORDS:
            found.append(_STEMMER.stemWord(word))
    return found


class Bm25:
    """An in-memory BM25 index of texts, keyed by ref."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._postings: dict[str, dict[str, int]] = defaultdict(dict)
        lengths = {}
        for ref, text in texts.items():
            counts = Counter(terms(text))
            lengths[ref] = counts.total()
            for term, count in counts.items():
                self._postings[term][ref] = count
        mean = sum(lengths.values()) / len(lengths)
        self._length_norm = {ref: K1 * (1 - B + B * size / mean) for ref, size in lengths.items()}

    def search(self, query: str, limit: int) -> list[tuple[str, float]]:
        scores: dict[str, float] = defaultdict(float)
        for term in dict.fromkeys(terms(query)):
            postings = self._postings.get(term, {})
            idf = math.log(
                1 + (len(self._length_norm) - len(postings) + 0.5) / (len(postings) + 0.5)
            )
            for ref, count in postings.items():
                scores[ref] += idf * count * (K1 + 1) / (count + self._length_norm[ref])
        return heapq.nlargest(limit, scores.items(), key=lambda each: each[1])
