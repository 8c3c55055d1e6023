"""Classifier of standing instructions: the person's words that are meant to outlast the task.

Two logistic regressions score a span, one on lexical features alone and one on its embedding too.
`benchmarks/fit_instructions.py` fits them and writes `instructions.json`.
"""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import pairwise, repeat
from math import fsum
from operator import mul
from pathlib import Path
from typing import Any

from afterword.text.cues import EDGE, START, cue_tokens, cues_in
from afterword.text.prompt_directives import parse_prompt
from afterword.text.sentences import is_question, sentences
from afterword.text.small_talk import is_small_talk
from afterword.text.spans import typed_spans
from afterword.text.token_estimate import estimate_tokens

WEIGHTS = Path(__file__).with_suffix(".json")

_MIN_LOGIT = -3.0
_MIN_LOGIT_IF_LONG = 1.0
_LONG_CHARACTERS = 450
_SIZES = (4, 10, 20)
_SHAPES = {
    # An identifier, path, version, acronym, or a Latin word in Chinese.
    "name": r"`|[a-z][_/.][a-z]{2}|[a-z][A-Z0-9]|[A-Z]{2}|\d\.\d|[\u4e00-\u9fff] ?[A-Za-z]{2}",
    "number": r"\d",
    "link": r"://|(?<!\S)(?:@|#\d)",
    "chinese": r"[\u4e00-\u9fff]",
}

_pattern = cache(re.compile)


def find_instructions(message: str) -> list[str]:
    """Return the typed spans that may be standing instructions, verbatim.

    This is a loose first stage: most of them are not, and `instruction_logit` decides.
    """
    spans = typed_spans(message)
    threshold = min_logit_for(spans)
    spans = [
        span
        for span in spans
        if instruction_logit(span, None) > threshold and not is_small_talk(span)
    ]
    # What follows `remember:` is saved as a memory.
    return spans if spans and parse_prompt(message).fact is None else []


def min_logit_for(spans: Sequence[str]) -> float:
    """Return the lexical logit that each of the spans must exceed to be stored and embedded."""
    # A long message is mostly a specification or a draft, whose sentences read like rules.
    return _MIN_LOGIT_IF_LONG if sum(map(len, spans)) > _LONG_CHARACTERS else _MIN_LOGIT


def instruction_logit(text: str, vector: Sequence[float] | None) -> float:
    """Return the logit that `text` is a standing instruction. Above zero, it counts as one.

    `vector` is the default model's unit-length embedding of `text`. One of another length is
    ignored.
    """
    model = _weights()["meaning"]
    if vector is None or len(vector) != len(model["dimensions"]):
        return _lexical_logit(text)
    by_vector: float = sum(map(mul, model["dimensions"], vector))
    return _linear_score(model, features(text)) + by_vector


# A span is scored for candidates, for reversals, and later for each excerpt that quotes it.
@lru_cache(maxsize=8192)
def _lexical_logit(text: str) -> float:
    return _linear_score(_weights()["words"], features(text))


def cues_of(text: str) -> set[str]:
    """Return the classes of cue phrases in the sentences that are not questions."""
    return {name.removeprefix("cue:") for name in features(text) if name.startswith("cue:")}


@lru_cache(maxsize=64)
def features(text: str) -> Mapping[str, float]:
    """Return the feature vector: cue classes, the span's shape, and its word n-grams."""
    indicators = {
        f"shape:{name}" for name, source in _SHAPES.items() if _pattern(source).search(text)
    }
    size = estimate_tokens(text)
    indicators.update(f"shape:{min_size} tokens" for min_size in _SIZES if size >= min_size)
    grams: set[str] = set()
    is_question_by_sentence = []
    for sentence in sentences(text):
        words = cue_tokens(sentence)
        is_question_by_sentence.append(is_question(sentence))
        indicators.update(
            f"{'asked' if is_question_by_sentence[-1] else 'cue'}:{name}" for name in cues_in(words)
        )
        grams.update(words, map(" ".join, pairwise(words)))
        grams.add(" ".join(words[:3]))
    if any(is_question_by_sentence):
        indicators.add(
            "shape:only questions" if all(is_question_by_sentence) else "shape:a question"
        )
    grams -= {START, EDGE, f"{START} {EDGE}"}
    # L2-normalized, so that a long span does not outweigh a short one by its number of words.
    gram_value = max(len(grams), 1) ** -0.5
    return dict.fromkeys(indicators, 1.0) | dict.fromkeys(grams, gram_value)


def _linear_score(model: Mapping[str, Any], values: Mapping[str, float]) -> float:
    weights: dict[str, float] = model["features"]
    # An exact sum, which the order of a set cannot change.
    total = fsum(map(mul, map(weights.get, values, repeat(0.0)), values.values()))
    return round(float(model["bias"] + total), 4)


@cache
def _weights() -> dict[str, Any]:
    weights: dict[str, Any] = json.loads(WEIGHTS.read_bytes())
    return weights
