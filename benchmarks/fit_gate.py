"""Fits the gate of automatic recall on the project's own coding prompts, and writes its weights.

    python -m benchmarks.fit_gate

The corpora named in data/coding/HELD_OUT are not used, nor is any outside set.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from afterword.recall import odds
from afterword.recall.query import Query
from afterword.recall.scoring import Candidate
from afterword.recall.search import search_memories
from afterword.text.chatter import is_chatter
from benchmarks.fitting import fit_softmax, libraries

CODING = Path(__file__).with_name("data") / "coding"
SILENCE = 0.9
RIDGE = 3.0
CANDIDATES = 20


@dataclass(frozen=True)
class Prompt:
    corpus: int
    vector: np.ndarray | None
    found: list[Candidate]
    relevant: dict[str, int]


def main() -> None:
    held_out = (CODING / "HELD_OUT").read_text(encoding="utf-8").split()
    corpora = [x for x in sorted(CODING.iterdir()) if x.is_dir() and x.name not in held_out]
    prompts, chatter = _prompts(corpora, with_model=True)
    # Each corpus is judged by a direction fitted on the others, as an unseen project will be.
    directions = {
        corpus: _direction([each for each in prompts if each.corpus != corpus])
        for corpus in range(len(corpora))
    }
    leanings = [np.append(each.vector, 1) @ directions[each.corpus] for each in prompts]
    evidence = [
        [odds.meaning_evidence(candidate, leaning) for candidate in prompt.found]
        for prompt, leaning in zip(prompts, leanings, strict=True)
    ]
    plain, _ = _prompts(corpora, with_model=False)
    words = [[odds.word_evidence(candidate) for candidate in each.found] for each in plain]
    weights = {
        "by_meaning": _fit(prompts, evidence, chatter),
        "by_words": _fit(plain, words, chatter),
        "specificity": _direction(prompts),
    }
    lines = [f'"{name}": {json.dumps(each.round(3).tolist())}' for name, each in weights.items()]
    odds.WEIGHTS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    print(*lines[:2], sep="\n")


def _prompts(corpora: list[Path], *, with_model: bool) -> tuple[list[Prompt], int]:
    """The prompts that reach the gate, and how many empty ones are chatter and do not."""
    prompts, chatter = [], 0
    for corpus, (library, queries) in enumerate(libraries(corpora, with_model)):
        for row in queries:
            if is_chatter(row["query"]):
                chatter += not row["relevant"]
                continue
            query = Query.of(row["query"], library.workspace.runtime.meaning())
            with library.workspace.reading() as access:
                found = search_memories(access.tables, access.view, query, CANDIDATES)
            vector = query.vector and np.frombuffer(query.vector, "<f4")
            prompts.append(Prompt(corpus, vector, found, row["relevant"]))
    return prompts, chatter


def _direction(prompts: list[Prompt]) -> np.ndarray:
    vectors = np.array([each.vector for each in prompts], float)
    needs = np.array([bool(each.relevant) for each in prompts], float)
    centred = vectors - vectors.mean(axis=0)
    spread = centred.T @ centred + RIDGE * np.eye(vectors.shape[1])
    direction = np.linalg.solve(spread, centred.T @ (needs - needs.mean()))
    return np.append(direction, -vectors.mean(axis=0) @ direction)


def _fit(
    prompts: list[Prompt], evidence: list[list[tuple[float, ...]]], chatter: int
) -> np.ndarray:
    """Choosing among the candidates and "nothing", with the gate then moved to SILENCE."""
    problems = []
    for prompt, rows in zip(prompts, evidence, strict=True):
        grades = [prompt.relevant.get(str(each.record.ref), 0) ** 3 for each in prompt.found]
        if rows:
            choices = np.array([*rows, np.zeros(len(rows[0]))])
            problems.append((choices, np.array([*grades, not any(grades)], float), 1.0))
    weights = fit_softmax(problems, 1e-5)
    best = [
        max((np.dot(row, weights) for row in rows), default=-99.0)
        for prompt, rows in zip(prompts, evidence, strict=True)
        if not prompt.relevant
    ]
    weights[-1] -= np.quantile([*best, *[-99.0] * chatter], SILENCE)
    return weights


if __name__ == "__main__":
    main()
