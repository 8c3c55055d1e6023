from afterword.text import caches
from afterword.text.caches import WordCache


def test_a_word_is_computed_once():
    computed = []
    cache = WordCache(computed.append)
    assert [cache[word] for word in ("one", "two", "one")] == [None] * 3
    assert computed == ["one", "two"]


def test_a_long_word_is_not_kept():
    cache = WordCache(len)
    assert cache["x" * 1000] == 1000
    assert not cache


def test_the_number_of_words_is_bounded(monkeypatch):
    monkeypatch.setattr(caches, "_MAX_WORDS", 3)
    cache = WordCache(int)
    assert [cache[str(n)] for n in range(10)] == list(range(10))
    assert len(cache) <= 3


def test_a_run_of_chinese_is_not_kept():
    cache = WordCache(len)
    assert [cache["以后都用中文回答"], cache["café"]] == [8, 4]
    assert list(cache) == ["café"]


def test_the_oldest_entry_is_evicted():
    entries = {}
    for value, key in enumerate("abac"):
        caches.put_bounded(entries, key, value, 2)
    assert entries == {"b": 1, "c": 3}
