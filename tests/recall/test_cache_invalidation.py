"""An open library's in-memory caches are invalidated when the data changes."""

import shutil
from datetime import timedelta

import numpy as np
import pytest
from support.library import message, texts

import afterword
from afterword.recall.vectors import VectorCache, quantize
from afterword.records import HOLD_TIME, now
from afterword.store.cache import QueryCache
from afterword.store.search_index import StoredVector

MONEY, ASKED = "Payments go through Stripe", "how do we get paid"


def test_the_memo_follows_versions_and_is_bounded():
    memo = QueryCache()
    assert [memo.get("a", v, lambda n=n: n) for n, v in enumerate("xxy")] == [0, 0, 2]
    for key in range(100):
        memo.get(key, 0, int)
    assert memo.get("a", "y", lambda: "anew") == "anew"


def test_another_writer_is_seen_at_once(lanes, library, project):
    library.remember("Fonts are bundled")
    assert MONEY not in texts(library.recall("Stripe"))
    with afterword.open(project) as other:
        memory = other.remember(MONEY)
        for change in (other.forget, other.restore, other.purge):
            assert (MONEY in texts(library.recall("Stripe"))) == (change != other.restore)
            change(memory.id)
    assert MONEY not in texts(library.recall("Stripe"))


def test_a_rollback_leaves_nothing_in_the_memo(library):
    memory = library.remember(MONEY)

    def fail_midway():
        with library.workspace.write() as txn:
            txn.tables.memory_writer.purge(txn.find(memory.id), txn.stamp)
            assert not txn.tables.memories.sizes(txn.view)
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail_midway()
    library.remember("Stripe pays out weekly")
    assert len(library.recall("Stripe")) == 2


def test_time_alone_expires_a_memory_and_ends_a_hold(library, agent, monkeypatch):
    library.remember("Stripe is in test mode", expires=(now() + timedelta(days=2)).isoformat())
    assert agent.hold(MONEY).status == "held"
    for wait, count in ((timedelta(), 1), (HOLD_TIME * 2, 2), (timedelta(days=3), 1)):
        for module in ("visibility", "memory_queries"):
            monkeypatch.setattr(f"afterword.store.{module}.now", lambda wait=wait: now() + wait)
        assert len(library.recall("Stripe")) == count
    assert texts(library.recall("Stripe")) == [MONEY]


@pytest.mark.parametrize("how", ["an older copy", "a new one"])
def test_vectors_do_not_outlive_their_library(with_model, library, tmp_path, how):
    runtime = library.workspace.runtime
    places = runtime.locations
    library.remember("Lint with ruff")
    runtime.database.close()
    shutil.copy(places.library, tmp_path / "copy")
    library.remember("Fonts are bundled with the app")
    assert library.recall("fonts")
    runtime.database.close()
    if how == "an older copy":
        (tmp_path / "copy").replace(places.library)
    else:
        places.library.unlink()
        places.device.unlink()
        library.remember("Lint with ruff")
    library.remember(MONEY)
    assert texts(library.recall(ASKED))[0] == MONEY


@pytest.mark.parametrize("how", ["forget", "purge"])
def test_removed_messages_take_no_slot(with_model, library, load, how):
    wanted = "customers settle their bills through Stripe"
    crowd = (message(f"how do we get paid, take {n}", session="crowd") for n in range(60))
    load(message(wanted), *crowd)
    assert wanted not in texts(library.recall(ASKED))
    getattr(library.history, how)("crowd")
    assert texts(library.recall(ASKED)) == [wanted]


def test_a_large_corpus_is_ranked_as_a_small_one_and_loses_deleted_vectors(
    with_model, library, load, project, monkeypatch
):
    load(
        message(MONEY),
        *(message(f"Build {n} of the docs took {n} s", session="ci") for n in range(120)),
    )
    whole = texts(library.recall(ASKED))
    assert whole[0] == MONEY
    monkeypatch.setattr("afterword.recall.vectors._MAX_RESIDENT", 10)
    with afterword.open(project) as large:
        assert texts(large.recall(ASKED)) == whole
    cache = VectorCache(with_model.id, with_model.dimensions, None)
    with library.workspace.runtime.database.write() as tables:
        cache.refresh(index := tables.corpus("message").index)
        (row, *_), (doc, *_), _ = next(index.vectors_between(with_model.id, 0, 1))
        vector, stored = cache.vector_of(doc), index.vectors_in_rows([row]).vectors
        assert list(cache.nearest(vector, np.arange(121), 1)) == [doc]
        index.remove_vectors(doc)
        assert (cache.vector_of(doc), cache.cosines(vector, cache.rows_of([doc]))) == (None, {})
        index.add_vectors(with_model.id, [StoredVector(doc, stored)])
        cache.refresh(index)
        assert cache.vector_of(doc) == vector


def test_the_sign_bit_pass_agrees_with_an_exact_scan():
    random = np.random.default_rng(1)

    def like(topics):
        # Like a model's vectors, they share a large mean and cluster around topics.
        vectors = lean + topics + random.normal(size=topics.shape)
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("<f4")

    lean, topics = 2.5 * random.normal(size=384), 0.6 * random.normal(size=(300, 384))
    vectors = like(topics[random.integers(300, size=10_000)])

    class Rows:
        last = 0

        def last_vector_row(self):
            return self.last

        def vectors_between(self, _, after, last):
            block = b"".join(quantize(x.tobytes()) for x in vectors[after:last])
            yield range(after, last), range(after, last), block

        def vectors_in_rows(self, rows):
            return rows, rows, b"".join(quantize(x.tobytes()) for x in vectors[rows])

    cache, index = VectorCache("model", 384, None), Rows()
    for index.last in (3000, 7000, 10_000):
        cache.refresh(index)
    allowed, agreed = np.arange(1000, 10_000), 0
    for query in like(topics[:30]):
        found = cache.nearest(query.tobytes(), cache.rows_of(allowed.tolist()), 20)
        exact = allowed[np.argsort(-(vectors[allowed] @ query))[:10]]
        assert min(found) >= 1000
        assert list(found.values()) == pytest.approx(vectors[list(found)] @ query, abs=0.003)
        agreed += len(found.keys() & exact.tolist())
    assert agreed >= 297
