"""Ridge logistic regression on named features."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

_STEPS = 25


class Example(NamedTuple):
    """A weighted, labelled training example."""

    features: Mapping[str, float]
    label: bool
    weight: float
    group: str
    """Examples of one group are never on both sides of a cross-validation."""
    vector: np.ndarray | None = None


class Model(NamedTuple):
    """A logistic regression: weights by feature name, and optionally for a vector."""

    weights: dict[str, float]
    direction: np.ndarray | None

    def logit(self, example: Example) -> float:
        total = sum(self.weights.get(name, 0.0) * x for name, x in example.features.items())
        by_vector = 0.0 if self.direction is None else self.direction @ example.vector
        return float(self.weights["bias"] + total + by_vector)


Fit = Callable[..., Model]


def fit(examples: Sequence[Example], penalty: float, vector_penalty: float | None = None) -> Model:
    """Fit by Newton's method, with named features standardized for the L2 penalty.

    With `vector_penalty`, the examples' vectors are features too.
    """
    names = sorted({str(name) for each in examples for name in each.features})
    values = np.array(
        [[each.features.get(name, 0.0) for name in names] for each in examples], float
    )
    scales, penalties = np.maximum(values.std(0), 0.01), [penalty] * len(names)
    if vector_penalty:
        values = np.hstack([values, [each.vector for each in examples]])
        scales = np.append(scales, np.ones(values.shape[1] - len(names)))
        penalties += [vector_penalty] * (values.shape[1] - len(names))
    means = values.mean(0)
    design = np.hstack([(values - means) / scales, np.ones((len(values), 1))])
    labels = np.array([each.label for each in examples], float)
    sample_weights, ridge = (
        np.array([each.weight for each in examples]),
        np.diag([*penalties, 1e-6]),
    )
    coefficients = np.zeros(design.shape[1])
    for _ in range(_STEPS):
        probability = 1 / (1 + np.exp(-design @ coefficients))
        hessian = (design.T * (sample_weights * probability * (1 - probability))) @ design + ridge
        step = np.linalg.solve(
            hessian, design.T @ (sample_weights * (probability - labels)) + ridge @ coefficients
        )
        coefficients -= step
        if np.abs(step).max() < 1e-4:
            break
    slopes = coefficients[:-1] / scales
    weights = dict(zip(names, slopes.tolist(), strict=False))
    weights["bias"] = float(coefficients[-1] - slopes @ means)
    return Model(weights, slopes[len(names) :] if vector_penalty else None)


def fit_monotone(examples: Sequence[Example], penalty: float, signs: Mapping[str, int]) -> Model:
    """Fit repeatedly, dropping features whose weights contradict `signs`.

    A weight of the wrong sign would misrank obvious cases.
    """
    while True:
        model = fit(examples, penalty)
        wrong = {x for x, w in model.weights.items() if w * signs.get(x.split(": ")[-1], 0) < 0}
        if not wrong:
            return model
        examples = [
            each._replace(features={x: v for x, v in each.features.items() if x not in wrong})
            for each in examples
        ]


def folds(examples: Sequence[Example], count: int = 5) -> dict[str, int]:
    groups = sorted({each.group for each in examples})
    return {group: number % count for number, group in enumerate(groups)}


def cross_fitted(examples: Sequence[Example], *options: Any, how: Fit = fit) -> dict[str, Model]:
    """Return, for each group, a model that was fitted without it."""
    fold_of = folds(examples)
    models = {
        fold: how([x for x in examples if fold_of[x.group] != fold], *options)
        for fold in set(fold_of.values())
    }
    return {group: models[fold] for group, fold in fold_of.items()}
