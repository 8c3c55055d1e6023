"""mempalace with its defaults: Chroma, all-MiniLM-L6-v2, and BM25 to rerank."""

from datetime import UTC, datetime
from pathlib import Path

from mempalace.embedding import get_embedding_function
from mempalace.palace import get_collection
from mempalace.searcher import search_memories

BATCH = 32


class Store:
    """The adapter that the driver uses for mempalace."""

    def __init__(self, folder: Path, *, timed: bool) -> None:
        self._palace = str(folder)
        if not timed:
            # Chroma pads every text to 256 tokens. Padding is masked, so the vectors are the same.
            get_embedding_function().tokenizer.enable_padding(pad_id=0, pad_token="[PAD]")
            self._embed_singly()

    def load(self, texts: dict[str, str]) -> None:
        """One drawer a record, upserted in batches as its own miner does."""
        drawers = get_collection(self._palace)
        common = {"wing": "bench", "room": "general", "filed_at": datetime.now(UTC).isoformat()}
        refs = list(texts)
        for start in range(0, len(refs), BATCH):
            batch = refs[start : start + BATCH]
            drawers.upsert(
                ids=batch,
                documents=[texts[ref] for ref in batch],
                metadatas=[{**common, "source_file": ref, "chunk_index": 0} for ref in batch],
            )

    def search(self, query: str, limit: int) -> list[tuple[str, float]]:
        answer = search_memories(query, self._palace, n_results=limit)
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return [(hit["source_path"], hit["similarity"]) for hit in answer["results"]]

    @staticmethod
    def _embed_singly() -> None:
        """Use a batch size of 1, since texts of unequal length do not fit in one array."""
        embedder = get_embedding_function()
        forward = embedder._forward
        embedder._forward = lambda documents: forward(documents, batch_size=1)
