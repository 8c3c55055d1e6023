"""Fits the lens and the gate of automatic recall on the project's own coding prompts.

    python -m benchmarks.fit_gate

The corpora named in data/coding/HELD_OUT are not used, nor is any outside set.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from afterword.recall import gate_model, query_adapter
from afterword.recall.query import Query
from afterword.recall.scoring import Candidate
from afterword.recall.search import search_memories
from afterword.store.memories import searchable_text
from afterword.text.small_talk import is_chatter
from benchmarks.corpora import OWN, OWN_TUNED, own_sets
from benchmarks.fit_query_adapter import Lesson, fit_query_adapter
from benchmarks.fitting import fit_softmax, libraries

SILENCE = 0.9
RIDGE = 1.0
CANDIDATES = 20
FOLDS = 5


@dataclass(frozen=True)
class Prompt:
    vector: np.ndarray | None
    found: list[Candidate]
    relevant: dict[str, int]


@dataclass(frozen=True)
class Project:
    prompts: list[Prompt]
    """Those that reach the gate."""
    chatter: int
    """How many empty ones do not."""
    memories: dict[str | None, np.ndarray | None]
    """The vectors, by ref."""


def main() -> None:
    corpora = [OWN / corpus.name for corpus in own_sets()[OWN_TUNED]]
    projects = _projects(corpora, with_model=True)
    evidence = {}
    for fold in range(FOLDS):
        # Each project is judged by what was fitted on others, as an unseen one will be.
        others = [each for n, each in enumerate(projects) if n % FOLDS != fold]
        turn, direction = _lens(others), _direction(others)
        for n in range(fold, len(projects), FOLDS):
            evidence[n] = [_evidence(x, projects[n], turn, direction) for x in projects[n].prompts]
    plain = _projects(corpora, with_model=False)
    words = [list(map(gate_model.word_evidence, x.found)) for each in plain for x in each.prompts]
    weights = {
        "by_meaning": _fit(projects, [rows for n in sorted(evidence) for rows in evidence[n]]),
        "by_words": _fit(plain, words),
        "specificity": _direction(projects),
    }
    lines = [f'"{name}": {json.dumps(each.round(3).tolist())}' for name, each in weights.items()]
    gate_model.WEIGHTS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    np.save(query_adapter.LENS_FILE, _lens(projects).astype("<f2"))
    print(*lines[:2], sep="\n")


def _projects(corpora: list[Path], *, with_model: bool) -> list[Project]:
    projects = []
    for library, queries in libraries(corpora, with_model):
        meaning = library.workspace.runtime.embedder()
        prompts, chatter = [], 0
        for row in queries:
            if is_chatter(row["query"]):
                chatter += not row["relevant"]
                continue
            query = Query.of(row["query"], meaning)
            with library.workspace.read() as txn:
                found = search_memories(txn.tables, txn.view, query, CANDIDATES)
            prompts.append(Prompt(_array(query.vector), found, row["relevant"]))
        memories = {
            each.ref: _array(meaning and meaning.embed(searchable_text(each)))
            for each in library.memories()
        }
        projects.append(Project(prompts, chatter, memories))
    return projects


def _array(vector: bytes | None) -> np.ndarray | None:
    return np.frombuffer(vector, "<f4") if vector else None


def _lens(projects: list[Project]) -> np.ndarray:
    lessons = []
    for project in projects:
        needy = [each for each in project.prompts if each.relevant]
        shared = [{x.record.ref: x.shared for x in each.found} for each in needy]
        lessons.append(
            Lesson(
                prompts=np.array([each.vector for each in needy]),
                memories=np.array([*project.memories.values()]),
                shared=np.array([[x.get(ref, 0.0) for ref in project.memories] for x in shared]),
                right=np.array([[_worth(x, ref) for ref in project.memories] for x in needy]),
            )
        )
    return fit_query_adapter(lessons)


def _worth(prompt: Prompt, ref: str | None) -> int:
    return prompt.relevant.get(str(ref), 0) ** 3


def _direction(projects: list[Project]) -> np.ndarray:
    prompts = [prompt for project in projects for prompt in project.prompts]
    vectors = np.array([each.vector for each in prompts], float)
    needs = np.array([bool(each.relevant) for each in prompts], float)
    centred = vectors - vectors.mean(axis=0)
    spread = centred.T @ centred + RIDGE * np.eye(vectors.shape[1])
    direction = np.linalg.solve(spread, centred.T @ (needs - needs.mean()))
    return np.append(direction, -vectors.mean(axis=0) @ direction)


def _evidence(
    prompt: Prompt, project: Project, turn: np.ndarray, direction: np.ndarray
) -> list[tuple[float, ...]]:
    turned = _array(query_adapter.turned(prompt.vector.tobytes(), turn))
    leaning = np.append(prompt.vector, 1) @ direction
    return [
        gate_model.meaning_evidence(
            replace(x, cosine=turned @ project.memories[x.record.ref]), leaning
        )
        for x in prompt.found
    ]


def _fit(projects: list[Project], evidence: list[list[tuple[float, ...]]]) -> np.ndarray:
    """Choosing among the candidates and "nothing", with the gate then moved to SILENCE."""
    prompts = [prompt for project in projects for prompt in project.prompts]
    problems = []
    for prompt, rows in zip(prompts, evidence, strict=True):
        grades = [_worth(prompt, each.record.ref) for each in prompt.found]
        if rows:
            choices = np.array([*rows, np.zeros(len(rows[0]))])
            problems.append((choices, np.array([*grades, not any(grades)], float), 1.0))
    weights = fit_softmax(problems, 1e-5)
    best = [
        max((np.dot(row, weights) for row in rows), default=-99.0)
        for prompt, rows in zip(prompts, evidence, strict=True)
        if not prompt.relevant
    ]
    chatter = sum(project.chatter for project in projects)
    weights[-1] -= np.quantile([*best, *[-99.0] * chatter], SILENCE)
    return weights


if __name__ == "__main__":
    main()
