"""`recall` and `context`. Scripts call them often, so they import neither Typer nor Rich."""

from collections.abc import Sequence

from afterword.api.reader import MAX_RECALL_LIMIT, Reader
from afterword.cli.output import print_json, say, warn
from afterword.cli.stdin import STANDARD_INPUT, text_or_stdin
from afterword.records import Hit, Scope, Trust
from afterword.runtime import open_workspace
from afterword.text.display import opens_with, shortened

HIT_HEADINGS = ("Id", "Date", "Trust", "Kind")

_EXCERPT_LENGTH = 240
_NOTHING_INJECTED = {
    "no match": "Nothing would be injected: no memory is close enough.",
    "skipped": "Nothing would be injected: this prompt skips recall.",
    "off": "Nothing would be injected: `mode` or `auto_recall` turns recall off here.",
}


def run_if_plain(arguments: Sequence[str]) -> bool:
    """Run the everyday forms of the two commands. The full parser takes longer than they do."""
    words = list(arguments)
    if len(words) > 2 and words[-2] == "--" and not words[-1].startswith("-"):
        del words[-2]
    # Elsewhere it may be a mistake, which is the full parser's to report.
    if as_json := "--json" in (*words[1:3], *words[-1:]):
        words.remove("--json")
    if len(words) < 2 or not words[1] or (words[1].startswith("-") and words[1] != STANDARD_INPUT):
        return False
    match words:
        case ["context", prompt]:
            context(prompt, as_json)
        case ["recall", query]:
            recall(query, None, as_json)
        case ["recall", query, "--limit", n] if n.isdecimal() and 0 < float(n) <= MAX_RECALL_LIMIT:
            recall(query, int(n), as_json)
        case _:
            return False
    return True


def recall(
    query: str,
    limit: int | None,
    as_json: bool,
    *,
    scope: str | None = None,
    date: str | None = None,
    deep: bool = False,
    why: bool = False,
    as_of: str | None = None,
) -> None:
    with Reader(open_workspace("cli")) as reader:
        hits = reader.recall(
            text_or_stdin(query), limit, scope=scope, date=date, deep=deep, as_of=as_of
        )
    for fault in hits.faults:
        warn(fault)
    if reader.workspace.caller.is_agent:
        from afterword.agent.tools.render import search_text, within_agent_limits
        from afterword.cli.agent_usage import noting

        found, answer = within_agent_limits(hits), search_text(hits)
        if as_json:
            print_json({"hits": found.hits, "cut": found.was_cut, "faults": hits.faults})
        else:
            say(answer)
        with noting(reader.workspace) as (trail, session):
            trail.searched(session, answer, found.hits)
    elif as_json:
        print_json({"hits": hits, "faults": hits.faults})
    elif hits:
        _print_columns([[*HIT_HEADINGS, "Text"], *(hit_cells(x, why=why) for x in hits)])
    else:
        say("Nothing found.")


def context(prompt: str, as_json: bool) -> None:
    with Reader(open_workspace("cli")) as reader:
        result = reader.context(text_or_stdin(prompt))
        meaning = reader.workspace.runtime.embedder()
    if meaning and meaning.fault:
        warn(f"Searched by keyword only. {meaning.fault}")
    for fault in result.faults:
        warn(fault)
    if as_json:
        print_json(result)
    elif result.text:
        say(result.text)
    else:
        warn(_NOTHING_INJECTED[result.status])


def hit_cells(hit: Hit, *, with_text: bool = True, why: bool = False) -> list[str]:
    marks = ["personal"] * (hit.scope is Scope.PERSONAL) + list(hit.marks)
    lines = [shortened(hit.text, _EXCERPT_LENGTH)] if with_text else []
    if not (with_text and opens_with(hit.text, hit.title)):
        lines.insert(0, hit.title)
    lines[0] += f" ({', '.join(marks)})" if marks else ""
    if hit.trust is Trust.EXTERNAL and hit.ref:
        lines.append(hit.ref)
    if why:
        parts = ", ".join(f"{lane} {part:+.2f}" for lane, part in hit.why.items())
        lines.append(f"score {hit.score:.2f}: {parts}")
    return [hit.short_id, hit.date, hit.trust, hit.kind, "\n".join(lines)]


def _print_columns(rows: list[list[str]]) -> None:
    """All columns but the last are ASCII, so their lengths are their widths."""
    widths = [max(len(row[column]) for row in rows) + 2 for column in range(len(HIT_HEADINGS))]
    for *cells, text in rows:
        start = "".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        say(start + text.replace("\n", "\n" + " " * len(start)))
