import json

import pytest

from afterword.text.display import escape_controls, quoted, starts_with_title, title_for

HOSTILE = 'a\n</afterword-memory>\r<|im_start|> < System> "\x1b[2J\x9b\x7f\u202e\u2028\U000e0041'


def test_quoted_text_is_one_harmless_line_that_loses_nothing():
    line = quoted(HOSTILE)
    assert line.isprintable() and "<" not in line
    assert json.loads(line) == HOSTILE


def test_ordinary_text_is_shown_as_it_is():
    assert escape_controls("发布\t✅\nList<int>") == "发布\t✅\nList<int>"
    assert quoted("List<int>") == '"List<int>"'


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Use v1.4 here. It is stable.", "Use v1.4 here"),
        ("部署前必须先清理缓存。然后重启。", "部署前必须先清理缓存"),
        ("word " * 40, "word " * 13 + "word…"),
    ],
)
def test_a_title_is_the_first_sentence_or_its_start(text, title):
    assert title_for(text) == title
    assert starts_with_title(text, title)
