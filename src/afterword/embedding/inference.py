"""Runs an installed model with ONNX Runtime. Only the worker subprocess imports this."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers

from afterword.embedding.model_folder import EMBEDDINGS, GRAPH, PARAMETERS
from afterword.embedding.tokenizer import TextTokenizer
from afterword.embedding.weights import ITEM_BYTES, Floats, to_floats

_MASKED = np.float32(-1e9)


class LoadedModel:
    """A model in memory, on one core. It lasts as long as the process."""

    def __init__(self, folder: Path) -> None:
        parameters = json.loads((folder / PARAMETERS).read_bytes())
        self._dtype: str = parameters["dtype"]
        self._row_bytes: int = parameters["width"] * ITEM_BYTES[self._dtype]
        self._local_window: int = parameters["reach"]
        self._max_tokens: int = parameters["max_tokens"]
        # Read row by row: a memory map would in time count the whole table as resident.
        self._table = (folder / EMBEDDINGS).open("rb", buffering=0)

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # The graph is written in fused operators already.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # A memory plan is kept for every input length, and ours all differ.
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(
            folder / GRAPH, options, providers=["CPUExecutionProvider"]
        )
        tokenizers.set_max_threads(1)
        self._tokenizer = TextTokenizer(folder)

    def encode(self, texts: Sequence[str], max_tokens: int) -> bytes:
        """Return the texts' unit vectors, concatenated, as little-endian float32.

        Texts run one at a time. On one core a padded batch gains little and takes more memory,
        and this way a vector never depends on the texts around it.
        """
        rows = (self._tokenizer.ids(text, min(max_tokens, self._max_tokens)) for text in texts)
        return b"".join(self._embed(ids).astype("<f4").tobytes() for ids in rows)

    def _embed(self, ids: list[int]) -> Floats:
        tokens = to_floats(b"".join(map(self._read_token_embedding, ids)), self._dtype).reshape(
            1, len(ids), -1
        )
        positions = np.arange(len(ids))
        is_distant = np.abs(positions[:, None] - positions) > self._local_window
        mask = np.where(is_distant, _MASKED, np.float32(0))
        (pooled,) = self._session.run(None, {"tokens": tokens, "local_mask": mask[None, None]})
        length = np.linalg.norm(pooled)
        if not 0 < length < np.inf:
            raise ValueError("the model gave a vector without a direction")
        vector: Floats = pooled[0] / length
        return vector

    def _read_token_embedding(self, token: int) -> bytes:
        self._table.seek(token * self._row_bytes)
        row = self._table.read(self._row_bytes)
        if len(row) != self._row_bytes:
            raise ValueError(f"the model has no embedding for token {token}")
        return row
