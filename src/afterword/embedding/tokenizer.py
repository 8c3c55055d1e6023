"""Turns texts into token ids without compiling the whole vocabulary.

`tokenizers` takes 2 s and 280 MB to compile the default model's 180,000 tokens, and cannot save
the result. So for byte-level BPE it gets a vocabulary of single bytes, with which it still
normalizes, finds the added tokens and splits the words, and `bpe` does the merges. Tokenizers of
any other kind are compiled whole.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, Truncation

from afterword.embedding.bpe import Vocabulary, write_vocabulary

_SPEC = "tokenizer.json"
_VOCABULARY = "vocabulary.txt"

# Byte-level vocabularies spell a visible Latin-1 byte as itself, and the others from U+0100 up.
_INVISIBLE = (*range(0x21), *range(0x7F, 0xA1), 0xAD)
_ALPHABET = "".join(
    chr(0x100 + _INVISIBLE.index(byte) if byte in _INVISIBLE else byte) for byte in range(256)
)
# Encodings have no offsets, so a byte's id has to tell whether it begins a word or continues one.
_CONTINUES = "##"
_BYTE_TOKENS = (*_ALPHABET, *(_CONTINUES + byte for byte in _ALPHABET))
_SURROGATE = r"[\ud800-\udfff]"


def write_tokenizer(original: Path, folder: Path) -> None:
    """Convert the `original` tokenizer.json into the files that `TextTokenizer` loads."""
    spec = json.loads(original.read_bytes())
    if _is_plain_byte_level(spec):
        model = spec["model"]
        merges = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        write_vocabulary(folder / _VOCABULARY, model["vocab"], merges)
        model.update(vocab={}, merges=[])
    (folder / _SPEC).write_text(json.dumps(spec), encoding="utf-8")


def _is_plain_byte_level(spec: dict[str, Any]) -> bool:
    model, splitter = spec["model"], spec.get("pre_tokenizer") or {}
    template = (spec.get("post_processor") or {}).get("single", [])
    options = ("continuing_subword_prefix", "end_of_word_suffix", "unk_token", "byte_fallback")
    return (
        spec.get("version") == "1.0"
        and model.get("type") == "BPE"
        and not any(model.get(option) for option in options)
        and any(
            step.get("type") == "ByteLevel" for step in splitter.get("pretokenizers", [splitter])
        )
        and [kind for piece in template for kind in piece]
        == ["SpecialToken", "Sequence", "SpecialToken"]
        and not any(token["content"] in _BYTE_TOKENS for token in spec["added_tokens"])
        and min("".join(model["vocab"])) > " "
    )


class TextTokenizer:
    """The tokenizer of an installed model."""

    def __init__(self, folder: Path) -> None:
        self._vocabulary: Vocabulary | None = None
        if not (folder / _VOCABULARY).exists():
            self._compiled = Tokenizer.from_file(folder / _SPEC).compile()
            return
        spec = json.loads((folder / _SPEC).read_bytes())
        whole_words = bool(spec["model"].get("ignore_merges"))
        self._vocabulary = Vocabulary(folder / _VOCABULARY, whole_words=whole_words)
        spec["model"].update(
            vocab={token: token_id for token_id, token in enumerate(_BYTE_TOKENS)},
            continuing_subword_prefix=_CONTINUES,
            ignore_merges=False,
        )
        self._compiled = Tokenizer.from_str(json.dumps(spec)).compile()
        self._opening, self._closing = self._compiled.encode("", padding=None).ids
        # Compiling renumbers the added tokens to follow the small vocabulary.
        original = {token["content"]: token["id"] for token in spec["added_tokens"]}
        self._added = {
            token_id: original[token.content]
            for token_id, token in self._compiled.added_tokens.items()
        }

    def ids(self, text: str, max_tokens: int) -> list[int]:
        """At most `max_tokens` ids. The special tokens at both ends survive truncation."""
        text = re.sub(_SURROGATE, "\ufffd", text)
        if self._vocabulary is None:
            return self._compiled.encode(text, padding=None, truncation=Truncation(max_tokens)).ids
        inner = islice(self._bpe_ids(text, self._vocabulary), max_tokens - 2)
        return [self._opening, *inner, self._closing]

    def _bpe_ids(self, text: str, vocabulary: Vocabulary) -> Iterator[int]:
        split = self._compiled.encode(text, add_special_tokens=False, padding=None, truncation=None)
        word = ""
        for token_id in split.ids:
            if len(_ALPHABET) <= token_id < len(_BYTE_TOKENS):
                word += _ALPHABET[token_id - len(_ALPHABET)]
                continue
            yield from vocabulary.ids(word)
            if token_id in self._added:
                yield self._added[token_id]
                word = ""
            else:
                word = _ALPHABET[token_id]
        yield from vocabulary.ids(word)
