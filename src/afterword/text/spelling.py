"""Finds the index terms that a misspelt word of a query stands for."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from afterword.text.tokenize import is_unspaced, salience, stem

# Below these lengths, most words that are one edit apart are simply other words.
_MIN_LETTERS = 6
_MIN_LETTERS_FOR_REPLACEMENT = 8
_MIN_STEM_LETTERS = 5
_PREFIX_LETTERS = 3
_MAX_WORDS = 8


def corrections(
    absent: Iterable[str], starting_with: Callable[[str], list[str]], prefix: str = ""
) -> dict[str, list[str]]:
    """Map terms that an index lacks to those of its terms that are one typing error away.

    `starting_with` lists the index's terms, which all begin with `prefix`. Among a word's first
    three letters, only a swap or an extra letter is corrected.
    """
    words = (x for x in absent if len(x) >= _MIN_LETTERS and x.isalpha() and not is_unspaced(x))
    found = {}
    for word in islice((x for x in words if salience(x) == 1), _MAX_WORDS):
        starts = {x[:_PREFIX_LETTERS] for x in (word, *_swaps_and_removals(word[:4]))}
        listed = (x.removeprefix(prefix) for y in starts for x in starting_with(prefix + y))
        letters = set(word)
        near = {x for x in listed if len(x) >= _MIN_STEM_LETTERS and len(set(x) - letters) <= 1}
        # The error may have kept the stemmer from seeing the word's ending.
        if near and (meant := near & {y for x in _edits(word, near) for y in (x, stem(x))}):
            found[word] = [prefix + each for each in sorted(meant)]
    return found


def _swaps_and_removals(word: str) -> Iterator[str]:
    for at in range(len(word)):
        yield word[:at] + word[at + 1 :]
        yield word[:at] + word[at + 1 : at + 2] + word[at] + word[at + 2 :]


def _edits(word: str, near: Iterable[str]) -> Iterator[str]:
    yield from _swaps_and_removals(word)
    # A missing letter is in the stem, or is a vowel of the ending.
    for letter in {*"".join(near), *"aeio"}:
        for at in range(_PREFIX_LETTERS, len(word)):
            yield word[:at] + letter + word[at:]
            if len(word) >= _MIN_LETTERS_FOR_REPLACEMENT:
                yield word[:at] + letter + word[at + 1 :]
