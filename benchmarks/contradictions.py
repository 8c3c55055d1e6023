"""How well and how quickly contradictions are found. Run: python -m benchmarks.contradictions"""

import json
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

import afterword
from afterword.text.statements import may_conflict
from afterword.text.statements.contradictions import contradiction

DATA = Path(__file__).parent / "data"
LARGE = 5000


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def scores(pairs: list[dict], found: list[bool]) -> dict:
    right = sum(hit and bool(pair["conflict"]) for pair, hit in zip(pairs, found, strict=True))
    return {"right": right, "listed": sum(found), "true": sum(bool(x["conflict"]) for x in pairs)}


def in_review(pair: dict, others: list[dict]) -> bool:
    """Whether `review` lists the pair in a library that also contains `others`."""
    texts = {pair["first"], pair["second"]}
    listed = review([*others, *({"text": text} for text in texts)])
    return any({each.older.text, each.newer.text} == texts for each in listed)


@contextmanager
def temporary_library(memories: list[dict]) -> Iterator[afterword.Library]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "memories.jsonl")
        file.write_text("\n".join(map(json.dumps, memories)), encoding="utf-8")
        with afterword.open(folder, home=Path(folder, "home")) as library:
            library.import_file(file)
            yield library


def review(memories: list[dict]) -> list:
    """The contradictions among the memories after an import."""
    with temporary_library(memories) as library:
        return library.truth.contradictions()


def cpu_seconds(memories: list[dict]) -> dict[str, float]:
    def search() -> float:
        start = time.process_time()
        library.truth.contradictions()
        return round(time.process_time() - start, 3)

    with temporary_library(memories) as library:
        figures = {"first": search(), "again": search()}
        library.remember("Invoices round per line.")
        return figures | {"after a change": search()}


def measure() -> dict:
    projects = {x.parent.name: rows(x) for x in sorted(DATA.glob("coding/*/memories.jsonl"))}
    result: dict = {}
    for split in ("dev", "test"):
        pairs = rows(DATA / "contradictions" / f"{split}.jsonl")
        for language in ("en", "zh"):
            some = [x for x in pairs if _language(x["first"]) == language]
            result[f"{split} {language}"] = {
                "review": scores(some, [in_review(x, projects["clinic"]) for x in some]),
                "related": scores(some, [may_conflict(x["first"], x["second"]) for x in some]),
            }
    every = [x for some in projects.values() for x in combinations([m["text"] for m in some], 2)]
    result["coding memories"] = {
        "pairs": len(every),
        "review": sum(len(review(some)) for some in projects.values()),
        "every pair": sum(bool(contradiction(*pair)) for pair in every),
        "related": sum(may_conflict(*pair) for pair in every),
    }
    # Copies that differ in a word are the hard case: each has neighbours to be compared with.
    texts = [memory["text"] for some in projects.values() for memory in some]
    large = [{"text": f"In unit{n // len(texts)}: {texts[n % len(texts)]}"} for n in range(LARGE)]
    result["large"] = {"memories": LARGE, "cpu seconds": cpu_seconds(large)}
    return result


def _language(text: str) -> str:
    return "zh" if re.search("[\u4e00-\u9fff]", text) else "en"


if __name__ == "__main__":
    for name, figures in measure().items():
        print(name, json.dumps(figures))
