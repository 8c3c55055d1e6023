"""Fits the query adapter and the relevance gate on the project's own coding prompts.

    python -m benchmarks.fit_gate

Each project is a library three times: with triggers on none, half and all of its memories.
The corpora named in data/coding/HELD_OUT are not used, nor is any outside set.
"""

import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from afterword.recall import gate_model, query_adapter, trigger_vectors
from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord
from afterword.recall.search import search_memories
from afterword.recall.vectors import dequantize
from afterword.store.search_index import StoredVector
from afterword.text.small_talk import is_small_talk
from benchmarks import libraries, vectors
from benchmarks.corpora import OWN_TUNED, Corpus, own_sets
from benchmarks.fit_query_adapter import TrainingSet, fit_query_adapter
from benchmarks.fitting import fit_softmax, write_weights

SILENCE_TARGET = 0.9
TRIGGERED_SILENCE_TARGET = 0.93
RIDGE = 1.0
CANDIDATES = 20
FOLDS = 5

Rows = list[tuple[float, ...]]


@dataclass(frozen=True)
class Prompt:
    """A labelled prompt, with its vector and its retrieved candidates."""

    vector: np.ndarray | None
    found: list[ScoredRecord]
    relevant: dict[str, int]


@dataclass(frozen=True)
class Project:
    """The training data of one corpus."""

    prompts: list[Prompt]
    """The prompts that reach the gate."""
    small_talk: int
    """How many prompts with no relevant memory are filtered out earlier, as small talk."""
    memories: dict[str | None, StoredVector]
    """By ref."""


def main() -> None:
    corpora = own_sets()[OWN_TUNED]
    variants = [corpora, *([x.with_triggers(every) for x in corpora] for every in (2, 1))]
    projects = [[_project(x, with_model=True) for x in each] for each in variants]
    plain, folds = projects[0], []
    for fold in range(FOLDS):
        # Cross-validation: each project's features come from an adapter fitted on the others.
        others = [each for n, each in enumerate(plain) if n % FOLDS != fold]
        folds.append((_fit_adapter(others), _fit_specificity(others)))
    semantic = _fit_gates(
        projects, lambda n, project, x: _semantic_features(x, project, *folds[n % FOLDS])
    )
    keyword = _fit_gates(
        [[_project(x, with_model=False) for x in each] for each in variants],
        lambda _n, _project, x: [*map(gate_model.keyword_features, x.found)],
    )
    models = {
        "semantic": gate_model.SemanticFeatures(*semantic[0])._asdict(),
        "triggered": gate_model.SemanticFeatures(*semantic[1])._asdict(),
        "keyword": gate_model.KeywordFeatures(*keyword[0])._asdict(),
        "keyword_triggered": gate_model.KeywordFeatures(*keyword[1])._asdict(),
    }
    write(len(corpora), models, specificity=_fit_specificity(plain), adapter=_fit_adapter(plain))


def write(
    project_count: int, models: dict[str, object], *, specificity: np.ndarray, adapter: np.ndarray
) -> None:
    """Write gate_model.json, query_adapter.npy and query_adapter.json."""
    command = "python -m benchmarks.fit_gate"
    data = (
        f"the {project_count} model-written and model-labelled projects of benchmarks/data/coding "
        "that are not held out"
    )
    *dimensions, bias = specificity.round(3).tolist()
    probe = {"bias": bias, "dimensions": dimensions}
    write_weights(gate_model.WEIGHTS_FILE, command, data, {**models, "specificity": probe})
    file = query_adapter.ADAPTER_FILE
    np.save(file, adapter.astype("<f2"))
    description = {
        "file": file.name,
        "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
        "matrices": ["down-projection", "up-projection"],
        "shape": adapter.shape,
    }
    write_weights(file.with_suffix(".json"), command, data, description)
    print(models)


def _project(corpus: Corpus, *, with_model: bool) -> Project:
    with (
        vectors.remembered() if with_model else nullcontext(),
        libraries.holding(corpus.records, model=with_model) as library,
    ):
        embedder = library.workspace.runtime.embedder()
        prompts, small_talk = [], 0
        for case in corpus.cases:
            if is_small_talk(case.query):
                small_talk += not case.relevant
                continue
            query = Query.of(case.query, embedder)
            with library.workspace.read() as txn:
                found = search_memories(txn.tables, txn.view, query, CANDIDATES)
            prompts.append(Prompt(_array(query.vector), found, dict(case.relevant)))
        memories = dict(enumerate(library.memories()))
        stored = embedder.vectors_for("memory", memories) if embedder else []
    return Project(prompts, small_talk, {memories[x.doc].ref: x for x in stored})


