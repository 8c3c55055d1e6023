"""Our merges give the ids that `tokenizers` gives with the whole vocabulary."""

import json
import random

import pytest
from support.models import tiny_tokenizer
from tokenizers import Tokenizer, Truncation

from afterword.embedding.tokenizer import TextTokenizer, write_tokenizer

PIECES = [
    *"aaaa  thing\n\t\0#'.1",
    "the",
    "[SEP]",
    "<|return|>",
    "é",
    "e\u0301",
    "部署",
    "😀",
    "\x7f",
]


def random_texts(pieces, count):
    chance = random.Random(0)
    return ["".join(chance.choices(pieces, k=chance.randrange(40))) for _ in range(count)]


def assert_same_ids(ours, spec, texts):
    whole = Tokenizer.from_str(json.dumps(spec)).compile()
    for text in texts:
        for limit in (3, 12, 512):
            expected = whole.encode(text, padding=None, truncation=Truncation(limit)).ids
            assert ours.ids(text, limit) == expected, text


@pytest.mark.parametrize(
    ("change", "merged_by_us"),
    [
        (lambda spec: None, True),
        (lambda spec: spec["model"].update(ignore_merges=True), True),
        (lambda spec: spec["model"]["merges"].reverse(), True),
        (lambda spec: spec["model"].update(merges=["t h", "a a"]), True),
        (lambda spec: spec.update(normalizer={"type": "NFC"}), True),
        (lambda spec: spec["pre_tokenizer"].update(add_prefix_space=True), True),
        (lambda spec: spec["added_tokens"][1].update(lstrip=True), True),
        (lambda spec: spec["model"].update(unk_token="?"), False),
        (lambda spec: spec.update(pre_tokenizer={"type": "Whitespace"}), False),
    ],
)
def test_each_kind_of_tokenizer_agrees_with_the_library(change, merged_by_us, tmp_path):
    spec = tiny_tokenizer()
    change(spec)
    (tmp_path / "original.json").write_text(json.dumps(spec), encoding="utf-8")
    write_tokenizer(tmp_path / "original.json", tmp_path)
    assert (tmp_path / "vocabulary.txt").exists() == merged_by_us
    assert_same_ids(TextTokenizer(tmp_path), spec, random_texts(PIECES, 500))


@pytest.mark.no_cover
def test_the_default_tokenizer_agrees_with_the_library(with_model):
    spec = json.loads((with_model.folder / "tokenizer.json").read_bytes())
    vocabulary, ranked = {}, []
    for line in (with_model.folder / "vocabulary.txt").read_bytes().decode().split("\n"):
        token, number, *origins = line.split(" ")
        vocabulary[token] = int(number)
        for origin in origins:
            cut, rank = map(int, origin.split(":"))
            ranked.append((rank, token[:cut], token[cut:]))
    spec["model"].update(vocab=vocabulary, merges=[pair for _, *pair in sorted(ranked)])
    words = [
        "getUserById",
        "snake_case",
        "Straße",
        "база",
        "данных",
        "数据库",
        "こんにちは",
        "8443",
    ]
    scripts = [chr(code) for code in range(0, 0xD800, 97)]
    texts = random_texts(PIECES + words, 500) + random_texts(scripts, 200)
    assert_same_ids(TextTokenizer(with_model.folder), spec, texts)


def test_truncation_keeps_the_closing_token(tiny):
    tokenizer = TextTokenizer(tiny.folder)
    whole = tokenizer.ids("several words to cut", 512)
    assert tokenizer.ids("several words to cut", 5) == [*whole[:4], whole[-1]]
