"""mem0ai with a local Qdrant, all-MiniLM-L6-v2 through fastembed, and no language model."""

import os
from functools import partialmethod
from pathlib import Path

from fastembed import SparseTextEmbedding, TextEmbedding
from mem0 import Memory

from benchmarks.peers.stop_words import STOP_WORDS

USER = "bench"


class Store:
    """The adapter that the driver uses for mem0."""

    def __init__(self, folder: Path, *, timed: bool) -> None:
        # mem0 has no setting for a model's folder. Its keyword search needs only stop words.
        model = os.environ["BENCH_MODEL"]
        _preset(TextEmbedding, specific_model_path=model, threads=None if timed else 1)
        _preset(SparseTextEmbedding, specific_model_path=model, stopwords=set(STOP_WORDS))
        vectors = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": 384}
        embedder = {"model": "sentence-transformers/all-MiniLM-L6-v2"}
        self._memory = Memory.from_config(
            {
                "vector_store": {"provider": "qdrant", "config": vectors},
                "embedder": {"provider": "fastembed", "config": embedder},
                "history_db_path": str(folder / "history.db"),
            }
        )
        # It would go on without, and only log that.
        if self._memory.vector_store._get_bm25_encoder() is None:
            raise RuntimeError("mem0's keyword search did not load.")

    def load(self, texts: dict[str, str]) -> None:
        """Add texts singly. With `infer=False` mem0 embeds one at a time in any case."""
        for ref, text in texts.items():
            self._memory.add(text, user_id=USER, metadata={"ref": ref}, infer=False)

    def search(self, query: str, limit: int) -> list[tuple[str, float]]:
        answer = self._memory.search(query, top_k=limit, filters={"user_id": USER})
        return [(hit["metadata"]["ref"], hit["score"]) for hit in answer["results"]]


def _preset(kind: type, **arguments: object) -> None:
    kind.__init__ = partialmethod(kind.__init__, **arguments)
