"""The benchmarks' own arithmetic and plumbing. Nothing here is timed."""

import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

from afterword.api.evaluation import LabelledQuery
from benchmarks import corpora, engine, libraries, plot, quality, report, sandbox, timing, vectors
from benchmarks.corpora import Corpus
from benchmarks.peers.bm25 import Bm25
from benchmarks.peers.quality import best_threshold, measure_baseline
from benchmarks.workload import Workload

MEMORIES = [
    {"ref": "port", "title": "Staging", "text": "The gateway listens on port 8443."},
    {"ref": "vat", "text": "Invoices are rounded per line, never on the total."},
    {"ref": "zh", "text": "数据库迁移必须先在预发环境执行。"},
]
CASES = [
    LabelledQuery("staging gateway port", {"port": 2, "vat": 1}, "direct"),
    LabelledQuery("zebra", {}, "far"),
]
SHOP = Corpus("shop", MEMORIES, CASES)


@pytest.fixture(autouse=True)
def cache(tmp_path, project, monkeypatch):
    monkeypatch.setattr(sandbox, "CACHE", tmp_path / "cache")
    for module in (libraries, engine, timing):
        monkeypatch.setattr(module, "PROJECT", project)


@pytest.fixture(scope="module")
def workload():
    return Workload({})


def test_bm25_stems_english_and_cuts_chinese():
    index = Bm25({each["ref"]: corpora.plain_text(each) for each in MEMORIES})
    found = [[ref for ref, _ in index.search(q, 5)] for q in ("rounding an invoice", "迁移", "the")]
    assert found == [["vat"], ["zh"], []]


def test_a_peer_gets_the_lowest_threshold_that_is_silent_enough():
    assert best_threshold(range(50, 0, -1)) == 45
    assert best_threshold([3, 1, 2]) == 3


def test_percentiles_are_times_that_were_seen():
    samples = range(20, 0, -1)
    assert [timing.milliseconds(samples, p) for p in (50, 95, 100)] == [10_000, 19_000, 20_000]


def test_generated_history_is_reproducible_and_never_repeats(workload):
    messages = list(workload.writer("a").messages(2000))
    texts = [message["text"] for message in messages]
    assert messages == list(workload.writer("a").messages(2000))
    assert len(set(texts)) == len(texts)
    assert 0.02 < np.mean([bool(re.search("[\u4e00-\u9fff]", text)) for text in texts]) < 0.4
    assert sum(map(len, texts[1::2])) > 3 * sum(map(len, texts[::2]))
    assert 10 < np.mean([*Counter(message["session"] for message in messages).values()]) < 60


def test_the_vocabulary_keeps_growing(workload):
    texts = [message["text"] for message in workload.writer("a").messages(4000)]
    earlier, later = (set(" ".join(part).split()) for part in (texts[:3000], texts[3000:]))
    assert len({word for word in later - earlier if word.isascii()}) > 200


def test_synthetic_vectors_are_as_close_as_real_ones():
    anchors = np.random.default_rng(1).normal(1.5, 1, (200, 64))
    anchors /= np.linalg.norm(anchors, axis=1, keepdims=True)
    mixer = vectors.Mixer(anchors)
    mixed = np.array([np.frombuffer(mixer.vector(), "<f4") for _ in anchors])
    assert np.linalg.norm(mixed, axis=1) == pytest.approx(1, abs=1e-5)
    assert (mixed @ mixed.T).mean() == pytest.approx((anchors @ anchors.T).mean(), abs=0.02)


def test_held_out_corpora_form_a_set_of_their_own(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        sandbox.write_records(tmp_path / name / "queries.jsonl", [{"query": "q", "relevant": {}}])
    (tmp_path / "HELD_OUT").write_text("# not one\ntwo\n", encoding="utf-8")
    names = {name: [x.name for x in each] for name, each in corpora.own_sets(tmp_path).items()}
    assert names == {corpora.OWN_TUNED: ["one"], corpora.OWN_HELD_OUT: ["two"]}


def test_small_libraries_ask_each_need_once_and_padding_never_takes_a_ref():
    chat = Corpus("chat", [{"ref": "port", "session": "s", "role": "user", "text": "Hi"}], [])
    variants = quality.gate_variants({"coding": [SHOP], "chat": [chat]}, 1)
    assert [corpus.cases for corpus in variants["1 memory"]] == [CASES, CASES[1:], CASES[1:]]
    (padded,) = variants["with 1 other memories"]
    assert len({record["ref"] for record in padded.records}) == 4
    assert not any(map(corpora.is_message, padded.records))


def test_figures_reach_the_table_and_the_plot():
    baseline = measure_baseline({"coding": [SHOP], "locomo": [SHOP]})["BM25"]
    systems = {quality.WITH_MODEL: baseline, "a <peer>": baseline}
    table = report.quality(systems)
    assert "| coding | needed memory injected | 100.0 | 100.0 | ≥ 80 |" in table
    assert "| locomo | recall@10 | 50.0 | 50.0 | ≥ 81 **missed** |" in table
    assert {"a <peer>", "50.0"} <= {*ElementTree.fromstring(plot.draw(systems, None)).itertext()}


def test_the_engine_and_the_command_are_driven_in_a_library_apart(home):
    with libraries.holding(MEMORIES, model=False) as library, engine.running() as started:
        started.hello()
        started.turn("Which port does the staging gateway listen on?")
        started.save("Releases are cut on Thursdays.")
        assert (started.found, library.status().memories) == (1, 4)
        assert timing.heavy_imports("recall", "gateway") == set()
    assert list(home.iterdir()) == []
