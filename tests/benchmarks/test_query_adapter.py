"""The low-rank adapter for query embeddings, and its fitting."""

import numpy as np
import pytest
from support.models import write_tiny_model

from afterword.maintenance.model_setup import install
from afterword.recall.query import Query
from afterword.recall.query_adapter import adapt_query, apply_adapter
from afterword.recall.search import search_memories
from afterword.settings import DEFAULT_MODEL
from benchmarks import libraries
from benchmarks.corpora import OWN, Corpus
from benchmarks.fit_query_adapter import TrainingSet, fit_query_adapter


def test_a_fitted_adapter_finds_what_prompts_need_but_do_not_say():
    chance = np.random.default_rng(0)
    common, *directions = np.linalg.qr(chance.standard_normal((64, 64)))[0]
    symptoms, causes = np.array(directions[:8]), np.array(directions[8:16])

    def vectors(subjects):
        return 0.9 * common + 0.4 * subjects + 0.01 * chance.standard_normal(subjects.shape)

    def found(prompts):
        return np.argmax(prompts @ vectors(causes).T, axis=1).tolist()

    adapter = fit_query_adapter(
        [
            TrainingSet(vectors(symptoms), vectors(causes), np.zeros((8, 8)), np.eye(8))
            for _ in range(30)
        ]
    )
    prompts = vectors(symptoms).astype("<f4")
    moved = np.array(
        [np.frombuffer(apply_adapter(each.tobytes(), adapter), "<f4") for each in prompts]
    )
    assert found(moved) == list(range(8)) != found(prompts)
    usual = vectors(causes).mean(axis=0)
    assert moved @ usual == pytest.approx(prompts @ usual, abs=0.01)


def test_the_shipped_adapter_ranks_a_held_out_project_better(with_model, library):
    corpus = Corpus.read(OWN / "infra")
    libraries.load(library, corpus.records)
    cases = [x for x in corpus.cases if x.group in ("paraphrase", "cross-language", "routine")]
    queries = [Query.of(case.query, library.workspace.runtime.embedder()) for case in cases]

    def reciprocal_rank(query, case):
        with library.workspace.read() as txn:
            found = search_memories(txn.tables, txn.view, query, 60)
        ranks = [n for n, x in enumerate(found, 1) if x.record.ref in case.relevant]
        return 1 / ranks[0] if ranks else 0

    plain = sum(map(reciprocal_rank, queries, cases))
    assert sum(map(reciprocal_rank, map(adapt_query, queries), cases)) > plain


@pytest.mark.parametrize("name", ["someone/other", DEFAULT_MODEL])
def test_another_model_is_used_as_it_is_under_any_name(library, tmp_path, monkeypatch, name):
    monkeypatch.setenv("AFTERWORD_MODEL", name)
    install(library.workspace.runtime, write_tiny_model(tmp_path / "tiny", seed=1), None)
    query = Query.of("add a migration", library.workspace.runtime.embedder())
    assert query.vector
    assert adapt_query(query).vector == query.vector
