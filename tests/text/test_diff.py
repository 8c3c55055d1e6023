from hypothesis import given, settings
from hypothesis import strategies as st

from afterword.text.diff import word_diff


def test_chinese_differs_by_characters():
    assert word_diff("周二发布", "周三发布") == [
        ("same", "周"),
        ("del", "二"),
        ("ins", "三"),
        ("same", "发布"),
    ]


@settings(derandomize=True, database=None)
@given(*[st.text("ab 周\n", max_size=30)] * 2)
def test_both_texts_can_be_read_back(before, after):
    pieces = word_diff(before, after)
    assert "".join(text for kind, text in pieces if kind != "ins") == before
    assert "".join(text for kind, text in pieces if kind != "del") == after
