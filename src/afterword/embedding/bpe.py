"""Byte-pair encoding over a sorted vocabulary file, which needs no compilation to load.

The file has a line for each token: `token id cut:rank cut:rank ...`, where merge number `rank`
joins `token[:cut]` and `token[cut:]`. Tokens contain nothing that sorts before a space.
"""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from afterword.embedding.file_reader import FileReader

_BLOCK_BYTES = 1024
_CACHED_TOKENS = 2048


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
        # Only a sparse index stays in memory.
        self._starts = [0]
        self._firsts: list[bytes] = []
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES) + file.readline():
                self._firsts.append(block[: block.find(b" ") + 1])
                self._starts.append(self._starts[-1] + len(block))
        self._file = FileReader(path)
        self._fields = lru_cache(_CACHED_TOKENS)(self._read_fields)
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

    def _read_fields(self, token: str) -> list[bytes]:
        """The rest of the token's line; empty if there is no such token."""
        key = b"%b " % token.encode()
        if not (block := bisect_right(self._firsts, key)):
            return []
        start, end = self._starts[block - 1 : block + 1]
        _, found, rest = (b"\n" + self._file.read(start, end - start)).partition(b"\n" + key)
        return rest.partition(b"\n")[0].split(b" ") if found else []
