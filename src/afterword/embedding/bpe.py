"""Byte-pair encoding over a sorted vocabulary file, which needs no compilation to load.

The file has a line for each token: `token id cut:rank cut:rank ...`, where merge number `rank`
joins `token[:cut]` and `token[cut:]`. Tokens contain nothing that sorts before a space.
"""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from pathlib import Path

_BLOCK_BYTES = 1024


def write_vocabulary(path: Path, ids: Mapping[str, int], merges: Iterable[list[str]]) -> None:
    lines = {token: f"{token} {number}" for token, number in ids.items()}
    for rank, (left, right) in enumerate(merges):
        lines[left + right] += f" {len(left)}:{rank}"
    path.write_bytes("\n".join(sorted(lines.values())).encode())


class Vocabulary:
    """A BPE vocabulary, looked up by binary search over the first tokens of its blocks.

    With `whole_words`, a word that is itself a token skips the merges.
    """

    def __init__(self, path: Path, *, whole_words: bool) -> None:
        # One string and a sparse index: a string for each line takes three times the memory.
        self._lines = b"\n%b\n" % path.read_bytes()
        self._starts: list[int] = []
        start, last = 0, len(self._lines) - 1
        while 0 <= start < last:
            self._starts.append(start)
            start = self._lines.find(b"\n", start + _BLOCK_BYTES)
        self._firsts = [self._lines[x : self._lines.find(b" ", x) + 1] for x in self._starts]
        self._starts.append(last)
        self._whole_words = whole_words

    def ids(self, word: str) -> list[int]:
        """Return the word's token ids. A character that is not in the vocabulary is dropped."""
        if self._whole_words and (fields := self._fields(word)):
            return [int(fields[0])]
        known = "".join(character for character in word if self._fields(character))
        return [int(self._fields(token)[0]) for token in self._merge(known)]

    def _merge(self, word: str) -> list[str]:
        """Join neighbours until none can be joined: lowest rank first, then leftmost."""
        # The current tokens, as spans of `word` that can be looked up from either end.
        end_of = {index: index + 1 for index in range(len(word))}
        start_of = {index + 1: index for index in range(len(word))}
        candidates: list[tuple[int, int, int, int]] = []

        def consider(cut: int) -> None:
            if 0 < cut < len(word):
                start, end = start_of[cut], end_of[cut]
                for origin in self._fields(word[start:end])[1:]:
                    length, rank = origin.split(b":")
                    if int(length) == cut - start:
                        heapq.heappush(candidates, (int(rank), start, cut, end))

        for cut in range(len(word)):
            consider(cut)
        while candidates:
            _, start, cut, end = heapq.heappop(candidates)
            if end_of.get(start) == cut and end_of.get(cut) == end:  # Else one side has grown.
                del end_of[cut], start_of[cut]
                end_of[start], start_of[end] = end, start
                consider(start)
                consider(end)
        return [word[start:end] for start, end in end_of.items()]

    def _fields(self, token: str) -> list[bytes]:
        """The rest of the token's line; empty if there is no such token."""
        key = b"\n%b " % token.encode()
        block = bisect_right(self._firsts, key)
        found = self._lines.find(key, self._starts[block - 1], self._starts[block]) if block else -1
        if found < 0:
            return []
        rest = found + len(key)
        return self._lines[rest : self._lines.find(b"\n", rest)].split(b" ")
