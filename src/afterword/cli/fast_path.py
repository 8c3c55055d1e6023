"""Fast path for `recall` and `context`.

Scripts call these two often, so this module imports neither Typer nor Rich.
"""

from collections.abc import Sequence

from afterword.api.reader import MAX_RECALL_LIMIT, open_reader
from afterword.cli.columns import print_columns
from afterword.cli.output import HIT_HEADINGS, for_reader, hit_cells, print_json, say, warn
from afterword.cli.stdin import STANDARD_INPUT, text_or_stdin
from afterword.cli.wording import next_steps
from afterword.records import Hit, Kind

_NOTHING_INJECTED = {
    "no match": "Nothing would be injected: no memory is close enough.",
    "skipped": "Nothing would be injected: this prompt skips recall.",
    "off": "Nothing would be injected: `mode` or `auto_recall` turns recall off here.",
}


def try_run(arguments: Sequence[str]) -> bool:
    """Run the common forms of `recall` and `context`, and return whether one matched.

    Loading the full parser takes longer than either command.
    """
    args = list(arguments)
    if len(args) > 2 and args[-2] == "--" and not args[-1].startswith("-"):
        del args[-2]
    # In any other position `--json` may be a usage error, which the full parser reports.
    if as_json := "--json" in (*args[1:3], *args[-1:]):
        args.remove("--json")
    if len(args) < 2 or not args[1] or (args[1].startswith("-") and args[1] != STANDARD_INPUT):
        return False
    match args:
        case ["context", prompt]:
            context(prompt, as_json)
        case ["recall", query, *options]:
            return _try_recall(query, options, as_json)
        case _:
            return False
    return True


def _try_recall(query: str, options: list[str], as_json: bool) -> bool:
    """Run `recall` if all of its options are common ones with valid values."""
    limit, kind, tags = None, None, []
    for start in range(0, len(options), 2):
        match options[start : start + 2]:
            case ["--limit", n] if n.isdecimal() and 0 < float(n) <= MAX_RECALL_LIMIT:
                limit = int(n)
            case ["--kind", value] if value in list(Kind):
                kind = value
            case ["--tag", value] if not value.startswith("-"):
                tags.append(value)
            case _:
                return False
    recall(query, limit, as_json, kind=kind, tags=tags)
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
    kind: str | None = None,
    tags: Sequence[str] | None = None,
    all_projects: bool = False,
) -> None:
    """Search and print the hits. For an agent, also cap the output and record the usage."""
    reader = open_reader("cli")
    with reader.request(), reader:
        hits = reader.recall(
            text_or_stdin(query),
            limit,
            scope=scope,
            date=date,
            deep=deep,
            as_of=as_of,
            kind=kind,
            tags=tags,
            all_projects=all_projects,
        )
    for failure in hits.faults:
        warn(for_reader(failure))
    if reader.caller.is_agent:
        from afterword.agent.shell_usage import recording_usage
        from afterword.agent.tools.render import search_result, truncate_for_agent

        capped, result = truncate_for_agent(hits), search_result(hits)
        if as_json:
            print_json({"hits": capped.hits, "cut": capped.was_cut, "faults": hits.faults})
        else:
            say(result.text)
        with recording_usage(reader) as (recorder, session):
            recorder.answered(session, result)
    elif as_json:
        print_json({"hits": hits, "faults": hits.faults})
    elif hits:
        _print_hits(hits, why=why, all_projects=all_projects)
    elif kind or tags:
        say("Nothing found. Only memories have a kind or tags, so past sessions were left out.")
    else:
        say("Nothing found.")


def context(prompt: str, as_json: bool) -> None:
    """Print what automatic recall would inject for `prompt`."""
    reader = open_reader("cli")
    with reader.request(), reader:
        result = reader.context(text_or_stdin(prompt))
        failures = [*reader.model_failures(), *result.faults]
    for failure in failures:
        warn(for_reader(failure))
    if as_json:
        print_json(result)
    elif result.text:
        say(result.text)
    else:
        warn(_NOTHING_INJECTED[result.status])


def _print_hits(hits: Sequence[Hit], *, why: bool, all_projects: bool) -> None:
    rows = [[*HIT_HEADINGS, "Text"], *(hit_cells(x, why=why) for x in hits)]
    if all_projects:
        names = ["Project", *(getattr(x, "project", None) or "(personal)" for x in hits)]
        rows = [[*row[:-1], name, row[-1]] for row, name in zip(rows, names, strict=True)]
    print_columns(rows)
    if all_projects:
        say("", "To open or change one, run `afterword show ID` in its project's folder.")
    else:
        say("", "In full:  afterword show ID", *next_steps(hits))
