"""The term index."""

import pytest

from afterword.store import search_index
from afterword.store.search_index import compact


@pytest.fixture
def tables(library):
    with library.workspace.runtime.database.write(create=True) as tables:
        yield tables


def test_batched_documents_can_be_found_and_removed_meanwhile(tables):
    index = tables.memories.index
    with index.batch():
        index.add(1, ["quokka"])
        index.remove([1])
        index.add(2, ["quokka"])
        assert index.postings("quokka") == [2]
        index.add(3, ["quokka"])
        assert index.document_frequencies(["quokka"]) == {"quokka": 2}
        index.add(4, ["quokka"])
    assert index.postings("quokka") == [2, 3, 4]


def test_batched_documents_share_a_segment(tables):
    with tables.memories.index.batch():
        for doc in (1, 2, 3):
            with tables.savepoint():
                tables.memories.index.add(doc, ["quokka"])
    with tables.savepoint():
        assert tables.connection.execute("SELECT count(*) FROM memory_terms_idx").get == 1


def test_a_block_that_fails_writes_nothing_later(tables):
    index = tables.memories.index
    with pytest.raises(ValueError, match="malformed"), index.batch():
        index.add(1, ["quokka"])
        raise ValueError("malformed")
    index.add(2, ["quokka"])
    assert index.postings("quokka") == [2]


@pytest.fixture
def merging(monkeypatch):
    """Compact even a small index by merging its segments."""
    monkeypatch.setattr(search_index, "_LARGE_INDEX_PAGES", 4)


def test_compacting_drops_deleted_terms_whatever_levels_the_segments_are_on(tables, merging):
    index, docs = tables.memories.index, range(2, 2000)
    index.add(1, ["wombat"])
    for merges in range(4):
        with tables.savepoint(), index.batch():
            for doc in docs:
                index.add(doc, ["quokka", f"pen{doc**5}"])
        for _ in range(merges):
            with tables.savepoint():
                compact(tables.connection, "memory")
        index.remove(docs)
        blocks = tables.connection.execute("SELECT block FROM memory_terms_data").fetchall()
        assert not any(b"quokka" in block for (block,) in blocks)
    assert index.postings("wombat") == [1]


def test_compacting_drops_deleted_terms_from_the_keys_of_a_single_segment(tables, merging):
    def keys():
        query = "SELECT count(*) FROM memory_terms_idx WHERE instr(term, CAST('quokka' AS BLOB))"
        with tables.savepoint():
            return tables.connection.execute(query).get

    index = tables.memories.index
    with tables.savepoint(), index.batch():
        index.add(1, [f"quokka{number}" for number in range(3000)])
        index.add(2, ["wombat", *(f"wombat{number}" for number in range(3000))])
    compact(tables.connection, "memory")
    index.remove([1])
    assert keys()
    compact(tables.connection, "memory")
    assert (keys(), index.postings("wombat"), index.postings("0")) == (0, [2], [])
