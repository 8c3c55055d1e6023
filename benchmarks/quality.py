"""How well Afterword ranks and gates on the labelled sets."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, replace

from afterword.api.evaluation import QueryResult, evaluate, run_queries, score
from benchmarks import libraries, sandbox, vectors
from benchmarks.corpora import LIMIT, Corpus, Sets, is_message, plain_text
from benchmarks.sandbox import Record

WITH_MODEL = "Afterword"
WITHOUT_MODEL = "Afterword, no model"
GATE_SET = "coding"
CROWD = 10_000

_PADDING_CHARACTERS = 600


def measure(sets: Sets) -> Record:
    """Return the figures by system, then by set."""
    figures: Record = {}
    for system, model in ((WITH_MODEL, True), (WITHOUT_MODEL, False)):
        for name, corpora in sets.items():
            sandbox.note(f"{system}: {name}")
            with vectors.remembered() if model else nullcontext():
                answers = [(corpus.name, _answers(corpus, model)) for corpus in corpora]
            figures.setdefault(system, {})[name] = summary(answers)
    return figures


def gate_variants(sets: Sets, scale: float) -> Sets:
    """The gate's set in libraries of other sizes, padded with the other sets' records."""
    others = [
        {**record, "ref": f"padding/{name}/{corpus.name}/{record['ref']}"}
        for name, corpora in sets.items()
        if name != GATE_SET
        for corpus in corpora
        for record in corpus.records
    ]
    history = list(filter(is_message, others))
    history = history[: round(len(history) * scale)]
    # Last, because an assistant's reply is the least like a memory.
    others.sort(key=lambda record: record.get("role") == "assistant")
    crowd = [_as_memory(record) for record in others[: round(CROWD * scale)]]
    corpora = sets[GATE_SET]
    variants = {
        "1 memory": [part for corpus in corpora for part in _split(corpus, 1)],
        "5 memories": [part for corpus in corpora for part in _split(corpus, 5)],
        "as it is": corpora,
    }
    for kind, padding in (("other memories", crowd), ("messages of history", history)):
        if padding:
            variants[f"with {len(padding):,} {kind}"] = [
                replace(corpus, records=padding + corpus.records) for corpus in corpora
            ]
    return variants


def summary(corpora: list[tuple[str, list[QueryResult]]]) -> Record:
    """A set's figures, averaged over all of its queries."""
    whole = evaluate([answer for _, answers in corpora for answer in answers], LIMIT)
    return {
        **asdict(whole.overall),
        "groups": {name: asdict(scores) for name, scores in whole.groups.items()},
        "corpora": {name: asdict(score(answers, LIMIT)) for name, answers in corpora},
    }


def _answers(corpus: Corpus, model: bool) -> list[QueryResult]:
    with libraries.holding(corpus.records, model=model) as library:
        return run_queries(library, corpus.cases, LIMIT)


def _split(corpus: Corpus, size: int) -> Iterator[Corpus]:
    """Split a corpus into small ones, each with the empty prompts and those that it answers."""
    for start in range(0, len(corpus.records), size):
        records = corpus.records[start : start + size]
        refs = {record["ref"] for record in records}
        cases = [
            case
            for case in corpus.cases
            if not case.relevant or max(case.relevant, key=case.relevant.__getitem__) in refs
        ]
        yield Corpus(f"{corpus.name}/{start}", records, cases)


def _as_memory(record: Record) -> Record:
    if not is_message(record):
        return record
    return {"ref": record["ref"], "text": plain_text(record)[:_PADDING_CHARACTERS]}
