"""The `distill` command, and the question that `setup` asks about it."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from afterword.cli.common import AsJson, Yes, ask, open_library
from afterword.cli.output import print_json, progress_bars, say, warn
from afterword.host_specs.registry import HOST_SPECS
from afterword.settings import Settings
from afterword.text.plurals import counted

if TYPE_CHECKING:
    from afterword.api.distill import DistillPlan, DistillReport

commands = typer.Typer()

_EXPLANATION = (
    "Your own model can take a few notes when a session ends, which makes recall much better. "
    "The redacted session is then sent once more to {destination}, usually 1,000 to 15,000 tokens. "
    "That counts against your plan or bill, up to {limit:,} tokens a day."
)


@commands.command()
def distill(
    all_projects: Annotated[
        bool, typer.Option("--all-projects", help="Also the sessions of other projects.")
    ] = False,
    last: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the newest N, and no triggers.")
    ] = None,
    no_limit: Annotated[
        bool, typer.Option("--no-limit", help="Do not stop at the daily limit of tokens.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the estimate, and send nothing.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Have your own model take notes from past sessions, newest first. Ctrl-C loses nothing."""
    echo = warn if as_json else say
    with open_library() as library:
        with progress_bars() as progress:
            plan = library.distill.plan(all_projects=all_projects, last=last, progress=progress)
        for line in _estimate(plan, library.settings.overall(), is_limited=not no_limit):
            echo(line)
        report = None
        if plan.requests and not dry_run:
            if not ask("Send them?", yes=yes, default=True):
                raise typer.Abort
            with progress_bars() as progress:
                report = library.distill.run(plan, is_limited=not no_limit, progress=progress)
    if as_json:
        counts = {"sessions": len(plan.sessions), "for_plugin": len(plan.for_plugin)}
        names = ("unreachable", "memories", "requests", "tokens")
        print_json({"estimate": counts | {x: getattr(plan, x) for x in names}, "report": report})
    elif report:
        _print_report(report)
    if report and report.failures:
        for failure in report.failures:
            warn(failure)
        raise typer.Exit(1)


def notes_explanation(settings: Settings) -> str:
    """Say what turning notes on sends where, and what it costs."""
    destination = _address(settings) or "the provider that already had it"
    return _EXPLANATION.format(destination=destination, limit=settings.distill_daily_tokens)


def _estimate(plan: "DistillPlan", settings: Settings, *, is_limited: bool) -> list[str]:
    lines = []
    for host, count in Counter(x.host for x in plan.sessions).items():
        destination = _address(settings) or "the model that it reaches from this terminal"
        lines.append(f"{counted(count, 'session')} of {_title(host)}, to {destination}")
    for host, count in Counter(x.host for x in plan.for_plugin).items():
        lines.append(
            f"{counted(count, 'session')} of {_title(host)}, to the model that it is using, in "
            "the background after its next turn, within the daily limit"
        )
    if plan.memories:
        hosts = dict.fromkeys(_title(x[0].host) for x in plan.trigger_origins.values())
        destination = _address(settings) or f"the model of {', '.join(hosts)}"
        memories = counted(plan.memories, "memory", "memories")
        lines.append(f"{memories} without triggers, to {destination}")
    if plan.requests:
        lines.append(f"That is {counted(plan.requests, 'request')}, about {plan.tokens:,} tokens.")
    else:
        lines.append("There is nothing to send.")
    if is_limited and plan.tokens > (limit := settings.distill_daily_tokens):
        lines.append(f"It stops at the daily limit of {limit:,}, unless you add --no-limit.")
    for host, count in plan.unreachable.items():
        has_plugin = host in HOST_SPECS and HOST_SPECS[host].installer
        remedy = "Turn `distill` on, or set" if has_plugin else "Set"
        lines.append(
            f"Left out: {counted(count, 'session')} of {_title(host)}, whose model this command "
            f"cannot reach. {remedy} distill_url."
        )
    return lines


def _print_report(report: "DistillReport") -> None:
    say(
        f"Took {counted(report.notes, 'note')} from {counted(report.sessions, 'session')}, and "
        f"added triggers to {counted(report.triggered, 'memory', 'memories')}, for "
        f"{counted(report.tokens, 'token')}.",
        report.stopped,
    )
    if report.queued:
        say(f"Queued {counted(report.queued, 'session')}.")
    if report.left:
        left = counted(report.left, "session is", "sessions are")
        say(f"{left} left. `afterword distill` goes on from there.")


def _title(host: str) -> str:
    return HOST_SPECS[host].title if host in HOST_SPECS else host


def _address(settings: Settings) -> str | None:
    """Return the host and port of `distill_url`. The rest of it can contain a key."""
    try:
        return settings.distill_url and urlsplit(settings.distill_url).netloc.rpartition("@")[2]
    except ValueError:
        return "distill_url"
