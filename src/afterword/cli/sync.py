"""The `sync` commands."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.api.library import Library
from afterword.cli.common import AsJson, ask, open_library, read_secret
from afterword.cli.output import print_json, progress_bars, say, warn
from afterword.text.plurals import counted

if TYPE_CHECKING:
    from afterword.api.sync import SyncGap, SyncResult

commands = typer.Typer(help="Exchange changes with your other devices, end-to-end encrypted.")


@commands.callback(invoke_without_command=True)
def sync(
    context: typer.Context,
    history: Annotated[
        bool | None,
        typer.Option(
            "--history/--no-history",
            help="From now on, send this device's history, the earlier too, or stop sending it.",
        ),
    ] = None,
    details: Annotated[
        bool, typer.Option("--details", help="List all that does not travel, with the remedies.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand is not None:
        if history is not None:
            raise typer.BadParameter(
                "put it after `init`, or give it alone", param_hint="--history"
            )
        return
    with open_library() as library, progress_bars() as progress:
        if history is not None:
            library.sync.set_history(history)
        synced = library.sync.run(progress=progress)
    _report(synced, as_json, details=details)
    if history is not None and not as_json:
        stopped = "no longer sends its history. The other devices keep what they have."
        say(f"This device {'sends its history from now on.' if history else stopped}")


@commands.command()
def init(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A folder, a Git remote or a relay's URL.")
    ],
    history: Annotated[
        bool | None,
        typer.Option(
            "--history/--no-history",
            help="Whether to send this device's history. Unset, a terminal asks, and a script "
            "sends none.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start a remote or join one, and sync. Asks for its recovery code if this one does not fit."""
    with open_library() as library, progress_bars() as progress:
        synced = library.sync.init(
            target,
            code=lambda: read_secret("Recovery code of a device on this remote", whole=True),
            history=_ask_about_history(library) if history is None else history,
            progress=progress,
        )
    _report(synced, as_json, details=True)


@commands.command()
def stop(as_json: AsJson = False) -> None:
    """Stop syncing. The library and the remote keep what they have."""
    with open_library() as library:
        target = library.sync.stop()
    if as_json:
        print_json({"stopped": target})
    else:
        say(f"This device no longer syncs with {target}." if target else "Sync was not set up.")


def _ask_about_history(library: Library) -> bool:
    library.require_person("set up sync")
    if not sys.stdin.isatty():
        return False
    warn(
        "Most of what Afterword recalls comes from your past sessions: their messages, commands "
        "and edited paths.\nThey are encrypted like the rest, so only your devices can read them."
    )
    return ask("Send this device's history too (recommended)?", yes=False, default=True)


def _host_gaps() -> list["SyncGap"]:
    from afterword.api.sync import SyncGap
    from afterword.hosts.installers.lookup import INSTALLERS

    if any(host.state().state == "ok" for host in INSTALLERS.values()):
        return []
    return [SyncGap("hosts", "No host is connected here.", "`afterword setup` connects yours.")]


def _report(synced: "SyncResult", as_json: bool, *, details: bool) -> None:
    synced = replace(synced, gaps=(*synced.gaps, *_host_gaps()))
    if as_json:
        print_json(synced)
        return
    say(f"Sent {counted(synced.sent, 'change')} and received {synced.received:,}: {synced.target}")
    for notice in synced.notes:
        say(notice)
    if synced.warning:
        warn(synced.warning)
    if synced.conflicts:
        waiting = counted(synced.conflicts, "memory was", "memories were")
        say(f"{waiting} changed on two devices. Choose with `afterword review`, in each project.")
    minor = [x for x in synced.gaps if x.kind not in ("upgrade", "history", "remote history")]
    # A single one takes no more room than its mention.
    folded = [] if details or len(minor) == 1 else minor
    for gap in (x for x in synced.gaps if x not in folded):
        say(f"{gap.detail} {gap.remedy}")
    if folded:
        kinds = ", ".join(x.kind for x in folded)
        say(f"Did not travel: {kinds}. `afterword sync --details` says what to do.")
