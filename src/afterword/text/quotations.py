"""Detects whether a text quotes any of a set of others, by shared word n-grams (shingles)."""

import re
from collections.abc import Iterator, Sequence

# Shorter runs of words recur by chance.
_SHINGLE_WORDS = 7
_MIN_WHOLE_BYTES = 12
_MAX_SHINGLES = 300_000
# Scripts without spaces count by the character.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+"
_TOKEN = r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{7,}"


class QuotationIndex:
    """An index of the shingles and key-like tokens of some texts.

    A text that is shorter than a shingle counts only if it is among `short`, and then as a whole.
    """

    def __init__(self, texts: Sequence[str], short: Sequence[str] = ()) -> None:
        # Large inputs are subsampled, so only longer quotations are found in them.
        step = 1 + sum(map(len, texts)) // (6 * _MAX_SHINGLES)
        self._shingles = {x for text in texts for x in list(_shingles(_words(text)))[::step]}
        self._tokens = {x for text in texts for x in re.findall(_TOKEN, text)}
        wholes = (_words(x) for x in short if len(x.encode()) >= _MIN_WHOLE_BYTES)
        self._short_texts = {_spaced(words) for words in wholes if 0 < len(words) < _SHINGLE_WORDS}

    def shared_shingles(self, text: str) -> set[int]:
        """Return the hash of each shingle, or short text, that `text` quotes."""
        words = _words(text)
        line = _spaced(words) if self._short_texts else ""
        return self._shingles.intersection(_shingles(words)) | {
            hash(x) for x in self._short_texts if x in line
        }

    def shared_tokens(self, text: str) -> set[str]:
        """Return the shared mixes of letters and digits, such as keys, which survive paraphrase."""
        return self._tokens.intersection(re.findall(_TOKEN, text)) if self._tokens else set()


def _words(text: str) -> list[str]:
    return re.findall(_WORD, text.lower())


def _shingles(words: list[str]) -> Iterator[int]:
    return map(hash, zip(*(words[start:] for start in range(_SHINGLE_WORDS)), strict=False))


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "
