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

from afterword.embedding import Encoder
from afterword.settings import DEFAULT_MODEL
from afterword.text.instructions import WEIGHTS, features
from afterword.text.small_talk import is_chatter
from afterword.text.statements.extraction import kind_of
from benchmarks import instructions, vectors
from benchmarks.instructions import Example, Story

FOLDS = 7
SOURCE_WEIGHTS = {"written": 1.0, "story": 1.5, "real": 2.0}
MIN_COUNT = 3
"""How many model-written spans must hold a feature. None comes from real sessions alone."""
# Each kind of feature is scaled by this, which sets how weakly its weights are penalised.
CUE_SCALE, WORD_SCALE, VECTOR_SCALE = 0.45, 2.0, 1.3
MARGIN = 0.6
"""Taken off the bias, since lasting words are far rarer in real sessions than in the examples."""
PRIORS = {
    **dict.fromkeys(["cue:order", "cue:standing", "cue:answers", "cue:prefers"], 3.5),
    **dict.fromkeys(["cue:reproach", "cue:choice", "cue:method", "cue:design"], 3.0),
    **dict.fromkeys(["cue:obligation", "cue:failed", "cue:attempt", "cue:correction"], 2.0),
    **dict.fromkeys(["cue:limit", "cue:harm", "cue:until", "cue:unit"], 1.5),
}
"""The penalty draws these weights here and all others to zero, as such wording is deliberate."""
_WHITENED_DIRECTIONS = 200
_MIN_WEIGHT = 0.15
_MAX_TOKENS = 256


@dataclass(frozen=True)
class Model:
    bias: float
    weights: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.weights + self.bias


def fit_logistic(
    rows: np.ndarray, is_yes: np.ndarray, shares: np.ndarray, prior: np.ndarray
) -> Model:
    """By L-BFGS, with a unit L2 penalty on the distance from `prior`, padded with zeros."""
    prior = np.pad(prior, (0, rows.shape[1] - len(prior)))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, away = point[1:], point[1:] - prior
        scores = (rows @ weights.astype(rows.dtype)).astype(float) + point[0]
        errors = shares * (0.5 + 0.5 * np.tanh(scores / 2) - is_yes)
        value = shares @ (np.logaddexp(0, scores) - is_yes * scores) + away @ away / 2
        return value, np.r_[errors.sum(), errors.astype(rows.dtype) @ rows + away]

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
        own = (x for each, x in zip(examples, shown, strict=True) if each.source != "real")
        counts = Counter(name for names in own for name in names)
        self.names = sorted(name for name, count in counts.items() if count >= MIN_COUNT)
        self.scales = np.array([CUE_SCALE if ":" in x else WORD_SCALE for x in self.names])
        columns = {name: place for place, name in enumerate(self.names)}
        self.words = np.zeros((len(examples), len(columns)), np.float32)
        for row, values in zip(self.words, shown, strict=True):
            for name in values.keys() & columns.keys():
                row[columns[name]] = values[name] * self.scales[columns[name]]
        self.vectors = embedded([each.text for each in examples])
        self.both = np.hstack([self.words, self.vectors])
        self.is_yes = np.array([each.label == "yes" for each in examples], float)
        self.shares = np.array([SOURCE_WEIGHTS[x.source] * (x.label != "maybe") for x in examples])

    def fit(self, seen: np.ndarray) -> tuple[Model, Model]:
        """A model of `words` and one of `both`."""
        is_yes, shares = self.is_yes[seen], self.shares[seen]
        prior = np.array([PRIORS.get(name, 0.0) for name in self.names]) / self.scales
        words = fit_logistic(self.words[seen], is_yes, shares, prior)
        # The directions of most variance are topics. Whitening stops them from deciding.
        centre = self.vectors[seen].mean(axis=0)
        centred = self.vectors[seen] - centre
        _, spreads, directions = np.linalg.svd(centred, full_matrices=False)
        whiten = directions.T / (spreads + spreads[_WHITENED_DIRECTIONS])
        whiten *= VECTOR_SCALE * np.sqrt(len(centred)) / np.linalg.norm(centred @ whiten)
        both = fit_logistic(np.hstack([self.words[seen], centred @ whiten]), is_yes, shares, prior)
        named, whitened = np.split(both.weights, [len(self.names)])
        dimensions = whiten @ whitened
        return (
            Model(words.bias - MARGIN, words.weights),
            Model(both.bias - dimensions @ centre - MARGIN, np.r_[named, dimensions]),
        )

    def cross_validated(self) -> tuple[np.ndarray, np.ndarray]:
        """Each example's score without and with its vector, by fits that did not see its group."""
        groups = sorted({(each.source, each.group) for each in self.examples})
        folds = np.array([groups.index((x.source, x.group)) % FOLDS for x in self.examples])
        by_words, by_both = np.zeros((2, len(folds)))
        for fold in range(FOLDS):
            words, both = self.fit(folds != fold)
            by_words[folds == fold] = words(self.words[folds == fold])
            by_both[folds == fold] = both(self.both[folds == fold])
        return by_words, by_both

    def described(self, model: Model) -> dict:
        named = zip(self.names, model.weights[: len(self.names)] * self.scales, strict=True)
        return {
            "bias": round(model.bias, 2),
            "features": {name: round(x, 2) for name, x in named if abs(x) >= _MIN_WEIGHT},
            "dimensions": [round(x, 3) for x in model.weights[len(self.names) :]],
        }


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
    words, both = problem.fit(np.ones(len(problem.examples), bool))
    counts = Counter(each.source for each in problem.examples if each.label != "maybe")
    content = {
        "command": "python -m benchmarks.fit_instructions LOGS STORIES",
        "data": f"model-labelled spans, see benchmarks/instructions.py: {dict(counts)}",
        "model": DEFAULT_MODEL,
        "words": problem.described(words),
        "meaning": problem.described(both),
    }
    return json.dumps(content, ensure_ascii=False, indent=0) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("stories", type=Path, nargs="*", help="more folders of stories")
    options = parser.parse_args()
    told = instructions.stories(options.stories)
    problem = Problem(instructions.examples(options.logs, told))
    by_words, by_both = problem.cross_validated()
    passes = by_words > [np.inf if is_chatter(x.text) else x.floor for x in problem.examples]
    has_kind = [
        bool(kind_of(x.text, odds)) for x, odds in zip(problem.examples, by_words, strict=True)
    ]
    for name, is_chosen in {
        "first stage": passes,
        "by words": passes & (by_words > 0),
        **{f"vectors > {bar}": passes & (by_both > bar) for bar in (-0.5, 0, 0.5, 1)},
        "candidates": passes & has_kind,
    }.items():
        print(f"{name:<16}{summary(problem.examples, told, is_chosen)}")
    WEIGHTS.write_text(weights_file(problem), encoding="utf-8")


if __name__ == "__main__":
    main()
