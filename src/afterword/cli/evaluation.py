"""The `eval` command: measures recall quality on the person's labelled queries."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.api.reader import MAX_RECALL_LIMIT
from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, print_table, progress_bars, say, warn

if TYPE_CHECKING:
    from afterword.api.evaluation import Evaluation, Scores

DEFAULT_LIMIT = 10
_MAX_MISSES = 10
_MAX_QUERY_LENGTH = 80

commands = typer.Typer()


@commands.command("eval")
def evaluate(
    file: Annotated[
        Path,
        typer.Argument(help='JSON Lines: {"query": TEXT, "relevant": {REF_OR_ID: GRADE}}.'),
    ],
    limit: Annotated[
        int, typer.Option(min=1, max=MAX_RECALL_LIMIT, help="The k of recall@k and nDCG@k.")
    ] = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """Measure recall on your own labelled queries.

    An empty `relevant` means that nothing should be injected. Lines with the same `group` are also
    scored together.
    """
    from afterword.api import evaluation  # Every other command would pay for its import.

    cases = evaluation.read_queries(file)
    with open_library() as library, progress_bars() as progress:
        answers = evaluation.run_queries(library, cases, limit, progress)
        status = library.status()
    result = evaluation.evaluate(answers, limit)
    if as_json:
        print_json(result)
    else:
        _print(result)
    if not status.memories and not status.messages:
        warn(f"The project {status.project} has no records. Run this in the project's folder.")
    elif status.model.state != "ok":
        warn(status.model.detail)
    if any(answer.injected is None for answer in answers):
        warn("Automatic recall is off here, so only the ranking was measured.")


def _print(result: "Evaluation") -> None:
    ranking = [f"recall@{result.limit}", f"nDCG@{result.limit}"]
    print_table(
        ["group", "queries", *ranking, "injected", "empty", "silent", "hits"],
        [_row(*each) for each in [("all", result.overall), *result.groups.items()]],
        wrap=0,
    )
    if result.misses:
        say("")
        print_table(
            ["line", "problem", "query"],
            [
                [str(miss.line), miss.problem, " ".join(miss.query.split())[:_MAX_QUERY_LENGTH]]
                for miss in result.misses[:_MAX_MISSES]
            ],
        )
    if len(result.misses) > _MAX_MISSES:
        say(f"--json lists all {len(result.misses):,} misses.")


def _row(name: str, scores: "Scores") -> list[str]:
    def percent(value: float | None) -> str:
        return "-" if value is None else f"{value:.1%}"

    return [
        name,
        str(scores.queries),
        *map(percent, (scores.recall, scores.ndcg, scores.injected)),
        str(scores.empty),
        percent(scores.silent),
        "-" if scores.mean_hits is None else f"{scores.mean_hits:.1f}",
    ]
