"""Runs inside a peer's environment: does the job in one JSON file and answers in another."""

import importlib
import json
import sys
import time
from pathlib import Path


def main(job_file: str, answer_file: str) -> None:
    job = json.loads(Path(job_file).read_text(encoding="utf-8"))
    store = importlib.import_module(job["adapter"]).Store(Path(job["store"]), timed=job["timed"])
    if job["texts"]:
        store.load(job["texts"])
    rankings, seconds = [], []
    for query in job["queries"]:
        started = time.perf_counter()
        rankings.append(store.search(query, job["limit"]))
        seconds.append(time.perf_counter() - started)
    answer = json.dumps({"rankings": rankings, "seconds": seconds})
    Path(answer_file).write_text(answer, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
