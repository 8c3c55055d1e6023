"""python -m benchmarks.fit_excerpts DATA REPOSITORY... writes recall/excerpts/weights.json."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from afterword.recall.excerpts import weights
from afterword.records import Excerpt, ExcerptKind
from afterword.settings import DEFAULT_MODEL
from benchmarks import sandbox
from benchmarks.fit_excerpts import examples, timelines
from benchmarks.fit_excerpts.regression import Model, cross_fitted, fit, fit_monotone
from benchmarks.fit_excerpts.trace import Trace, trace
from benchmarks.replay.stories import OWN_FITTING
from benchmarks.replay.story import stories_in

# The logit thresholds for injecting an excerpt and for showing a later one with it, for a sparse
# and a dense subject. They were tuned on the training data: for 85% silence in the stories, for
# useful injections in the real sessions, and for 5% stale sessions.
THRESHOLDS = {
    "relevance by meaning": (-0.35, 0.3),
    "relevance by words": (-0.4, 0.3),
    "reversal by meaning": (-2.0, -2.0),
    "reversal by words": (-2.0, -2.0),
}
# The features whose weights must be positive, and those whose weights must be negative.
_FOR = """cosine, adapted cosine, above neighbours, prior, instruction prior, same branch, coverage,
    shared words, shared concepts, rarest shared word, three rarest shared words, rare shared words,
    share of best words, shared with its error, shared with its answer only, named in its prompt,
    marks a change, prompt marks a change"""
_AGAINST = (
    "below best, plain below best, nearer in view, words in view, age, months, age of a decision"
)
SIGNS = {
    name.strip(): sign for names, sign in ((_FOR, 1), (_AGAINST, -1)) for name in names.split(",")
}
_PENALTY = 3.0
_RELEVANCE_PENALTY = 10.0
_VECTOR_PENALTY = 0.2
_FIRST_DAYS = 4


def traces_of(data: Path, real: Sequence[timelines.Timeline], *, model: bool) -> list[list[Trace]]:
    """Return three lists of traces: whole stories, real sessions, and the other timelines."""
    stories = stories_in(OWN_FITTING, data / "stories/weeks")
    others = [
        *map(timelines.of_story, stories_in(data / "stories/decisions")),
        *(timelines.first_days(x, seed) for x in stories for seed in range(_FIRST_DAYS)),
    ]
    crowded = (
        timelines.of_story(each, stories[number % 2 :: 1 + number % 2])
        for number, each in enumerate(stories[::2])
    )
    whole = [*map(timelines.of_story, stories), *crowded]
    return [
        [trace(each, model=model, with_pairs=True) for each in whole],
        [trace(each, model=model, with_pairs=True) for each in real],
        [trace(each, model=model) for each in others],
    ]


def fit_priors(labelled: Sequence[Trace], traces: Sequence[Trace], *, model: bool) -> Model:
    """Fit the prior model, and replace the traces' "prior" features with out-of-fold values."""
    lasting = list(examples.lasting(labelled))
    penalties = (_PENALTY, _VECTOR_PENALTY) if model else (_PENALTY,)
    full_model, out_of_fold = fit(lasting, *penalties), cross_fitted(lasting, *penalties)
    for each in traces:
        vectors = {excerpt.id: vector for excerpt, vector in each.excerpts}
        scored: list[tuple[Excerpt, dict[str, float]]] = [
            *((x.excerpt, x.features) for probe in each.probes for x in probe.matches),
            *((later.excerpt, later.features) for _, later in each.pairs),
        ]
        priors: dict[str, float] = {}
        for excerpt, features in scored:
            if excerpt.kind is not ExcerptKind.INSTRUCTION and excerpt.id in vectors:
                if excerpt.id not in priors:
                    group = examples.group_of(each, excerpt.session)
                    example = examples.prior_example(excerpt, vectors[excerpt.id], group)
                    priors[excerpt.id] = out_of_fold.get(group, full_model).logit(example)
                features["prior"] = priors[excerpt.id]
    return full_model


def fitted(stories: list[Trace], real: list[Trace], others: list[Trace]) -> dict[str, Model]:
    model, traces = stories[0].has_model, [*stories, *real, *others]
    by = "by meaning" if model else "by words"
    return {
        f"prior {by}": fit_priors([*stories, *real], traces, model=model),
        f"relevance {by}": fit_monotone(
            list(examples.relevance(traces)), _RELEVANCE_PENALTY, SIGNS
        ),
        f"reversal {by}": fit_monotone(
            list(examples.reversals([*stories, *real])), _PENALTY, SIGNS
        ),
    }


def write(models: dict[str, Model], repositories: Sequence[str]) -> None:
    found = {
        "command": "python -m benchmarks.fit_excerpts DATA REPOSITORY...",
        "data": f"the fitting stories, stories/decisions, and {' and '.join(repositories)}",
        "model": DEFAULT_MODEL,
        "prior direction": [round(x, 3) for x in models["prior by meaning"].direction.tolist()],
    }
    for name, model in models.items():
        own = dict(model.weights)
        if name in THRESHOLDS:
            sparse, dense = THRESHOLDS[name]
            own["bias"] -= sparse
            own["dense"] -= dense - sparse
        found[name] = {feature: round(x, 4) for feature, x in own.items()}
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in found.items())
    weights.FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("repositories", type=Path, nargs="+")
    options = parser.parse_args()
    real = [timelines.of_repository(each) for each in options.repositories]
    models = {}
    for model in (True, False):
        sandbox.note("Replaying with the model" if model else "Replaying by keyword")
        models |= fitted(*traces_of(options.data, real, model=model))
    write(models, [each.name for each in real])


if __name__ == "__main__":
    main()
