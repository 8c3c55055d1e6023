"""Commands for session history: `harvest`, `sessions`, `gaps`, `evidence` and `brief`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.api.library import Library
from afterword.cli.common import AsJson, Yes, ask, open_library
from afterword.cli.output import print_json, print_table, progress_bars, say, warn
from afterword.cli.wording import labelled_parts
from afterword.records import Trust, local_day
from afterword.text.date_formats import parse_time
from afterword.text.escaping import labelled_text
from afterword.text.plurals import counted
from afterword.text.titles import truncate

if TYPE_CHECKING:
    from afterword.api.history import HarvestReport

commands = typer.Typer()


@commands.command()
def harvest(
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Do not go further back than this.")
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Read the logs of DeepSeek Harness, Claude Code and Codex into history."""
    with open_library() as library:
        if not library.caller.is_agent:
            start = parse_time(since, "--since") if since else None
            # Running the command is the consent. At a terminal, the person can still pick hosts.
            agreed = yes or start is not None or not sys.stdin.isatty()
            library.history.allow(choose_hosts_to_harvest(library, yes=agreed), start)
        report = run_harvest(library, quiet=as_json)
    if as_json:
        print_json(report)


def choose_hosts_to_harvest(library: Library, *, yes: bool) -> list[str]:
    """Ask which hosts' unread session logs to harvest, and return those hosts."""
    return [
        host
        for host, count in library.history.unread_logs().items()
        if ask(f"Read {counted(count, 'log')} of {host} into history?", yes=yes, default=True)
    ]


def run_harvest(library: Library, *, quiet: bool) -> "HarvestReport":
    with progress_bars() as progress:
        report = library.history.harvest(progress=progress)
    if not quiet:
        say(
            f"Read {counted(report.files, 'log')} ({report.unchanged:,} unchanged, "
            f"{report.skipped:,} skipped): {counted(report.messages, 'new message')}, "
            f"{counted(report.candidates, 'unreviewed memory', 'unreviewed memories')}, "
            f"{counted(report.gaps, 'gap')}."
        )
        if report.gaps or report.unreadable:
            say("`afterword gaps` says what could not be read.")
        if library.caller.is_agent and library.history.unread_logs():
            say("Older logs are read once the person has run `afterword harvest` in a terminal.")
    return report


@commands.command()
def sessions(as_json: AsJson = False) -> None:
    """List the sessions in this project's history."""
    with open_library() as library:
        found = library.history.sessions()
        titles = library.history.titles(() if as_json else (x.id for x in found))
    if as_json:
        print_json({"sessions": found})
    elif found:
        rows = [
            [
                local_day(x.started),
                x.host,
                f"{x.messages:,}",
                x.id,
                titles[x.id] or ("" if x.messages else "(forgotten)"),
            ]
            for x in found
        ]
        print_table(["Started", "Host", "Messages", "Session", "Title"], rows)
    else:
        say("No history here yet. `afterword harvest` reads the hosts' logs.")


@commands.command()
def gaps(as_json: AsJson = False) -> None:
    """List what could not be taken into history, and why."""
    with open_library() as library:
        found = library.history.gaps()
    if as_json:
        print_json({"gaps": found})
    elif found:
        rows = [
            [
                local_day(gap.time),
                gap.reason,
                f"{gap.detail}\n{gap.source or f'session {gap.session}'}"
                + (f", line {gap.line}" if gap.line else ""),
            ]
            for gap in found
        ]
        print_table(["Found", "Reason", "What and where"], rows)
    else:
        say("No gaps.")


@commands.command()
def evidence(
    folder: Annotated[Path, typer.Argument(help="Where to write it. Secrets are not redacted.")],
    as_json: AsJson = False,
) -> None:
    """Write out this project's raw evidence, as it was delivered."""
    with open_library() as library:
        written = library.history.export_raw(folder)
    if as_json:
        print_json({"files": [str(path) for path in written]})
    else:
        say(f"Wrote {counted(len(written), 'file')} to {folder}.")


@commands.command()
def brief(as_json: AsJson = False) -> None:
    """Say where this project was left: the last session, next steps, and your instructions."""
    with open_library() as library:
        result, is_agent = library.brief(), library.caller.is_agent
    if as_json:
        print_json(result)
    elif result.hits:
        rows = [
            [
                hit.kind,
                hit.short_id,
                hit.date,
                ("(unreviewed) " if hit.trust is Trust.AGENT else "")
                + truncate(
                    labelled_text(hit) if is_agent else " ".join(labelled_parts(hit)),
                    400 if hit.parts else 240,
                ),
            ]
            for hit in result.hits
        ]
        print_table(["", "", "", ""], rows)
    else:
        warn("There is no hand-off, next step or standing instruction on record here.")
