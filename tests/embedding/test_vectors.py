"""The vectors are those of the model, not merely some vectors."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from support.models import tiny_tensors, write_tiny_model

from afterword.embedding import install_model
from afterword.embedding.tokenizer import TextTokenizer

REFERENCE = Path(__file__).parents[1] / "fixtures" / "encoder-vectors.jsonl"


def embed(encoder, *texts, max_tokens=512):
    vectors = encoder.encode(texts, max_tokens=max_tokens, timeout=60)
    return [np.frombuffer(vector, "<f4") for vector in vectors]


def test_the_default_model_matches_the_reference(with_model, open_encoder):
    cases = [json.loads(line) for line in REFERENCE.read_bytes().splitlines()]
    vectors = embed(open_encoder(with_model), *(case["text"] for case in cases))
    tokenizer = TextTokenizer(with_model.folder)
    assert with_model.dimensions == 384
    assert len(cases) == 4
    for case, vector in zip(cases, vectors, strict=True):
        assert len(tokenizer.ids(case["text"], 512)) == case["tokens"]
        assert vector @ case["vector"] >= 0.998


def plain_forward(config, tensors, ids):
    """ModernBERT in floats, with none of the graph's operators."""

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors.get(f"{name}.bias", 0)

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * tensors[f"{name}.weight"] + tensors.get(f"{name}.bias", 0)

    def rotate(x, theta):
        half = x.shape[-1] // 2
        angles = np.outer(at, theta ** -(np.arange(half) / half))
        turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1)

    at, heads = np.arange(len(ids)), config["num_attention_heads"]
    x = norm(tensors["embeddings.tok_embeddings.weight"][ids], "embeddings.norm")
    for index in range(config["num_hidden_layers"]):
        layer, local = f"layers.{index}", index % config["global_attn_every_n_layers"]
        theta = config["local_rope_theta" if local else "global_rope_theta"]
        qkv = linear(norm(x, f"{layer}.attn_norm") if index else x, f"{layer}.attn.Wqkv")
        q, k, v = qkv.reshape(len(ids), 3, heads, -1).transpose(1, 2, 0, 3)
        shares = np.exp(rotate(q, theta) @ rotate(k, theta).mT / q.shape[-1] ** 0.5)
        if local:
            shares *= abs(at[:, None] - at) <= config["local_attention"] // 2
        mixed = (shares / shares.sum(-1, keepdims=True)) @ v
        x = x + linear(mixed.transpose(1, 0, 2).reshape(x.shape), f"{layer}.attn.Wo")
        a, gate = np.split(linear(norm(x, f"{layer}.mlp_norm"), f"{layer}.mlp.Wi"), 2, -1)
        if config["hidden_activation"] == "silu":
            a = a / (1 + np.exp(-a))
        else:
            a = a * (1 + np.vectorize(math.erf)(a / 2**0.5)) / 2
        x = x + linear(a * gate, f"{layer}.mlp.Wo")
    x = norm(x, "final_norm")
    pooled = x[0] if config["classifier_pooling"] == "cls" else x.mean(0)
    return pooled / np.linalg.norm(pooled)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"hidden_activation": "gelu", "classifier_pooling": "mean"},
        {"norm_bias": True, "attention_bias": True, "mlp_bias": True},
        {"hidden_size": 160, "num_attention_heads": 4, "global_attn_every_n_layers": 1},
    ],
    ids=["plain", "gelu-mean", "biases", "wide-global"],
)
def test_the_graph_follows_the_configuration(changes, tmp_path, open_encoder):
    source = write_tiny_model(tmp_path / "source", 3, **changes)
    config = json.loads((source / "config.json").read_bytes())
    model = install_model("tiny", tmp_path / "models", source=source)
    words = ["the", "thing", "is", "longer", "than", "a", "local", "layer", "can", "see"]
    texts = [" ".join(random.Random(seed).sample(words, len(words))) for seed in range(50)]
    tokenizer, tensors = TextTokenizer(model.folder), tiny_tensors(config, 3)
    cosines = [
        vector @ plain_forward(config, tensors, tokenizer.ids(text, 512))
        for text, vector in zip(texts, embed(open_encoder(model), *texts), strict=True)
    ]
    # The mean, as rounding differs between processors and moves one text of so narrow a model
    # as much as a wrong activation or window would.
    assert np.mean(cosines) >= 0.998


def test_a_vector_does_not_depend_on_its_neighbours(tiny, open_encoder):
    encoder = open_encoder(tiny)
    texts = [f"text {number} " * (number + 1) for number in range(20)]
    together = encoder.encode(texts, max_tokens=256, timeout=60)
    assert together == [encoder.encode([text], max_tokens=256, timeout=60)[0] for text in texts]
    assert len(set(together)) == 20


def test_any_text_has_a_unit_vector(with_model, open_encoder):
    texts = ["", " " * 9000, "\0", "a\ud800b\udfff", "😀" * 9000, "<|return|>", "x" * 20_000_000]
    vectors = embed(open_encoder(with_model), *texts, max_tokens=64)
    assert [np.linalg.norm(vector) for vector in vectors] == pytest.approx([1] * 7, abs=1e-5)


@pytest.mark.parametrize("max_tokens", [0, 16, 100_000])
def test_only_the_start_of_a_long_text_counts(max_tokens, tiny, open_encoder):
    start = "word " * 200
    one, other = embed(open_encoder(tiny), start + "one", start + "other", max_tokens=max_tokens)
    assert one.tolist() == other.tolist()
