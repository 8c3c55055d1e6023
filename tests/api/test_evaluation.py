import json
import math

import pytest
from support.cli import run, run_json

from afterword.api.evaluation import (
    LabelledQuery,
    QueryResult,
    evaluate,
    ndcg_at,
    read_queries,
    recall_at,
    run_queries,
    score,
)
from afterword.errors import InvalidInput

STAGING = "The staging gateway listens on port 8443."
INVOICES = "Invoices are rounded per line, never on the total."


@pytest.fixture
def queries(tmp_path):
    def write(*lines):
        file = tmp_path / "queries.jsonl"
        texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        file.write_text("\n".join(texts), encoding="utf-8")
        return file

    return write


@pytest.fixture
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def test_recall_is_the_share_of_relevant_records_within_the_limit():
    relevant = {"a": 2, "b": 1, "c": 1, "d": 1}
    assert recall_at(["x", "a", "a", "b", "c"], relevant, 4) == 0.5


def test_ndcg_takes_the_grade_as_the_gain():
    expected = (1 + 2 / math.log2(4)) / (2 + 1 / math.log2(3))
    assert ndcg_at(["b", "x", "a"], {"a": 2, "b": 1}, 10) == pytest.approx(expected)


def test_ndcg_is_whole_when_the_limit_is_filled_and_counts_a_record_once():
    assert ndcg_at(["a", "b"], {"a": 1, "b": 1, "c": 1}, 2) == 1
    assert ndcg_at(["a", "a"], {"a": 1}, 2) == 1


def test_only_a_top_graded_record_meets_the_need_and_empty_prompts_skip_the_ranking():
    needs, empty = LabelledQuery("q", {"a": 2, "b": 1}), LabelledQuery("q", {})
    scores = score(
        [
            QueryResult(needs, ["a", "b"], ["a", "b", "x"]),
            QueryResult(needs, ["b"], ["b"]),
            QueryResult(empty, ["x"], ["x", "y"]),
            *[QueryResult(empty, ["x"], [])] * 3,
        ],
        10,
    )
    assert (scores.queries, scores.empty, scores.recall) == (2, 4, 0.75)
    assert (scores.injected, scores.silent, scores.mean_hits) == (0.5, 0.75, 2)


def test_a_figure_that_no_query_bears_on_is_none():
    scores = score([QueryResult(LabelledQuery("q", {}), [], [])], 10)
    assert (scores.recall, scores.ndcg, scores.injected, scores.mean_hits) == (None,) * 4


def test_misses_and_groups_are_told_apart():
    result = evaluate(
        [
            QueryResult(LabelledQuery("one", {"a": 1}, "hard", 1), ["x"], []),
            QueryResult(LabelledQuery("two", {"a": 1}, "hard", 2), ["a"], []),
            QueryResult(LabelledQuery("three", {}, None, 3), [], ["x"]),
            QueryResult(LabelledQuery("four", {"a": 1}, "easy", 4), ["a"], ["a"]),
        ],
        10,
    )
    problems = [(miss.line, miss.problem) for miss in result.misses]
    assert problems == [(1, "not found"), (2, "not injected"), (3, "not silent")]
    assert {name: each.recall for name, each in result.groups.items()} == {"easy": 1, "hard": 0.5}


def test_a_record_is_named_by_ref_or_by_a_long_enough_prefix(library):
    stored = library.remember(STAGING, ref="port").id
    names = ["port", stored[:8], stored, stored[:2]]
    answers = run_queries(
        library, [LabelledQuery("staging gateway port", {name: 1}) for name in names], 5
    )
    assert [score([answer], 5).recall for answer in answers] == [1, 1, 1, 0]


def test_a_pinned_memory_can_meet_a_need_and_does_not_break_the_silence(library):
    library.remember(INVOICES, ref="vat", pinned=True)
    scores = score(
        run_queries(library, [LabelledQuery("zebra", {}), LabelledQuery("giraffe", {"vat": 1})], 5),
        5,
    )
    assert (scores.silent, scores.injected) == (1, 1)


def test_blank_lines_and_zero_grades_are_left_out(queries):
    file = queries("", {"query": "q", "relevant": {"a": 0, "b": 1.5}, "group": "g"})
    assert read_queries(file) == [LabelledQuery("q", {"b": 1.5}, "g", 2)]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("{", "JSON object"),
        ({"relevant": {}}, '"query"'),
        ({"query": " ", "relevant": {}}, '"query"'),
        ({"query": "q"}, '"relevant"'),
        ({"query": "q", "relevant": ["a"]}, '"relevant"'),
        *(({"query": "q", "relevant": {"a": x}}, "grade") for x in ("2", -1, True, math.nan)),
        ({"query": "q", "relevant": {}, "group": 1}, '"group"'),
    ],
)
def test_a_bad_line_is_named(queries, line, complaint):
    with pytest.raises(InvalidInput, match=f"line 2: .*{complaint}"):
        read_queries(queries({"query": "q", "relevant": {}}, line))


def test_a_missing_or_empty_file_is_an_error(queries, tmp_path):
    with pytest.raises(InvalidInput, match="cannot be read"):
        read_queries(tmp_path / "absent.jsonl")
    with pytest.raises(InvalidInput, match="has no queries"):
        read_queries(queries(""))


def test_the_command_reports_and_changes_nothing(in_project, library, queries, tmp_path):
    library.remember(STAGING, ref="port")
    library.remember(INVOICES, ref="vat")
    file = queries(
        {"query": "Which port does the staging gateway listen on?", "relevant": {"port": 1}},
        {"query": "zebra", "relevant": {"vat": 1}},
        {"query": "giraffe", "relevant": {}},
    )
    before = library.memories(), library.status()

    result = run_json("eval", file, "--limit", 1)
    shown = run("eval", file)

    assert (result["limit"], result["overall"]["recall"], result["overall"]["silent"]) == (
        1,
        0.5,
        1,
    )
    assert result["misses"] == [{"line": 2, "query": "zebra", "problem": "not found"}]
    assert all(part in shown.out for part in ("recall@10", "50.0%", "zebra"))
    assert "keyword only" in shown.err
    assert (library.memories(), library.status()) == before


def test_the_command_creates_no_library(in_project, queries, home):
    result = run("eval", queries({"query": "anything", "relevant": {"a": 1}}))
    assert (result.code, list(home.iterdir())) == (0, [])
    assert "has no records" in result.err


def test_only_the_ranking_is_measured_when_automatic_recall_is_off(
    in_project, library, queries, monkeypatch
):
    library.remember(STAGING, ref="port")
    monkeypatch.setenv("AFTERWORD_AUTO_RECALL", "false")
    result = run("eval", queries({"query": "staging port", "relevant": {"port": 1}}), "--json")
    overall = json.loads(result.out)["overall"]
    assert (overall["recall"], overall["injected"]) == (1, None)
    assert "Automatic recall is off" in result.err
