import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterword.text.similarity import canonical, containment, dice_similarity, term_set
from afterword.text.tokenize import terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The builds were failing", ["build", "fail"]),
        ("C#, C++ and C", ["c#", "c++", "c"]),
        ("CI is at 1.4.", ["ci", "1.4"]),
        ("清理缓存", ["清", "理", "缓", "存", "清理", "理缓", "缓存"]),
        ("先跑pytest", ["先", "跑", "先跑", "pytest"]),
        ("ｐｙｔｅｓｔ　８４４３", ["pytest", "8443"]),
        ("Café", ["cafe"]),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected


@pytest.mark.parametrize("spelling", ["formatMoney", "format_money", "format-money", "FormatMoney"])
def test_an_identifier_gives_its_parts_and_its_whole(spelling):
    assert set(terms(spelling)) == {"format", "money", "formatmoney"}


def test_a_camel_case_name_is_found_in_lower_case():
    assert set(terms("postgresql")) <= set(terms("PostgreSQL"))


def test_a_hash_stays_whole():
    assert terms("9f86d081884c7d659a2feaa0") == ["9f86d081884c7d659a2feaa0"]


@settings(derandomize=True, database=None, max_examples=300)
@given(st.text())
def test_no_term_contains_a_space_or_a_quotation_mark(text):
    assert not [term for term in terms(text) if not term or '"' in term or term.split() != [term]]


def test_similarity():
    short, long = term_set("Builds use Node"), term_set("Builds use Node and pnpm workspaces")
    assert containment(short, long) == 1
    assert 0.6 < dice_similarity(short, long) < 0.8
    assert dice_similarity(short, term_set("Fonts come from disk")) == 0
    assert canonical(" a\r\n b ") == "a b" != canonical("A b")


def test_each_line_of_a_mixed_text_gives_its_terms_in_order():
    text = "C# quokka\nC#语言\nｒｅｄｉｓ"
    assert terms(text) == ["c#", "quokka", "c#", "语", "言", "语言", "redi"]
