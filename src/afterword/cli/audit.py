"""The `audit` command: a report of how agents used memory."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import typer

from afterword.api.audit import AuditedRecord, AuditedTurn, AuditReport
from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, print_table, say
from afterword.records import local_day
from afterword.text.date_formats import parse_time
from afterword.text.plurals import counted
from afterword.text.titles import truncate

commands = typer.Typer()

_MAX_ROWS = 10
_NOT_IN_HISTORY = "(text not in history)"
_STAGE_DESCRIPTIONS = {
    "retrieved": "matched a prompt, or was returned by an agent's search",
    "injected": "was delivered to the model unasked",
    "asked": "forbade a command, so you were asked before it ran",
    "opened": "was read in full by an agent",
    "claimed": "was named in a `Used:` line",
    "claimed_unseen": "was named so, though the session was never shown it",
}


@commands.command()
def audit(
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Leave out what is older than this.")
    ] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Show one session, turn by turn.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help=f"Do not cut the lists to {_MAX_ROWS} rows.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what was retrieved, injected, opened and claimed here, and what that cost."""
    with open_library() as library:
        auditor, start = library.audit, None if since is None else parse_time(since, "--since")
        result = auditor.report(start) if session is None else auditor.turns(session, start)
    if as_json:
        print_json(result if isinstance(result, AuditReport) else {"turns": result})
    elif isinstance(result, AuditReport):
        _print_report(result, None if everything else _MAX_ROWS)
    else:
        _print_turns(result)


def _print_report(report: AuditReport, max_rows: int | None) -> None:
    if (spent := report.distill).requests:
        say(
            f"Your model took {counted(spent.notes, 'note')} in "
            f"{counted(spent.requests, 'request')}, of which {spent.failed:,} failed. "
            f"It was sent {counted(spent.sent, 'token')}, and answered {spent.received:,}."
        )
    if not report.sessions:
        say(f"No agent's use of memory is on record here since {local_day(report.since)}.")
        return
    say(
        f"Since {local_day(report.since)}: {counted(len(report.sessions), 'session')}, "
        f"{counted(report.prompts, 'prompt')} looked up, "
        f"{counted(report.searches, 'search', 'searches')} by agents "
        f"({report.empty_searches:,} found nothing).",
        "",
    )
    labels = ", ".join(f"{count:,} {label}" for label, count in report.labels.items())
    descriptions = _STAGE_DESCRIPTIONS | (
        {"claimed": f"{_STAGE_DESCRIPTIONS['claimed']} ({labels})"} if labels else {}
    )
    print_table(
        ["", "Times", "Records", "The record"],
        [
            [_humanize(x), f"{y.times:,}", f"{y.records:,}", descriptions[x]]
            for x, y in report.stages.items()
        ],
    )
    breakdown = ", ".join(f"{_humanize(name)} {count:,}" for name, count in report.tokens.items())
    say("", f"Tokens, estimated: {sum(report.tokens.values()):,} ({breakdown})")
    if report.triggers:
        say("", "Automatic recall: how often each trigger fired, and how often it injected")
        print_table(
            ["Trigger", "Fired", "Injected"],
            [[x.name, f"{x.fired:,}", f"{x.injected:,}"] for x in report.triggers],
        )
    if report.lanes:
        say(
            "",
            "Hit rate: of the records that each kind of match showed, those then opened or claimed",
        )
        print_table(
            ["Match", "Shown", "Used", "Hit rate"],
            [[x.name, f"{x.shown:,}", f"{x.used:,}", f"{x.hit_rate:.0%}"] for x in report.lanes],
        )
    unused = [[x.short_id, x.title or ""] for x in report.never_recalled]
    _print_list("Memories never recalled", unused, max_rows)
    misses = [
        [_format_time(x.time), truncate(x.prompt or _NOT_IN_HISTORY, 100)]
        for x in report.found_nothing
    ]
    _print_list("Prompts that found nothing", misses, max_rows)
    sessions = [
        [
            _format_time(x.last_active),
            x.host,
            counted(x.prompts, "prompt"),
            counted(x.tokens, "token"),
            x.id,
        ]
        for x in report.sessions
    ]
    _print_list("Sessions, for `afterword audit --session ID`", sessions, max_rows)


def _print_list(heading: str, rows: Sequence[Sequence[str]], max_rows: int | None) -> None:
    say("", f"{heading}: {len(rows):,}")
    if shown := rows[:max_rows]:
        print_table([""] * len(shown[0]), shown)
    if len(shown) < len(rows):
        say(f"And {len(rows) - len(shown):,} more, which --all lists.")


def _print_turns(turns: Sequence[AuditedTurn]) -> None:
    if not turns:
        say("No use of memory is on record for that session and time.")
    for number, turn in enumerate(turns):
        prompt = turn.prompt or (_NOT_IN_HISTORY if turn.has_prompt else "(no prompt)")
        if number:
            say("")
        say(f"{_format_time(turn.time)}  {prompt}")
        rows = [
            [f"  {_humanize(stage)}", item.short_id, _describe_item(item)]
            for stage, items in turn.stages.items()
            for item in items
        ]
        if rows:
            print_table(["", "", ""], rows)
        elif turn.has_prompt:
            say("  Nothing was found." if turn.searched else "  Memory was not searched.")
        if turn.tokens:
            say(f"  About {counted(turn.tokens, 'token')}.")


def _describe_item(item: AuditedRecord) -> str:
    edited = "edited since" if item.edited_since else ""
    trigger = item.trigger and f"at {item.trigger}"
    details = ", ".join(filter(None, [trigger, *item.lanes, item.note, edited]))
    return (item.title or "(not in this project's memory)") + (f" ({details})" if details else "")


def _humanize(name: str) -> str:
    return name.replace("_", " ")


def _format_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
