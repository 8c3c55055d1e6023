"""The term index."""

import pytest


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
