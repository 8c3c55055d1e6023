"""Redacts the words of a `<private>` span from other texts, knowing only their hashes."""

import hashlib
import re
from collections.abc import Iterator, Sequence, Set

from afterword.text.prompt_directives import private_parts, without_private_parts
from afterword.text.secrets import REDACTED
from afterword.text.stopwords import COMMON_WORDS, STOP_WORDS
from afterword.text.tokenize import is_unspaced, salience

# Small units, so that `ada_quist`, `AdaQuist` and `Ada%20Quist` have the same words.
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W\d_{_CJK}]"
_CAMEL_BOUNDARY = r"(?<=[a-z])[A-Z]"
_WORD = rf"[{_CJK}]|\d+|(?:{_LETTER}(?!{_CAMEL_BOUNDARY}))*{_LETTER}"
_MAX_PHRASE_WORDS = 3
_MIN_WORD_CHARACTERS = 3
# In a longer span, such as a pasted document, ordinary words count only as phrases.
_SHORT_SPAN_WORDS = 30


def private_word_hashes(message: str) -> frozenset[str]:
    """Return hashes of the distinctive words and phrases in the message's `<private>` spans.

    Those that also occur outside the tags are left out.
    """
    if not (spans := private_parts(message)):
        return frozenset()
    public = _words(f"{without_private_parts(message)} {REDACTED}")
    public_phrases = {phrase for _, _, phrase in _phrases(public)}
    found = {
        x for span in spans for x in _distinctive_phrases(_words(span)) if x not in public_phrases
    }
    return frozenset(map(_hash, found))


def without_private_words(text: str, hashes: Set[str]) -> str:
    """Redact each word or phrase whose hash is in `hashes`."""
    if not hashes:
        return text
    words = list(re.finditer(_WORD, text))
    hidden: set[int] = set()
    for start, end, phrase in _phrases([each[0] for each in words]):
        if _hash(phrase) in hashes:
            hidden.update(range(start, end))
    kept, position = [], 0
    for index in sorted(hidden):
        between = text[position : words[index].start()]
        if index - 1 not in hidden or len(between) > 1 or between == "\n":
            kept += [between, REDACTED]
        position = words[index].end()
    return "".join([*kept, text[position:]])


def _words(text: str) -> list[str]:
    return re.findall(_WORD, text)


def _phrases(words: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yield each word n-gram as its start, its end and its case-folded words, joined."""
    folded = [word.casefold() for word in words]
    for start in range(len(words)):
        for end in range(start + 1, min(start + _MAX_PHRASE_WORDS, len(words)) + 1):
            yield start, end, "".join(folded[start:end])


def _distinctive_phrases(words: Sequence[str]) -> Iterator[str]:
    is_short = len(words) <= _SHORT_SPAN_WORDS
    for start, end, phrase in _phrases(words):
        part = words[start:end]
        if len(part) == len(words):
            is_distinctive = True
        elif len(part) == _MAX_PHRASE_WORDS:
            is_distinctive = not all(map(_is_common, part))
        elif len(part) == 2:
            # Most words of Chinese have two characters, and a number can have a separator.
            is_word = is_short and all(map(is_unspaced, part)) and salience(phrase) > 0.5
            is_distinctive = is_word or (phrase.isdigit() and len(phrase) > _MIN_WORD_CHARACTERS)
        else:
            is_name = part[0][0].isupper() and len(phrase) > 1
            is_long = len(phrase) >= _MIN_WORD_CHARACTERS and (is_short or phrase.isdigit())
            is_distinctive = (is_name or is_long) and not _is_common(phrase)
        if is_distinctive:
            yield phrase


def _is_common(word: str) -> bool:
    return word.casefold() in STOP_WORDS or word.casefold() in COMMON_WORDS


def _hash(phrase: str) -> str:
    return hashlib.blake2s(phrase.encode(errors="replace"), digest_size=5).hexdigest()
