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
from afterword.text.small_talk import is_small_talk
from afterword.text.statements.extraction import kind_of
from benchmarks import instructions, vectors
from benchmarks.instructions import Example, Story

FOLDS = 7
SOURCE_WEIGHTS = {"written": 1.0, "story": 1.5, "real": 2.0}
MIN_COUNT = 3
"""How many model-written spans must have a feature. None comes from real sessions alone."""
# Each kind of feature is scaled by this, which sets how weakly its weights are penalised.
CUE_SCALE, WORD_SCALE, VECTOR_SCALE = 0.45, 2.0, 1.3
MARGIN = 0.6
"""Subtracted from the bias, since instructions are far rarer in real sessions than in training."""
PRIORS = {
    **dict.fromkeys(["cue:order", "cue:standing", "cue:answers", "cue:prefers"], 3.5),
    **dict.fromkeys(["cue:reproach", "cue:choice", "cue:method", "cue:design"], 3.0),
    **dict.fromkeys(["cue:obligation", "cue:failed", "cue:attempt", "cue:correction"], 2.0),
    **dict.fromkeys(["cue:limit", "cue:harm", "cue:until", "cue:unit"], 1.5),
}
"""The L2 penalty pulls these cues' weights to these values, and all other weights to zero.

Such phrasing is deliberate.
"""
_WHITENED_DIRECTIONS = 200
_MIN_WEIGHT = 0.15
_MAX_TOKENS = 256


@dataclass(frozen=True)
class Model:
    """A linear model. Calling it returns a logit for each row."""

    bias: float
    weights: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.weights + self.bias


def fit_logistic(
    rows: np.ndarray, is_yes: np.ndarray, sample_weights: np.ndarray, prior: np.ndarray
) -> Model:
    """Fit a logistic regression by L-BFGS.

    It has a unit L2 penalty on the distance from `prior`, which is padded with zeros.
    """
    prior = np.pad(prior, (0, rows.shape[1] - len(prior)))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, deviation = point[1:], point[1:] - prior
        scores = (rows @ weights.astype(rows.dtype)).astype(float) + point[0]
        errors = sample_weights * (0.5 + 0.5 * np.tanh(scores / 2) - is_yes)
        value = (
            sample_weights @ (np.logaddexp(0, scores) - is_yes * scores) + deviation @ deviation / 2
        )
        return value, np.r_[errors.sum(), errors.astype(rows.dtype) @ rows + deviation]

    point = _minimize(loss, np.zeros(rows.shape[1] + 1))
    return Model(point[0], point[1:])


def _minimize(loss: Callable, point: np.ndarray) -> np.ndarray:
    """Minimize `loss`, which returns a value and a gradient, by L-BFGS from `point`."""
    value, gradient = loss(point)
    history: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(200):
        step, alphas = gradient.copy(), []
        for point_delta, gradient_delta in reversed(history):
            alphas.append(point_delta @ step / (point_delta @ gradient_delta))
            step -= alphas[-1] * gradient_delta
        point_delta, gradient_delta = (
            history[-1] if history else (gradient / np.linalg.norm(gradient), gradient)
        )
        step *= point_delta @ gradient_delta / (gradient_delta @ gradient_delta)
        for (point_delta, gradient_delta), alpha in zip(history, reversed(alphas), strict=True):
            step += (alpha - gradient_delta @ step / (point_delta @ gradient_delta)) * point_delta
        while (trial := loss(point - step))[0] > value and np.abs(step).max() > 1e-9:
            step /= 2
        if value - trial[0] < 1e-4:
            break
        history = [*history[-9:], (-step, trial[1] - gradient)]
        point, (value, gradient) = point - step, trial
    return point


def embedded(texts: Sequence[str]) -> np.ndarray:
    with vectors.remembered(), closing(Encoder(vectors.model())) as encoder:
        found = encoder.encode(texts, max_tokens=_MAX_TOKENS, timeout=600)
    return np.array([np.frombuffer(each, "<f4") for each in found])


class Problem:
    """The feature matrices, labels and sample weights of the examples."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        feature_sets = [features(each.text) for each in examples]
        synthetic = (
            x for each, x in zip(examples, feature_sets, strict=True) if each.source != "real"
        )
        counts = Counter(name for names in synthetic for name in names)
        self.names = sorted(name for name, count in counts.items() if count >= MIN_COUNT)
        self.scales = np.array([CUE_SCALE if ":" in x else WORD_SCALE for x in self.names])
        columns = {name: column for column, name in enumerate(self.names)}
        self.words = np.zeros((len(examples), len(columns)), np.float32)
        for row, values in zip(self.words, feature_sets, strict=True):
            for name in values.keys() & columns.keys():
                row[columns[name]] = values[name] * self.scales[columns[name]]
        self.vectors = embedded([each.text for each in examples])
        self.both = np.hstack([self.words, self.vectors])
        self.is_yes = np.array([each.label == "yes" for each in examples], float)
        self.sample_weights = np.array(
            [SOURCE_WEIGHTS[x.source] * (x.label != "maybe") for x in examples]
        )

    def fit(self, is_training: np.ndarray) -> tuple[Model, Model]:
        """Fit a keyword-only model and a keyword-plus-vector model on the rows in `is_training`."""
        is_yes, sample_weights = self.is_yes[is_training], self.sample_weights[is_training]
        prior = np.array([PRIORS.get(name, 0.0) for name in self.names]) / self.scales
        words = fit_logistic(self.words[is_training], is_yes, sample_weights, prior)
        # The directions of most variance are topics. Whitening stops them from deciding.
        centre = self.vectors[is_training].mean(axis=0)
        centred = self.vectors[is_training] - centre
        _, singular_values, directions = np.linalg.svd(centred, full_matrices=False)
        whiten = directions.T / (singular_values + singular_values[_WHITENED_DIRECTIONS])
        whiten *= VECTOR_SCALE * np.sqrt(len(centred)) / np.linalg.norm(centred @ whiten)
        both = fit_logistic(
            np.hstack([self.words[is_training], centred @ whiten]), is_yes, sample_weights, prior
        )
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


def summary(examples: Sequence[Example], stories: Sequence[Story], is_chosen: np.ndarray) -> str:
    chosen = [each for each, selected in zip(examples, is_chosen, strict=True) if selected]
    facts = [
        any(fact.search(each.text) for each in chosen if each.group == story.name)
        for story in stories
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
    stories = instructions.stories(options.stories)
    problem = Problem(instructions.examples(options.logs, stories))
    by_words, by_both = problem.cross_validated()
    passes = by_words > [np.inf if is_small_talk(x.text) else x.floor for x in problem.examples]
    has_kind = [
        bool(kind_of(x.text, logit)) for x, logit in zip(problem.examples, by_words, strict=True)
    ]
    for name, is_chosen in {
        "first stage": passes,
        "by words": passes & (by_words > 0),
        **{
            f"vectors > {threshold}": passes & (by_both > threshold)
            for threshold in (-0.5, 0, 0.5, 1)
        },
        "candidates": passes & has_kind,
    }.items():
        print(f"{name:<16}{summary(problem.examples, stories, is_chosen)}")
    WEIGHTS.write_text(weights_file(problem), encoding="utf-8")


if __name__ == "__main__":
    main()
