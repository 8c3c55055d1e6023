"""A tiny corpus with first moves, through the real installed hooks."""

import pytest

from benchmarks import report, sandbox
from benchmarks.corpora import Corpus
from benchmarks.replay import first_moves

MEMORIES = [
    {"ref": "rule", "text": "Never squash commits.", "pinned": True},
    {"ref": "port", "text": "The staging gateway listens on port 8443."},
    {"ref": "lock", "text": "reserveStock must take pg_advisory_xact_lock on the warehouse first."},
]
QUERIES = [
    {"query": "tidy up this branch", "relevant": {"rule": 1}},
    {"query": "which port does the staging gateway listen on?", "relevant": {"port": 1}},
    {"query": "two people bought the last teapot", "relevant": {"lock": 1}},
    {"query": "thanks", "relevant": {}},
]
MOVES = [
    {"line": 1, "say": "", "command": ""},
    {
        "line": 3,
        "say": "I'll check whether reserveStock takes a lock on the warehouse first.",
        "command": "rg -n 'reserveStock|pg_advisory_xact_lock'",
    },
]


@pytest.mark.usefixtures("models_dir")
def test_a_memory_counts_from_the_start_the_prompt_or_the_move(tmp_path):
    for name, records in (("memories", MEMORIES), ("queries", QUERIES), ("first-moves", MOVES)):
        sandbox.write_records(tmp_path / f"{name}.jsonl", records)

    figures = first_moves.measure({"coding": [Corpus.read(tmp_path)]})

    table = report.moves(figures)
    assert "| coding | all | 3 | needed memory injected | 66.7 | 100.0 | ≥ 92 |" in table
    assert "| coding | all | 1 | silent on empty prompts | 100.0 | 100.0 | ≥ 90 |" in table
