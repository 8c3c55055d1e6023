"""The records and prompts of the speed runs."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpora import Sets
from benchmarks.sandbox import Record, read_records
from benchmarks.synthetic import Sources, Writer

# The first memories are the subjects of prompts, and always have their real vectors.
SUBJECTS = 100

_OWN_TEXT = Path(__file__).parent / "data" / "candidates"


@dataclass(frozen=True)
class Size:
    """The numbers of records in a library."""

    messages: int
    memories: int

    def __str__(self) -> str:
        history = f"{self.messages:,} messages + " if self.messages else ""
        return f"{history}{self.memories:,} memories"

    def times(self, scale: float) -> "Size":
        return Size(round(self.messages * scale), max(1, round(self.memories * scale)))


FULL = Size(100_000, 5_000)
AGAINST_PEERS = Size(0, 5_000)


class Workload:
    """Generated records and prompts, from the `sets` or else from the project's own messages."""

    def __init__(self, sets: Sets) -> None:
        records = [record for each in sets.values() for corpus in each for record in corpus.records]
        own = (
            record for file in sorted(_OWN_TEXT.glob("*.jsonl")) for record in read_records(file)
        )
        self.source = records or list(own)
        self._sources = Sources(self.source)

    def writer(self, seed: str) -> Writer:
        return Writer(self._sources, seed)

    def memories(self, size: Size) -> list[Record]:
        return list(self.writer("memories").memories(size.memories))

    def short_prompts(self, size: Size, count: int, seed: str) -> list[str]:
        subjects = list(self.writer("memories").memories(min(size.memories, SUBJECTS)))
        return self.writer(seed).short_prompts(count, subjects)
