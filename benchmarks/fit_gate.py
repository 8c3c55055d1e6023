"""Fits the query adapter and the relevance gate on the project's own coding prompts.

    python -m benchmarks.fit_gate

The corpora named in data/coding/HELD_OUT are not used, nor is any outside set.
"""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from afterword.recall import gate_model, query_adapter
from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord
from afterword.recall.search import search_memories
from afterword.store.memory_queries import searchable_text
from afterword.text.small_talk import is_small_talk
from benchmarks.corpora import OWN, OWN_TUNED, own_sets
from benchmarks.fit_query_adapter import TrainingSet, fit_query_adapter
from benchmarks.fitting import fit_softmax, libraries, write_weights

SILENCE_TARGET = 0.9
RIDGE = 1.0
CANDIDATES = 20
FOLDS = 5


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
    memories: dict[str | None, np.ndarray | None]
    """The vectors, by ref."""


def main() -> None:
    corpora = [OWN / corpus.name for corpus in own_sets()[OWN_TUNED]]
    projects = _projects(corpora, with_model=True)
    features = {}
    for fold in range(FOLDS):
        # Cross-validation: each project's features come from an adapter fitted on the others.
        others = [each for n, each in enumerate(projects) if n % FOLDS != fold]
        adapter, direction = _fit_adapter(others), _fit_specificity(others)
        for n in range(fold, len(projects), FOLDS):
            features[n] = [
                _semantic_features(x, projects[n], adapter, direction) for x in projects[n].prompts
            ]
    keyword_projects = _projects(corpora, with_model=False)
    keyword_rows = [
        list(map(gate_model.keyword_features, x.found))
        for each in keyword_projects
        for x in each.prompts
    ]
    write(
        len(corpora),
        semantic=_fit_gate(projects, [rows for n in sorted(features) for rows in features[n]]),
        keyword=_fit_gate(keyword_projects, keyword_rows),
        specificity=_fit_specificity(projects),
        adapter=_fit_adapter(projects),
    )


def write(
    project_count: int,
    *,
    semantic: np.ndarray,
    keyword: np.ndarray,
    specificity: np.ndarray,
    adapter: np.ndarray,
) -> None:
    """Write gate_model.json, query_adapter.npy and query_adapter.json."""
    command = "python -m benchmarks.fit_gate"
    data = (
        f"the {project_count} model-written and model-labelled projects of benchmarks/data/coding "
        "that are not held out"
    )
    *dimensions, bias = specificity.round(3).tolist()
    models = {
        "semantic": gate_model.SemanticFeatures(*semantic.round(3).tolist())._asdict(),
        "keyword": gate_model.KeywordFeatures(*keyword.round(3).tolist())._asdict(),
    }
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


def _projects(corpora: list[Path], *, with_model: bool) -> list[Project]:
    projects = []
    for library, queries in libraries(corpora, with_model):
        embedder = library.workspace.runtime.embedder()
        prompts, small_talk = [], 0
        for row in queries:
            if is_small_talk(row["query"]):
                small_talk += not row["relevant"]
                continue
            query = Query.of(row["query"], embedder)
            with library.workspace.read() as txn:
                found = search_memories(txn.tables, txn.view, query, CANDIDATES)
            prompts.append(Prompt(_array(query.vector), found, row["relevant"]))
        memories = {
            each.ref: _array(embedder and embedder.embed(searchable_text(each)))
            for each in library.memories()
        }
        projects.append(Project(prompts, small_talk, memories))
    return projects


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
                memories=np.array([*project.memories.values()]),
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
) -> list[tuple[float, ...]]:
    adapted = _array(query_adapter.apply_adapter(prompt.vector.tobytes(), adapter))
    specificity = np.append(prompt.vector, 1) @ direction
    return [
        gate_model.semantic_features(
            replace(x, cosine=adapted @ project.memories[x.record.ref]), specificity
        )
        for x in prompt.found
    ]


def _fit_gate(projects: list[Project], features: list[list[tuple[float, ...]]]) -> np.ndarray:
    """Fit a softmax over the candidates and "nothing", then set the bias for `SILENCE_TARGET`."""
    prompts = [prompt for project in projects for prompt in project.prompts]
    problems = []
    for prompt, rows in zip(prompts, features, strict=True):
        grades = [_gain(prompt, each.record.ref) for each in prompt.found]
        if rows:
            choices = np.array([*rows, np.zeros(len(rows[0]))])
            problems.append((choices, np.array([*grades, not any(grades)], float), 1.0))
    weights = fit_softmax(problems, 1e-5)
    best = [
        max((np.dot(row, weights) for row in rows), default=-99.0)
        for prompt, rows in zip(prompts, features, strict=True)
        if not prompt.relevant
    ]
    small_talk = sum(project.small_talk for project in projects)
    weights[-1] -= np.quantile([*best, *[-99.0] * small_talk], SILENCE_TARGET)
    return weights


if __name__ == "__main__":
    main()
