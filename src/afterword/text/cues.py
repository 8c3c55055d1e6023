"""Tokenizes a sentence, and finds the classes of cue phrases in it that `cues.toml` lists."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

START, EDGE = "~", "^"

# A new clause starts after these: "and never push" contains the order "never push".
_OPENERS = frozenset(
    ["and", "but", "so", "please", "pls", "just", "also", "then", "ok", "okay", "oh", "btw", "请"]
)
# Quoted words are somebody else's, and those in a flag, path or identifier are no cues either.
_NAMED = r"""(?x)
    `[^`\n]+`|"[^"]*"|“[^“”]*”|「[^「」]*」|'(?<!\w')[^']{3,200}'(?!\w)
  | (?<![\w./@-])(?:--?[a-z][\w-]*|(?:https?:)?[\w.@~-]*[/_][\w./@~#?=&-]*(?<![.?]))
"""
# The group is empty where a clause ends.
_TOKEN = r"([a-z]+|[\u4e00-\u9fff]|0|NAME)|[,;:.!(](?!\w)|[—，；：、。！\n]| - "

# With ASCII classes a Han character is a word boundary.
_pattern = cache(lambda source: re.compile(source, re.ASCII))


@dataclass(slots=True)
class _Node:
    """A trie of phrases, by word or Han character."""

    classes: list[str] = field(default_factory=list)
    children: dict[str, "_Node"] = field(default_factory=dict)


def cue_tokens(sentence: str) -> list[str]:
    """Tokenize a sentence into lower-case words and Han characters.

    Numbers become "0", and quotations, flags and paths "NAME". `START` begins the list, and `EDGE`
    is a clause boundary.
    """
    text = _pattern(_NAMED).sub(" NAME ", sentence.lower()).replace("'", "").replace("’", "")
    text = _pattern(r"\d[\d.,:]*(?<=\d)").sub("0", text)
    found = [START, EDGE]
    for word in _pattern(_TOKEN).findall(text):
        if word and word not in _OPENERS:
            found.append(word)
        elif len(found) > 2 and word:
            found += (word, EDGE)
        elif len(found) > 2 and found[-1] != EDGE:
            found.append(EDGE)
    return found if found[-1] == EDGE else [*found, EDGE]


def cues_in(words: list[str]) -> set[str]:
    """Return the classes of the cue phrases in a tokenized sentence."""
    # No phrase contains this sentinel, so the walk below needs no bounds check.
    words = [*words, "\n"]
    first = _trie().children
    found: set[str] = set()
    resume = 0
    for index, word in enumerate(words):
        node = first.get(word) if index >= resume else None
        end = index + 1
        classes: list[str] = []
        while node:
            classes += node.classes
            if "ignored" in node.classes:
                resume, classes = end, []
            node = node.children.get(words[end])
            end += 1
        found.update(classes)
    return found


@cache
def _trie() -> _Node:
    import tomllib  # Takes milliseconds, which a command that reads no message need not pay.

    root = _Node()
    source = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    for name, phrases in tomllib.loads(source).items():
        for phrase in (form for text in phrases.split() for form in _expand(text)):
            node = root
            for word in _pattern("[a-z]+|NAME|[^_]").findall(phrase):
                if word not in node.children:
                    node.children[word] = _Node()
                node = node.children[word]
            node.classes.append(name)
    return root


def _expand(phrase: str) -> list[str]:
    """Expand a phrase's `{a,b}` alternatives and final `*`."""
    if "{" in phrase:
        head, _, rest = phrase.partition("{")
        choices, _, tail = rest.partition("}")
        return [form for choice in choices.split(",") for form in _expand(head + choice + tail)]
    if not phrase.endswith("*"):
        return [phrase]
    word = phrase[:-1]
    stem = word.removesuffix("e")
    return [word, f"{word}s", f"{stem}es", f"{stem}ed", f"{stem}ing"]
