"""Tells whether a text quotes any of some others, by the runs of words that they share."""

import re
from collections.abc import Iterator, Sequence

# Shorter runs of words recur by chance.
_RUN_WORDS = 7
_SHORTEST_WHOLE_BYTES = 12
_MOST_RUNS = 300_000
# Scripts without spaces count by the character.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+"
_TOKEN = r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{7,}"


class Quotations:
    """A text that is shorter than a run counts only if it is among `short`, and then as a whole."""

    def __init__(self, texts: Sequence[str], short: Sequence[str] = ()) -> None:
        # Of much text only every few runs are kept, so that only longer quotations are found.
        step = 1 + sum(map(len, texts)) // (6 * _MOST_RUNS)
        self._runs = {x for text in texts for x in list(_runs(_words(text)))[::step]}
        self._tokens = {x for text in texts for x in re.findall(_TOKEN, text)}
        wholes = (_words(x) for x in short if len(x.encode()) >= _SHORTEST_WHOLE_BYTES)
        self._wholes = {_spaced(words) for words in wholes if 0 < len(words) < _RUN_WORDS}

    def shared_runs(self, text: str) -> set[int]:
        """A hash of each run of words that `text` quotes."""
        words = _words(text)
        line = _spaced(words) if self._wholes else ""
        return self._runs.intersection(_runs(words)) | {hash(x) for x in self._wholes if x in line}

    def shared_tokens(self, text: str) -> set[str]:
        """Mixes of letters and digits, such as a key: a reply repeats those in words of its own."""
        return self._tokens.intersection(re.findall(_TOKEN, text)) if self._tokens else set()


def _words(text: str) -> list[str]:
    return re.findall(_WORD, text.lower())


def _runs(words: list[str]) -> Iterator[int]:
    return map(hash, zip(*(words[start:] for start in range(_RUN_WORDS)), strict=False))


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "
