"""Fits the classifiers of standing instructions, and rewrites `text/instructions.json`.

    python -m benchmarks.fit_instructions LOGS [STORIES ...]

LOGS has a folder of session logs for each of `instructions.REPOSITORIES`. The figures that it
prints are cross-validated: a story or repository is scored by a fit that did not see it.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from afterword.recall.encoder import Encoder
from afterword.settings import DEFAULT_MODEL
from afterword.text.instructions import WEIGHTS, features
from benchmarks import instructions, vectors
from benchmarks.instructions import Example, Story

FOLDS = 5
SOURCE_WEIGHTS = {"written": 1.0, "story": 1.5, "real": 2.0}
MIN_COUNT = 3
"""How many written spans must hold a word or pair. None comes from real sessions alone."""
# Each kind of feature is scaled by this, which sets how strongly its weights are penalised.
CUE_SCALE, WORD_SCALE, VECTOR_SCALE = 0.5, 3.0, 6.0
# Lasting words are far rarer in real sessions than in the examples.
WORDS_MARGIN, MEANING_MARGIN = 0.0, -0.5
FLOOR = -4.0
"""Spans that score below this by their words are not worth embedding."""
_MIN_WEIGHT = 0.05
_MAX_TOKENS = 256


@dataclass(frozen=True)
class Model:
    bias: float
    weights: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.weights + self.bias


def fit_logistic(rows: np.ndarray, is_yes: np.ndarray, shares: np.ndarray) -> Model:
    """With a unit L2 penalty, by L-BFGS."""

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = point[1:]
        scores = (rows @ weights.astype(rows.dtype)).astype(float) + point[0]
        errors = shares * (0.5 + 0.5 * np.tanh(scores / 2) - is_yes)
        value = shares @ (np.logaddexp(0, scores) - is_yes * scores) + weights @ weights / 2
        return value, np.r_[errors.sum(), errors.astype(rows.dtype) @ rows + weights]

    point = _minimum(loss, np.zeros(rows.shape[1] + 1))
    return Model(point[0], point[1:])


def _minimum(loss: Callable, point: np.ndarray) -> np.ndarray:
    value, slope = loss(point)
    memory: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(200):
        step, shares = slope.copy(), []
        for moved, turned in reversed(memory):
            shares.append(moved @ step / (moved @ turned))
            step -= shares[-1] * turned
        moved, turned = memory[-1] if memory else (slope / np.linalg.norm(slope), slope)
        step *= moved @ turned / (turned @ turned)
        for (moved, turned), share in zip(memory, reversed(shares), strict=True):
            step += (share - turned @ step / (moved @ turned)) * moved
        while (trial := loss(point - step))[0] > value and np.abs(step).max() > 1e-9:
            step /= 2
        if value - trial[0] < 1e-4:
            break
        memory = [*memory[-9:], (-step, trial[1] - slope)]
        point, (value, slope) = point - step, trial
    return point


def embedded(texts: Sequence[str]) -> np.ndarray:
    with vectors.remembered(), closing(Encoder(vectors.model())) as encoder:
        found = encoder.encode(texts, max_tokens=_MAX_TOKENS, timeout=600)
    return np.array([np.frombuffer(each, "<f4") for each in found])


class Problem:
    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        shown = [features(each.text) for each in examples]
        own = (x for each, x in zip(examples, shown, strict=True) if each.source == "written")
        counts = Counter(name for names in own for name in names)
        self.names = sorted(name for name, count in counts.items() if count >= MIN_COUNT)
        self.scales = np.array([CUE_SCALE if ":" in x else WORD_SCALE for x in self.names])
        columns = {name: place for place, name in enumerate(self.names)}
        self.words = np.zeros((len(examples), len(columns)), np.float32)
        for row, values in zip(self.words, shown, strict=True):
            for name in values.keys() & columns.keys():
                row[columns[name]] = values[name] * self.scales[columns[name]]
        self.vectors = embedded([each.text for each in examples])
        self.is_yes = np.array([each.label == "yes" for each in examples], float)
        self.shares = np.array([SOURCE_WEIGHTS[x.source] * (x.label != "maybe") for x in examples])

    def fit(self, seen: np.ndarray) -> tuple[Model, Model]:
        """A model of the words and one of the vector. With a vector, the two are averaged."""
        is_yes, shares = self.is_yes[seen], self.shares[seen]
        words = fit_logistic(self.words[seen], is_yes, shares)
        centre = self.vectors[seen].mean(axis=0)
        fitted = fit_logistic((self.vectors[seen] - centre) * VECTOR_SCALE, is_yes, shares)
        dimensions = fitted.weights * VECTOR_SCALE
        return words, Model(fitted.bias - dimensions @ centre, dimensions)

    def cross_validated(self) -> tuple[np.ndarray, np.ndarray]:
        """Each example's score by words and by vector, from fits that did not see its group."""
        groups = sorted({(each.source, each.group) for each in self.examples})
        folds = np.array([groups.index((x.source, x.group)) % FOLDS for x in self.examples])
        by_words, by_vector = np.zeros((2, len(folds)))
        for fold in range(FOLDS):
            words, vector = self.fit(folds != fold)
            by_words[folds == fold] = words(self.words[folds == fold])
            by_vector[folds == fold] = vector(self.vectors[folds == fold])
        return by_words, by_vector


def summary(examples: Sequence[Example], told: Sequence[Story], is_chosen: np.ndarray) -> str:
    chosen = [each for each, holds in zip(examples, is_chosen, strict=True) if holds]
    facts = [
        any(fact.search(each.text) for each in chosen if each.group == story.name)
        for story in told
        for fact in story.facts
    ]
    parts = [f"facts {sum(facts)}/{len(facts)}"]
    for source in SOURCE_WEIGHTS:
        labels = Counter(each.label for each in chosen if each.source == source)
        lasting = sum(each.label == "yes" for each in examples if each.source == source)
        counts = f"yes {labels['yes']}/{lasting}, maybe {labels['maybe']}, no {labels['no']}"
        parts.append(f"{source}: {counts}")
    return " | ".join(parts)


def weights_file(problem: Problem) -> str:
    words, vector = problem.fit(np.ones(len(problem.examples), bool))
    named = zip(problem.names, words.weights * problem.scales, strict=True)
    counts = Counter(each.source for each in problem.examples if each.label != "maybe")
    content = {
        "command": "python -m benchmarks.fit_instructions LOGS STORIES",
        "data": f"model-labelled spans, see benchmarks/instructions.py: {dict(counts)}",
        "model": DEFAULT_MODEL,
        "floor": FLOOR,
        "words": {
            "bias": round(words.bias - WORDS_MARGIN, 2),
            "features": {name: round(x, 2) for name, x in named if abs(x) >= _MIN_WEIGHT},
        },
        "meaning": {
            "bias": round((vector.bias + WORDS_MARGIN) / 2 - MEANING_MARGIN, 3),
            "words": 0.5,
            "dimensions": [round(x / 2, 3) for x in vector.weights],
        },
    }
    return json.dumps(content, ensure_ascii=False, indent=0) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("stories", type=Path, nargs="*", help="more folders of stories")
    options = parser.parse_args()
    told = instructions.stories(options.stories)
    problem = Problem(instructions.examples(options.logs, told))
    by_words, by_vector = problem.cross_validated()
    passes = by_words - WORDS_MARGIN > FLOOR
    for name, is_chosen in {
        "first stage": passes,
        "by words": by_words > WORDS_MARGIN,
        "with vectors": passes & ((by_words + by_vector) / 2 > MEANING_MARGIN),
    }.items():
        print(f"{name:<13}{summary(problem.examples, told, is_chosen)}")
    WEIGHTS.write_text(weights_file(problem), encoding="utf-8")


if __name__ == "__main__":
    main()
