"""Turns a model's source folder into the files that the encoder loads."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from afterword.embedding import installed
from afterword.embedding.architecture import (
    TOKENIZER,
    WEIGHTS,
    Architecture,
    read_architecture,
)
from afterword.embedding.onnx_graph import build_graph
from afterword.embedding.protocol import MAX_TOKENS
from afterword.embedding.tokenizer import write_tokenizer
from afterword.embedding.weights import Weights
from afterword.errors import ModelError


def build_model(name: str, source: Path, folder: Path) -> installed.InstalledModel:
    """Fill the empty `folder`. Each weight goes into the graph or the token table, never both."""
    shape = read_architecture(source)
    weights = Weights(source / WEIGHTS)
    max_tokens = min(shape.positions, MAX_TOKENS)

    table, dtype = weights.raw("embeddings.tok_embeddings.weight", shape.vocabulary, shape.width)
    (folder / installed.EMBEDDINGS).write_bytes(table)
    del table
    (folder / installed.GRAPH).write_bytes(build_graph(shape, weights, max_tokens))
    parameters = {
        "dtype": dtype,
        "width": shape.width,
        "reach": shape.reach,
        "max_tokens": max_tokens,
    }
    (folder / installed.PARAMETERS).write_text(json.dumps(parameters), encoding="utf-8")
    try:
        write_tokenizer(source / TOKENIZER, folder)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"The model's {TOKENIZER} is damaged or truncated ({error}). Fetch the model again."
        ) from error
    return installed.InstalledModel(name, _model_id(source, shape), folder, shape.width)


def _model_id(source: Path, shape: Architecture) -> str:
    # From the inputs, not the built files, so that it is the same on every machine.
    digest = hashlib.sha256(json.dumps([installed.BUILDER_VERSION, asdict(shape)]).encode())
    for name in (WEIGHTS, TOKENIZER):
        with (source / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[: installed.ID_LENGTH]
