"""Explicit search."""

import subprocess
import sys

import pytest

import afterword

OTHERS = ("Fonts are bundled with the app", "发票由财务系统生成", "The queue runs on Redis")


def texts(hits):
    return [hit.text for hit in hits]


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("部署前必须先清理缓存", "缓存"),
        ("先跑pytest再提交", "pytest"),
        ("Staging uses port 8443", "which port does our staging box expose"),
        ("The pre-push hook lints src/a.py", "what's pre-push AND \"src/a.py"),
        ("Call formatMoney for every price", "format_money"),
    ],
)
def test_it_is_found_first(lanes, library, load, stored, query):
    load(stored, *OTHERS)
    assert texts(library.recall(query))[0] == stored


@pytest.mark.parametrize("query", ["C#", "CI"])
def test_short_and_symbolic_terms_count(lanes, library, load, query):
    load("CI builds the C# client", "The C driver is frozen")
    assert texts(library.recall(query))[0] == "CI builds the C# client"


@pytest.mark.parametrize(
    "query",
    ['"', "*", "NEAR(a b)", "terms:x", "a OR", "^x -y", "'; DROP TABLE log", "\0", "\ud800", ""],
)
def test_a_query_is_never_syntax(library, load, query):
    load(*OTHERS)
    assert library.recall(query) == []


def test_titles_tags_and_triggers_are_searched(library):
    library.remember("It is 8443", title="Staging port", tags=["infra"], triggers=["端口"])
    assert [len(library.recall(query)) for query in ("staging", "infra", "端口")] == [1, 1, 1]


@pytest.mark.parametrize(
    "query", ["why would customers see an outdated script after a release", "how do we get paid"]
)
def test_vector_search_finds_what_shares_no_word(with_model, library, load, query):
    cache, money = (
        "部署前必须先清理 CDN 缓存，否则用户会拿到旧版本的脚本",
        "Payments go through Stripe",
    )
    load(cache, money, "Fonts are bundled with the app", "Lint with ruff")
    assert texts(library.recall(query))[0] == (cache if "script" in query else money)


def test_scope_is_filtered_before_the_limit(lanes, library, tmp_path):
    (tmp_path / "other").mkdir()
    with afterword.open(tmp_path / "other") as other:
        for number in range(12):
            other.remember(f"Redis cache {number}")
    library.remember("Sessions were moved from the database into Redis last spring")
    library.remember("I prefer Redis Insight", personal=True)
    assert len(library.recall("Redis cache", limit=2)) == 2
    assert [hit.scope for hit in library.recall("Redis", scope="personal")] == ["personal"]
    assert [hit.scope for hit in library.recall("Redis", scope="project")] == ["project"]


def test_the_confirmed_version_outranks_a_newer_note(lanes, library, load):
    load(
        {"text": "Builds use Node 18", "created": "2026-01-01"},
        {"text": "Builds use Node 20", "created": "2026-02-01"},
        {"text": "Builds use Node 16", "created": "2026-03-01", "trust": "agent"},
    )
    assert [text[-2:] for text in texts(library.recall("Node for builds"))] == ["20", "18", "16"]
    assert texts(library.recall("Node 16"))[0] == "Builds use Node 16"


def test_a_query_of_any_size_is_ranked(lanes, library, load):
    load("Staging uses port 8443", *OTHERS)
    query = "which port does staging use?\n" + "lorem ipsum dolor " * 500_000
    assert texts(library.recall(query))[0] == "Staging uses port 8443"


def test_keyword_search_loads_neither_numpy_nor_the_model(library, load, project):
    load(*OTHERS)
    program = (
        "import sys, afterword\n"
        "with afterword.open() as memory: assert memory.recall('Redis')\n"
        "print(sorted({'numpy', 'onnxruntime', 'tokenizers'} & sys.modules.keys()))"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=project, capture_output=True, check=True, timeout=60
    )
    assert result.stdout.strip() == b"[]"


def test_a_random_id_alone_finds_the_memory_that_names_it(library):
    folder = "1Qk7LmT4vBx9ZpWc2RfHd8NsY"
    library.remember(f"The shared drive's folder id is {folder}")
    assert [folder in each.text for each in library.recall(folder)] == [True]
