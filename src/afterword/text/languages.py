"""Stems the languages that share the Latin script with English.

A single word does not tell its language, so the tokenizer stems all such words as English. A text
whose stop words show another language is indexed under that language's stems as well.
"""

import re
from functools import cache

from afterword.text.stopwords import AMBIGUOUS_STOP_WORDS, LATIN_STOP_WORDS, STOP_WORDS
from afterword.text.tokenize import stemmer_for, terms, without_accents

_WORD = r"[^\W\d_]+"
# Its other short stop words, such as "a" and "in", are those of these languages too.
_SHORT_ENGLISH = frozenset({"at", "be", "by", "if", "is", "it", "my", "of", "to", "we"})
_MIN_LETTERS = 4
_MIN_STOP_WORD_SHARE = 0.1
_MAX_WORDS_WITHOUT_SIGN = 6
_MAX_QUERY_WORDS = 60


def stem_keys(text: str) -> list[str]:
    """Return a key for each word's stem in the text's language. There is none for English."""
    lower = text.casefold()
    if _languages_by_word().keys().isdisjoint(lower.split()):
        return []
    words = re.findall(_WORD, lower)
    return [_key(x, word) for x in _languages(words) for word in words if _is_stemmed(word)]


def query_stem_keys(text: str) -> dict[str, list[str]]:
    """Return the keys for each term. A few words without a stop word may be in any language."""
    words = re.findall(_WORD, text.casefold())[:_MAX_QUERY_WORDS]
    is_short = len(words) <= _MAX_WORDS_WITHOUT_SIGN
    languages = _languages(words) or ([*LATIN_STOP_WORDS] if is_short else [])
    return {
        term: [_key(language, word) for language in languages]
        for word in filter(_is_stemmed, words if languages else ())
        for term in terms(word)
    }


def query_terms(text: str) -> list[str]:
    """Return a query's terms, without the words that are stop words only in its language."""
    found, lower = terms(text), text.casefold()
    if _languages_by_word().keys().isdisjoint(lower.split()):
        return found
    languages = _languages(re.findall(_WORD, lower))
    words = (LATIN_STOP_WORDS[x] | AMBIGUOUS_STOP_WORDS[x] for x in languages)
    # An acronym is written in capitals.
    acronyms = {x.casefold() for x in re.findall(r"\b[A-Z]{2,}\b", text)}
    dropped = {term for each in words for word in each - acronyms for term in terms(word)}
    return [term for term in found if term not in dropped]


def _languages(words: list[str]) -> list[str]:
    """Return the languages with the most stop words here. Related ones can tie in a short text."""
    counts = dict.fromkeys(LATIN_STOP_WORDS, 0)
    for word in words:
        for language in _languages_by_word().get(word, ()):
            counts[language] += 1
    most = max(counts.values())
    english = sum(len(word) > 2 or word in _SHORT_ENGLISH for word in words if word in STOP_WORDS)
    is_shown = len(words) > 1 and most > english and most >= _MIN_STOP_WORD_SHARE * len(words)
    return [language for language, count in counts.items() if is_shown and count == most]


def _is_stemmed(word: str) -> bool:
    return len(word) >= _MIN_LETTERS and word < "\u0250" and word not in _languages_by_word()


def _key(language: str, word: str) -> str:
    return f"{language[:2]}.{without_accents(stemmer_for(language)(word))}"


@cache
def _languages_by_word() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for language, words in LATIN_STOP_WORDS.items():
        for word in words:
            found.setdefault(word, []).append(language)
    return found
