import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterword.text.chunking import MAX_CHARACTERS, MarkdownChunk, chunk_markdown

PAGE = """\
---
title: Guide
---
Intro

# The *Guide*

## Use `make`
```sh
# not a heading
```

Setext
------
> # quoted

# Other
### Deep

Last
"""


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_a_page(mark, newline):
    assert chunk_markdown(mark + PAGE.replace("\n", newline)) == [
        MarkdownChunk("", "Intro", 4),
        MarkdownChunk("The Guide > Use make", "```sh\n# not a heading\n```", 9),
        MarkdownChunk("The Guide > Setext", "> # quoted", 15),
        MarkdownChunk("Other > Deep", "Last", 20),
    ]


@pytest.mark.parametrize("page", ["", " \n\n", "# Only\n## Headings", "---\na: 1\n---"])
def test_nothing_to_keep(page):
    assert chunk_markdown(page) == []


def test_an_opening_rule_is_not_front_matter():
    assert "Kept" in chunk_markdown("---\n\nKept\n\n---\nMore")[0].text


def test_a_long_section_is_cut_between_blocks():
    paragraph, fence = "a" * 1000, f"```\n{'b' * 400}\n\n{'c' * 400}\n```"
    assert chunk_markdown(f"# H\n{paragraph}\n\n{fence}") == [
        MarkdownChunk("H", paragraph, 2),
        MarkdownChunk("H", fence, 4),
    ]


def test_a_long_block_is_cut_between_lines():
    assert chunk_markdown(f"{'a' * 900}\n{'b' * 900}") == [
        MarkdownChunk("", "a" * 900, 1),
        MarkdownChunk("", "b" * 900, 2),
    ]


def test_a_long_line_is_cut_between_words_if_it_has_any():
    assert [len(section.text) for section in chunk_markdown("字" * 3200)] == [1500, 1500, 200]
    assert {word for one in chunk_markdown("eleven " * 500) for word in one.text.split()} == {
        "eleven"
    }


@settings(deadline=None)
@given(st.lists(st.sampled_from(["\n", "\n\n", " ", "> ", "```", "字" * 700, "word " * 90])))
def test_nothing_is_lost_and_every_piece_is_where_it_says(parts):
    page = "".join(parts)
    found = chunk_markdown(page)
    assert "".join("".join(one.text for one in found).split()) == "".join(page.split())
    for one in found:
        assert len(one.text) <= MAX_CHARACTERS
        assert one.text.split("\n")[0] in page.split("\n")[one.line - 1]
