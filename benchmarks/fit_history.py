"""Fits the weights of history's ranking, on all conversation sets at once.

    python -m benchmarks.fit_history DATA

Copy the printed weights, rounded, into `afterword.recall.rank_history`.
"""

import sys
from pathlib import Path

import numpy as np

from afterword.recall.query import Query
from afterword.recall.rank_history import HistorySearch, MessageFeatures
from benchmarks.fitting import fit_softmax, libraries

SETS = ("locomo", "beam")


def main(data: Path) -> None:
    problems = []
    for name in SETS:
        examples = []
        for with_model in (True, False):
            for library, queries in libraries(
                sorted((data / "recall" / name).iterdir()), with_model
            ):
                for row in queries:
                    query = Query.of(row["query"], library.workspace.runtime.embedder())
                    with library.workspace.read() as txn:
                        features, _ = HistorySearch(txn.tables, txn.view, query).features(10)
                        messages = txn.tables.messages.by_docs(features)
                    is_relevant = np.array(
                        [messages[doc].ref in row["relevant"] for doc in features]
                    )
                    if is_relevant.any():
                        examples.append(
                            (np.array([*features.values()], float), is_relevant, with_model)
                        )
        problems += [(x, y, (2 if full else 0.6) / len(examples)) for x, y, full in examples]
    for name, weight in zip(MessageFeatures._fields, fit_softmax(problems, 0.001), strict=True):
        print(f"{name}={weight:.2f},")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