def _array(vector: bytes | None) -> np.ndarray | None:
    return np.frombuffer(vector, "<f4") if vector else None


def _fit_adapter(projects: list[Project]) -> np.ndarray:
    training_sets = []
    for project in projects:
        positives = [each for each in project.prompts if each.relevant]
        shared = [{x.record.ref: x.matched_idf for x in each.found} for each in positives]
        training_sets.append(
            TrainingSet(
                prompts=np.array([each.vector for each in positives]),
                memories=np.array([dequantize(x.vector) for x in project.memories.values()]),
                matched_idf=np.array(
                    [[x.get(ref, 0.0) for ref in project.memories] for x in shared]
                ),
                gains=np.array([[_gain(x, ref) for ref in project.memories] for x in positives]),
            )
        )
    return fit_query_adapter(training_sets)


def _gain(prompt: Prompt, ref: str | None) -> int:
    return prompt.relevant.get(str(ref), 0) ** 3


def _fit_specificity(projects: list[Project]) -> np.ndarray:
    """Fit the specificity probe: a ridge regression of "needs a memory" on the prompt's vector."""
    prompts = [prompt for project in projects for prompt in project.prompts]
    vectors = np.array([each.vector for each in prompts], float)
    labels = np.array([bool(each.relevant) for each in prompts], float)
    centred = vectors - vectors.mean(axis=0)
    gram = centred.T @ centred + RIDGE * np.eye(vectors.shape[1])
    direction = np.linalg.solve(gram, centred.T @ (labels - labels.mean()))
    return np.append(direction, -vectors.mean(axis=0) @ direction)


def _semantic_features(
    prompt: Prompt, project: Project, adapter: np.ndarray, direction: np.ndarray
) -> Rows:
    adapted = query_adapter.apply_adapter(prompt.vector.tobytes(), adapter)
    specificity = np.append(prompt.vector, 1) @ direction

    def cosine(stored: StoredVector) -> float:
        value = float(_array(adapted) @ dequantize(stored.vector))
        if not stored.parts:
            return value
        nearest = trigger_vectors.nearest_part_cosine(adapted, stored.parts)
        return trigger_vectors.blended_cosine(value, nearest)

    return [
        gate_model.semantic_features(
            replace(x, cosine=cosine(project.memories[x.record.ref])), specificity
        )
        for x in prompt.found
    ]


def _fit_gates(
    variants: list[list[Project]], features: Callable[[int, Project, Prompt], Rows]
) -> list[list[float]]:
    """Fit the weights for memories without and with triggers, as one softmax with "nothing".

    Each bias is then set for its target of silence, in the libraries that have only its kind.
    """
    problems, empty_prompts = [], []
    for projects in variants:
        empty_prompts.append([])
        for n, project in enumerate(projects):
            empty_prompts[-1] += [None] * project.small_talk
            for prompt in project.prompts:
                kinds = np.array([[gate_model.has_triggers(x)] for x in prompt.found])
                rows = np.array(features(n, project, prompt))
                rows = np.hstack([rows * ~kinds, rows * kinds]) if len(rows) else None
                grades = [_gain(prompt, each.record.ref) for each in prompt.found]
                if rows is not None:
                    choices = np.vstack([rows, np.zeros(rows.shape[1])])
                    problems.append((choices, np.array([*grades, not any(grades)], float), 1.0))
                if not prompt.relevant:
                    empty_prompts[-1].append(rows)
    weights = fit_softmax(problems, 1e-5)
    gates = weights.reshape(2, -1).copy()
    targets = SILENCE_TARGET, TRIGGERED_SILENCE_TARGET
    for gate, prompts, target in zip(gates, empty_prompts[::2], targets, strict=True):
        best = [-99.0 if rows is None else (rows @ weights).max() for rows in prompts]
        gate[-1] -= np.quantile(best, target)
    return gates.round(3).tolist()


if __name__ == "__main__":
    main()
