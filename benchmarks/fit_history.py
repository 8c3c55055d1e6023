"""Fits the weights of history's ranking, on all conversation sets at once.

    python -m benchmarks.fit_history DATA

It rewrites `recall/rank_history.json`.
"""

import sys
from pathlib import Path

import numpy as np

from afterword.recall.query import Query
from afterword.recall.rank_history import WEIGHTS_FILE, HistorySearch, MessageFeatures
from benchmarks.fitting import fit_softmax, libraries, write_weights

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
    weights = MessageFeatures(*fit_softmax(problems, 0.001).round(2).tolist())._asdict()
    del weights["by_script"]  # No data set has scripted prompts.
    command = "python -m benchmarks.fit_history DATA"
    write_weights(WEIGHTS_FILE, command, " and ".join(SETS), {"weights": weights})
    print(weights)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
