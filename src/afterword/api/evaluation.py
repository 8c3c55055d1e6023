"""Measures recall against labelled queries. `afterword eval` and the benchmarks share it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from afterword.errors import InvalidInput
from afterword.records import Context, Hit, Progress
from afterword.text.jsonl import is_blank, parse_object, read_lines

# A ref such as "24" would otherwise also name every record whose id begins that way.
MIN_ID_PREFIX = 6
_MAX_GRADE = 1_000_000
_SMALL_TALK = "ok"


class Searchable(Protocol):
    """The part of `Library` that an evaluation calls."""

    def recall(self, query: str, limit: int) -> list[Hit]: ...

    def context(self, prompt: str) -> Context: ...


@dataclass(frozen=True)
class LabelledQuery:
    """A query with the relevance grade of each relevant record. `relevant` may be empty."""

    query: str
    relevant: Mapping[str, float]
    group: str | None = None
    line: int = 0


@dataclass(frozen=True)
class QueryResult:
    """The records returned for a query, each under the ref or id that its labels use."""

    case: LabelledQuery
    ranked: Sequence[str]
    injected: Sequence[str] | None
    """None if automatic recall is off."""
    standing: Sequence[str] = ()
    """What is injected for any prompt. It can satisfy a query, and never counts as noise."""

    @property
    def has_needed(self) -> bool:
        """Whether a record with the top grade was injected."""
        grades = self.case.relevant
        top = max(grades.values(), default=math.inf)
        return any(grades.get(name) == top for name in (*(self.injected or ()), *self.standing))


@dataclass(frozen=True)
class Scores:
    """Retrieval metrics. Rates are from 0 to 1, and a metric is None if no query applies to it."""

    queries: int
    empty: int
    recall: float | None
    ndcg: float | None
    injected: float | None
    silent: float | None
    mean_hits: float | None


@dataclass(frozen=True)
class FailedQuery:
    """A query that failed, with its line in the file."""

    line: int
    query: str
    problem: str


@dataclass(frozen=True)
class Evaluation:
    """The metrics overall and by group, and the queries that failed."""

    limit: int
    overall: Scores
    groups: dict[str, Scores]
    misses: list[FailedQuery]


def read_queries(path: Path) -> list[LabelledQuery]:
    """Parse a JSON Lines file of queries. Raises InvalidInput, which names the first bad line."""
    cases = []
    try:
        with path.open("rb") as stream:
            for number, line in enumerate(read_lines(stream), start=1):
                try:
                    if not is_blank(line):
                        cases.append(_parse_case(parse_object(line), number))
                except InvalidInput as error:
                    raise InvalidInput(f"{path}, line {number}: {error}.") from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if not cases:
        raise InvalidInput(
            f'{path} has no queries. Write one a line: {{"query": "...", "relevant": {{"REF": 1}}}}'
        )
    return cases


def run_queries(
    library: Searchable,
    cases: Sequence[LabelledQuery],
    limit: int,
    progress: Progress | None = None,
) -> list[QueryResult]:
    """Run each query through explicit and automatic recall."""
    # Small talk returns only the pinned memories and the rules.
    pinned = library.context(_SMALL_TALK).hits
    pinned_ids = {hit.id for hit in pinned}
    answers = []
    for done, case in enumerate(cases, start=1):
        ranked = _names(library.recall(case.query, limit), case)
        context = library.context(case.query)
        injected = _names((hit for hit in context.hits if hit.id not in pinned_ids), case)
        is_off = context.status == "off"
        answers.append(
            QueryResult(case, ranked, None if is_off else injected, _names(pinned, case))
        )
        if progress:
            progress("Searching", done, len(cases))
    return answers


def evaluate(answers: Sequence[QueryResult], limit: int) -> Evaluation:
    names = sorted({answer.case.group for answer in answers if answer.case.group})
    groups = {
        name: score([each for each in answers if each.case.group == name], limit) for name in names
    }
    misses = [
        FailedQuery(answer.case.line, answer.case.query, problem)
        for answer in answers
        if (problem := _problem(answer, limit))
    ]
    return Evaluation(limit, score(answers, limit), groups, misses)


def score(answers: Sequence[QueryResult], limit: int) -> Scores:
    labelled = [answer for answer in answers if answer.case.relevant]
    automatic = [answer for answer in answers if answer.injected is not None]
    return Scores(
        queries=len(labelled),
        empty=len(answers) - len(labelled),
        recall=_mean(recall_at(each.ranked, each.case.relevant, limit) for each in labelled),
        ndcg=_mean(ndcg_at(each.ranked, each.case.relevant, limit) for each in labelled),
        injected=_mean(each.has_needed for each in automatic if each.case.relevant),
        silent=_mean(not each.injected for each in automatic if not each.case.relevant),
        mean_hits=_mean(len(each.injected) for each in automatic if each.injected),
    )


def recall_at(ranked: Sequence[str], relevant: Mapping[str, float], limit: int) -> float:
    """Recall@k: the fraction of the relevant records that are among the first `limit`."""
    return len(relevant.keys() & ranked[:limit]) / len(relevant)


def ndcg_at(ranked: Sequence[str], relevant: Mapping[str, float], limit: int) -> float:
    """nDCG@k, with the grade as the gain. A record counts only once."""
    remaining = dict(relevant)
    gains = [remaining.pop(name, 0) for name in ranked[:limit]]
    return _dcg(gains) / _dcg(sorted(relevant.values(), reverse=True)[:limit])


def _dcg(gains: Sequence[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, start=1))


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return sum(listed) / len(listed) if listed else None


def _problem(answer: QueryResult, limit: int) -> str | None:
    if not answer.case.relevant:
        return "not silent" if answer.injected else None
    if not recall_at(answer.ranked, answer.case.relevant, limit):
        return "not found"
    return None if answer.injected is None or answer.has_needed else "not injected"


def _names(hits: Iterable[Hit], case: LabelledQuery) -> list[str]:
    def name(hit: Hit) -> str:
        if ref := next((x for x in (hit.ref, *hit.refs) if x in case.relevant), None):
            return ref
        prefixes = (key for key in case.relevant if len(key) >= MIN_ID_PREFIX)
        return next((key for key in prefixes if hit.id.startswith(key.lower())), hit.id)

    return [name(hit) for hit in hits]


def _parse_case(fields: Mapping[str, Any], line: int) -> LabelledQuery:
    query, relevant, group = (fields.get(name) for name in ("query", "relevant", "group"))
    if not isinstance(query, str) or not query.strip():
        raise InvalidInput('"query" must be a text that is not empty')
    if not isinstance(relevant, dict):
        raise InvalidInput('"relevant" must map refs or ids to grades, or be {} if nothing helps')
    if not all(
        type(grade) in (int, float) and 0 <= grade <= _MAX_GRADE for grade in relevant.values()
    ):
        raise InvalidInput(f'each grade in "relevant" must be a number from 0 to {_MAX_GRADE}')
    if group is not None and not isinstance(group, str):
        raise InvalidInput('"group" must be a text')
    return LabelledQuery(
        query, {name: grade for name, grade in relevant.items() if grade}, group, line
    )
