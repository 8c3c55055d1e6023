"""A release whose analyzer differs reindexes the library, and an older one leaves it alone."""

import os
from contextlib import closing, contextmanager

import pytest
from support.history import faults, sql
from support.library import texts

from afterword.files import try_lock
from afterword.maintenance import launcher, repair
from afterword.store import cipher, index_state, reindex, reindex_job
from afterword.store.search_index import SearchIndex
from afterword.text import entities, synonyms, tokenize
from afterword.text.caches import clear_caches

WORDS = "The wombat sleeps under the quokka"
# Each finds nothing before the edit: a stop word, and a new synonym of "wombat".
QUERIES = ("under", "marsupial")


def clear_all_caches():
    clear_caches()
    for each in (synonyms._synonym_table, entities._plain_words, entities._ordinary_words):
        each.cache_clear()


@contextmanager
def next_release(library, folder):
    """Edit the synonyms, the stop words and the entity rules, and append a digest."""
    (folder / "synonyms.txt").write_text("wombat, marsupial\n", encoding="utf-8")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(synonyms, "__file__", str(folder / "synonyms.py"))
            patch.setattr(tokenize, "STOP_WORDS", tokenize.STOP_WORDS - {"under"})
            patch.setattr(entities, "_PRODUCTS", entities._PRODUCTS + " quokka")
            patch.setattr(index_state, "ANALYZER_DIGESTS", (*index_state.ANALYZER_DIGESTS, "next"))
            clear_all_caches()
            library.workspace.runtime.database.close()  # Another release is another process.
            yield
    finally:
        clear_all_caches()


@pytest.fixture
def database(library, monkeypatch):
    monkeypatch.setattr("afterword.store.batched_write._PAUSE_SECONDS", 0)
    monkeypatch.setattr(launcher, "start", lambda locations: None)
    library.remember(WORDS)
    return library.workspace.runtime.database


def state(library):
    return sql(library, "SELECT DISTINCT analyzer, stale_from FROM index_state")


def test_every_corpus_is_reindexed_and_keeps_its_vectors(library, database, past, tmp_path):
    past.session((f"Why is it so? {WORDS}.", f"{WORDS}, because the burrow there stays cool."))
    (wiki := tmp_path / "wiki").mkdir()
    (wiki / "zoo.md").write_text(f"# Zoo\n\n{WORDS} at noon.", encoding="utf-8")
    library.sources.add_folder(wiki)
    library.update(library.memories()[0].id, text=f"{WORDS} all day")
    vector = "SELECT NULL, doc, 'some model', x'0000803f01' FROM memories"
    sql(library, f"INSERT INTO memory_vectors {vector}")
    assert [library.recall(each) for each in QUERIES] == [[], []]
    with next_release(library, tmp_path):
        found = {hit.id for hit in library.recall("quokka")}
        assert len(found) > 2 and faults(library) == []
        assert any("were not compared" in check.detail for check in library.doctor())
        reindex_job.reindex_outdated(database)
        assert state(library) == [("next", None)] and faults(library) == []
        assert {hit.id for hit in library.recall("under")} == found
        assert {hit.kind for hit in library.recall("marsupial")} >= {"fact", "page"}
        assert ("quokka", 2) in [(x.name, x.records) for x in library.graph().entities]
        assert sql(library, "SELECT 1 FROM excerpt_terms WHERE terms LIKE '%+wombat%'")
        assert sql(library, "SELECT count(*) FROM memory_vectors") == [(1,)]


def test_an_interrupted_job_leaves_a_whole_index_and_resumes(
    library, database, tmp_path, monkeypatch
):
    library.remember("A numbat digs under the quokka")
    monkeypatch.setattr(reindex_job, "_WRITE_SECONDS", 0)
    monkeypatch.setattr(reindex, "_UPDATE_BATCH_SIZE", 1)
    replace, written = SearchIndex.replace_terms, []

    def crash_in_second(index, terms_by_doc):
        replace(index, terms_by_doc)
        written.extend(terms_by_doc)
        if len(written) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(SearchIndex, "replace_terms", crash_in_second)
    with next_release(library, tmp_path):
        with pytest.raises(KeyboardInterrupt):
            reindex_job.reindex_outdated(database)
        assert texts(library.recall("under")) == [WORDS]
        assert len(library.recall("quokka")) == 2 and faults(library) == []
        reindex_job.reindex_outdated(database)
        assert len(library.recall("under")) == 2 and faults(library) == []
    assert written[2:] == written[1:2]


def test_an_older_release_never_reindexes_and_what_it_adds_is_reindexed(
    library, database, tmp_path
):
    with next_release(library, tmp_path):
        reindex_job.reindex_outdated(database)
    library.remember("A numbat digs under the quokka")
    reindex_job.reindex_outdated(database)
    newest = sql(library, "SELECT max(doc) FROM memories")[0][0]
    assert set(state(library)) == {("next", None), ("next", newest)}
    assert len(library.recall("quokka")) == 2 and faults(library) == []
    with next_release(library, tmp_path):
        assert texts(library.recall("under")) == [WORDS]
        reindex_job.reindex_outdated(database)
        assert len(library.recall("under")) == 2 and faults(library) == []


def test_a_library_that_is_made_or_repaired_is_current(library, tmp_path):
    with next_release(library, tmp_path):
        library.remember(WORDS)
        assert state(library) == [("next", None)]
    repair.rebuild(library.workspace, None)
    assert state(library) == [(index_state.ANALYZER_DIGESTS[-1], None)]


def test_a_search_starts_the_job_once_and_takes_no_lock(library, database, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(launcher, "start", started.append)
    library.recall("quokka")
    assert not started
    path, before = database.locations.library, state(library)
    with (
        next_release(library, tmp_path),
        closing(cipher.connect(path, database.working_key())) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        assert [texts(library.recall("quokka")) for _ in range(2)] == [[WORDS]] * 2
        assert len(started) == 1
        os.utime(path.with_name("reindex-check"), (0, 0))
        library.recall("quokka")
        assert len(started) == 2
        with try_lock(path.with_name("reindex.lock")):
            reindex_job.reindex_outdated(database)
    assert state(library) == before


def test_a_read_only_library_is_searched_as_it_is(library, database, tmp_path, monkeypatch):
    def read_only(*arguments):
        raise cipher.UNWRITABLE_ERRORS[0]

    database.close()
    monkeypatch.setattr(cipher, "connect", read_only)
    with next_release(library, tmp_path):
        assert texts(library.recall("quokka")) == [WORDS]
        assert database.read_only_reason() and not database.has_outdated_index
