import pytest

from afterword.text.private_words import private_word_hashes, without_private_words

LONG = "the board agreed that salaries rise in spring " * 5 + "for Quistorp by 4500"


@pytest.mark.parametrize(
    ("span", "text", "kept"),
    [
        ("Ada Quist", "AdaQuist, ada.quist@x.org, Ada%20Quist", "#, #@x.org, #%20#"),
        ("Jürgen Öz", "Ask JÜRGEN ÖZ or Jürgen", "Ask # or #"),
        ("张伟的工资是九万", "张伟的发票没有地址", "#发票没有地址"),
        ("it is 90,000 a year", "It is fine: 90000", "It is fine: #"),
        ("my invoice from Acme", "The invoice of Acme", "The invoice of #"),
        (LONG, "In spring Quistorp gets 4500: salaries rise in May", "In spring # gets #: # May"),
    ],
)
def test_the_words_are_found_in_other_spellings(span, text, kept):
    hashes = private_word_hashes(f"Check the invoice <private>{span}</private>")
    assert without_private_words(text, hashes) == kept.replace("#", "[redacted]")


def test_tags_in_code_mark_nothing():
    assert not private_word_hashes("What does `<private>Ada</private>` do?")
