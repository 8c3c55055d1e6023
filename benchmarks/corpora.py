"""Finds the labelled corpora: those in a data folder, and the project's own."""

from dataclasses import dataclass, replace
from pathlib import Path

from afterword.api.evaluation import LabelledQuery, read_queries
from benchmarks.sandbox import BenchmarkError, Record, read_records

OWN = Path(__file__).parent / "data" / "coding"
OWN_TUNED = "own coding, tuned on"
OWN_HELD_OUT = "own coding, held out"
LIMIT = 10


@dataclass(frozen=True)
class Corpus:
    """One library and its queries."""

    name: str
    records: list[Record]
    cases: list[LabelledQuery]
    first_moves: dict[int, Record] | None = None
    """What an agent first says and runs, by the line of the query."""
    triggers: dict[str, list[str]] | None = None
    """What a model wrote for each memory, by its ref, without sight of the queries."""

    @classmethod
    def read(cls, folder: Path) -> "Corpus":
        files = (folder / "memories.jsonl", folder / "messages.jsonl")
        records = [record for file in files if file.exists() for record in read_records(file)]
        file = folder / "first-moves.jsonl"
        moves = {move["line"]: move for move in read_records(file)} if file.exists() else None
        file = folder / "triggers.jsonl"
        triggers = {x["ref"]: x["triggers"] for x in read_records(file)} if file.exists() else None
        return cls(folder.name, records, read_queries(folder / "queries.jsonl"), moves, triggers)

    def with_triggers(self, every: int = 1) -> "Corpus":
        """Return the corpus with its triggers on every so many memories."""
        given = self.triggers or {}
        records = [
            x | {"triggers": given[x["ref"]]} if n % every == 0 and x["ref"] in given else x
            for n, x in enumerate(self.records)
        ]
        return replace(self, records=records)


Sets = dict[str, list[Corpus]]


def shared_sets(data: Path | None) -> Sets:
    """Load the sets in `data`/recall/SET/CORPUS."""
    if data is None:
        return {}
    sets = {
        folder.name: corpora
        for folder in sorted(data.glob("recall/*"))
        if (corpora := _corpora(folder))
    }
    if not sets:
        raise BenchmarkError(f"{data} has no recall/SET/CORPUS/queries.jsonl. Check --data.")
    return sets


def own_sets(folder: Path = OWN) -> Sets:
    listing = folder / "HELD_OUT"
    lines = listing.read_text(encoding="utf-8").splitlines() if listing.exists() else []
    held_out = {name for line in lines for name in line.partition("#")[0].split()}
    sets: Sets = {}
    for corpus in _corpora(folder):
        sets.setdefault(OWN_HELD_OUT if corpus.name in held_out else OWN_TUNED, []).append(corpus)
    return sets


def is_message(record: Record) -> bool:
    return "session" in record


def plain_text(record: Record) -> str:
    """Format a record for a system that takes only text: with speaker or title, but no time."""
    if speaker := record.get("speaker"):
        return f"{speaker}: {record['text']}"
    return "\n".join(filter(None, (record.get("title"), record["text"])))


def _corpora(folder: Path) -> list[Corpus]:
    return [Corpus.read(file.parent) for file in sorted(folder.glob("*/queries.jsonl"))]
