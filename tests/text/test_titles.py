import pytest

from afterword.text.titles import starts_with_title, title_for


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
