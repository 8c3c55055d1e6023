"""Recall from a TencentDB database: `python -m benchmarks.legacy [--model]`."""

import random
import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

import afterword
from afterword.projects import tencentdb_sources
from benchmarks import sandbox
from benchmarks.sandbox import read_records
from benchmarks.timing import milliseconds

DATA = Path(__file__).with_name("data") / "coding"
ROWS, SOURCES, QUERIES = 100_000, 10, 30


def build(path: Path, texts: Iterable[str], sources: int = 1) -> Path:
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(
            """CREATE TABLE l1_records (
               record_id TEXT PRIMARY KEY, content TEXT, session_key TEXT, updated_time TEXT)"""
        )
        connection.executemany(
            "INSERT INTO l1_records VALUES (?, ?, ?, '2026-03-05T12:00:00.000Z')",
            ((f"r{n}", text, f"s{n % sources}") for n, text in enumerate(texts)),
        )
    return path


def quality(folder: Path, data: Path, *, as_tencentdb: bool) -> Counter[str]:
    """Count hits and injections, with the same texts stored as TencentDB facts or as memories."""
    texts = {x["ref"]: x["text"] for x in read_records(data / "memories.jsonl")}
    counts: Counter[str] = Counter()
    folder.mkdir()
    with afterword.open(folder) as library:
        if as_tencentdb:
            tencentdb_sources.bind(
                library.workspace, build(folder / "vectors.db", texts.values()), ["s0"]
            )
        else:
            rows = ({"text": text} for text in texts.values())
            library.import_file(sandbox.write_records(folder / "rows.jsonl", rows))
        for case in read_records(data / "queries.jsonl"):
            grades = case["relevant"]
            best = {texts[ref] for ref in grades if grades[ref] == max(grades.values())}
            injected = {hit.text for hit in library.context(case["query"]).hits}
            if best:
                found = {hit.text for hit in library.recall(case["query"])}
                counts.update(needed=1, found=int(bool(best & found)))
                counts.update(injected=int(bool(best & injected)))
            else:
                counts.update(needless=1, silent=int(not injected))
    return counts


def seconds(call: Callable[..., object], *arguments: object) -> float:
    """Return a call's CPU time, which other load on the machine does not inflate."""
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def speed(folder: Path) -> None:
    rng = random.Random(1)
    texts = [x["text"] for path in DATA.glob("*/memories.jsonl") for x in read_records(path)]
    all_queries = [x["query"] for path in DATA.glob("*/queries.jsonl") for x in read_records(path)]
    queries = rng.sample(sorted(all_queries), QUERIES)
    texts.sort()
    rows = (" ".join(rng.sample(texts, 2)) for _ in range(ROWS))
    file = build(folder / "vectors.db", rows, SOURCES)
    print(f"{ROWS:,} rows, {file.stat().st_size / 2**20:.0f} MiB")
    with afterword.open(folder) as library:
        print(
            f"listing: {seconds(tencentdb_sources.listing, library.workspace, file) * 1000:.0f} ms"
        )
        for bound in (1, SOURCES):
            tencentdb_sources.bind(library.workspace, file, [f"s{n}" for n in range(bound)])
            late = sum(bool(library.context(query).faults) for query in queries)
            took = [seconds(library.recall, query) for query in queries]
            print(
                f"{ROWS * bound // SOURCES:,} bound: p50 {milliseconds(took, 50):.0f} ms, "
                f"p95 {milliseconds(took, 95):.0f} ms; automatic recall late {late} of {QUERIES}"
            )


def main() -> None:
    with sandbox.scratch() as folder, sandbox.isolated(folder, model="--model" in sys.argv):
        for as_tencentdb in (True, False):
            counts: Counter[str] = Counter()
            for name in (DATA / "HELD_OUT").read_text(encoding="utf-8").split():
                counts += quality(
                    folder / f"{name}-{as_tencentdb}", DATA / name, as_tencentdb=as_tencentdb
                )
            print("legacy facts" if as_tencentdb else "memories", dict(counts))
        speed(folder)


if __name__ == "__main__":
    main()
