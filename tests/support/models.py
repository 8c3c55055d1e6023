"""A pytest plugin with the real embedding model, and a tiny random one to install."""

import json
import os
import shutil
import warnings
from pathlib import Path

import platformdirs
import pytest

from afterword.embedding import find_model, install_model
from afterword.errors import ModelError
from afterword.settings import DEFAULT_MODEL

CACHE = Path(__file__).resolve().parents[2] / ".hosts" / "models-cache"

TINY_CONFIG = {
    "architectures": ["ModernBertModel"],
    "model_type": "modernbert",
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 2,
    "num_hidden_layers": 3,
    "max_position_embeddings": 512,
    "global_attn_every_n_layers": 2,
    "local_attention": 8,
    "global_rope_theta": 1000.0,
    "local_rope_theta": 10.0,
    "hidden_activation": "silu",
    "classifier_pooling": "cls",
}
TINY_MERGES = ["t h", "th e", "Ġ the", "a a", "aa a", "a aa", "aa aa", "i n", "in g", "Ġ Ġ"]


@pytest.fixture(scope="session")
def models_dir():
    """A models folder with the default model, downloaded once for each checkout. Read only."""
    folder = CACHE / "afterword" / "models"
    stages = set()
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=EncodingWarning, module="huggingface_hub")
        patch.setenv("HF_HOME", str(CACHE / "huggingface"))
        # The client's default is the address that it saw first, which may be another test's hub.
        patch.setenv("HF_ENDPOINT", os.environ.get("HF_ENDPOINT") or "https://huggingface.co")
        try:
            # Its lock makes the other pytest-xdist workers wait for the one that downloads.
            install_model(DEFAULT_MODEL, folder, progress=lambda stage, *_: stages.add(stage))
        except ModelError as error:
            if os.environ.get("CI") or "build" in stages:
                raise
            pytest.skip(f"The embedding model is not available. {error}")
    return folder


@pytest.fixture
def with_model(models_dir, home, monkeypatch):
    """Installs the default model for this test and its subprocesses, and returns it."""
    monkeypatch.delenv("AFTERWORD_MODEL", raising=False)
    folder = platformdirs.user_cache_path("afterword") / "models"
    if not folder.is_relative_to(home):
        pytest.fail(f"{folder} is outside the test's home folder.")
    # File by file, so that a test that replaces or deletes the model spares the shared one.
    shutil.copytree(
        models_dir,
        folder,
        copy_function=shutil.copy if os.name == "nt" else os.symlink,
        ignore=shutil.ignore_patterns("*.lock", ".gitignore"),
        dirs_exist_ok=True,
    )
    return find_model(DEFAULT_MODEL, folder)


def write_tiny_model(folder, seed, **changes):
    """Writes the source folder of a random 32-dimensional ModernBERT, and returns the folder.

    `changes` go into its config.json.
    """
    tokenizer = tiny_tokenizer()
    config = {**TINY_CONFIG, "vocab_size": len(tokenizer["model"]["vocab"]) + 2, **changes}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8")
    entries, data = {}, b""
    for name, tensor in tiny_tensors(config, seed).items():
        span = [len(data), len(data) + tensor.nbytes]
        entries[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": span}
        data += tensor.tobytes()
    header = json.dumps(entries).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    return folder


def tiny_tensors(config, seed):
    import numpy as np  # Not at the top: the plugin must load where the encoder cannot run.

    random = np.random.default_rng(seed)
    width, inner = config["hidden_size"], config["intermediate_size"]
    tensors = {
        "embeddings.tok_embeddings.weight": random.normal(size=(config["vocab_size"], width))
    }

    def add(name, bias_setting, *shape):
        mean, spread = (1, 0.2) if len(shape) == 1 else (0, 1.3 / shape[1] ** 0.5)
        tensors[f"{name}.weight"] = random.normal(mean, spread, shape)
        if config.get(bias_setting):
            tensors[f"{name}.bias"] = random.normal(0, 0.3, shape[0])

    add("embeddings.norm", "norm_bias", width)
    add("final_norm", "norm_bias", width)
    for layer in range(config["num_hidden_layers"]):
        if layer:
            add(f"layers.{layer}.attn_norm", "norm_bias", width)
        add(f"layers.{layer}.attn.Wqkv", "attention_bias", 3 * width, width)
        add(f"layers.{layer}.attn.Wo", "attention_bias", width, width)
        add(f"layers.{layer}.mlp_norm", "norm_bias", width)
        add(f"layers.{layer}.mlp.Wi", "mlp_bias", 2 * inner, width)
        add(f"layers.{layer}.mlp.Wo", "mlp_bias", width, inner)
    return {name: tensor.astype("<f4") for name, tensor in tensors.items()}


def tiny_tokenizer():
    """The contents of a byte-level BPE tokenizer.json."""
    alphabet = map(chr, [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x144)])
    tokens = dict.fromkeys([*alphabet, *(merge.replace(" ", "") for merge in TINY_MERGES)])
    special = {"[CLS]": len(tokens), "[SEP]": len(tokens) + 1}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    opening, closing = ({"SpecialToken": {"id": name, "type_id": 0}} for name in special)
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": name, "special": True, **flags}
            for name, number in special.items()
        ],
        "normalizer": None,
        "pre_tokenizer": {
            "type": "ByteLevel",
            "add_prefix_space": False,
            "trim_offsets": True,
            "use_regex": True,
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [opening, first, closing],
            "pair": [opening, first, closing, second, closing],
            "special_tokens": {
                name: {"id": name, "ids": [number], "tokens": [name]}
                for name, number in special.items()
            },
        },
        "decoder": None,
        "model": {
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate(tokens)},
            "merges": [merge.split(" ") for merge in TINY_MERGES],
        },
    }
