"""How well Afterword ranks and gates on the labelled sets."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, replace

from afterword.api.evaluation import QueryResult, evaluate, run_queries, score
from benchmarks import libraries, sandbox, vectors
from benchmarks.corpora import LIMIT, OWN_TUNED, Corpus, Sets, is_message, plain_text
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
    others = _padding(sets)
    history = list(filter(is_message, others))
    history = history[: round(len(history) * scale)]
    crowd = _crowd(others, scale)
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


def trigger_variants(sets: Sets, shared: Sets, scale: float) -> Sets:
    """The held-out sets with triggers on none, half and all of their memories, and in a crowd."""
    crowd = _crowd(_padding(shared), scale)
    variants: Sets = {}
    for name, corpora in sets.items():
        if name != OWN_TUNED and all(each.triggers for each in corpora):
            variants[f"{name}: none"] = corpora
            variants[f"{name}: half"] = [each.with_triggers(2) for each in corpora]
            variants[f"{name}: all"] = full = [each.with_triggers() for each in corpora]
            if crowd:
                crowded = [replace(each, records=crowd + each.records) for each in full]
                variants[f"{name}: all, among {len(crowd):,} without"] = crowded
    return variants


def summary(corpora: list[tuple[str, list[QueryResult]]]) -> Record:
    """A set's figures, averaged over all of its queries."""
    whole = evaluate([answer for _, answers in corpora for answer in answers], LIMIT)
    return {
        **asdict(whole.overall),
        "groups": {name: asdict(scores) for name, scores in whole.groups.items()},
        "corpora": {name: asdict(score(answers, LIMIT)) for name, answers in corpora},
    }


def _padding(sets: Sets) -> list[Record]:
    return [
        {**record, "ref": f"padding/{name}/{corpus.name}/{record['ref']}"}
        for name, corpora in sets.items()
        if name != GATE_SET
        for corpus in corpora
        for record in corpus.records
    ]


def _crowd(padding: list[Record], scale: float) -> list[Record]:
    # Last, because an assistant's reply is the least like a memory.
    ordered = sorted(padding, key=lambda record: record.get("role") == "assistant")
    return [_as_memory(record) for record in ordered[: round(CROWD * scale)]]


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
