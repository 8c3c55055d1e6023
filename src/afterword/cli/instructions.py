"""The `rules` and `inject` commands, which give the model's rules to hosts without hooks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.agent.system_prompt import rules_text
from afterword.api.library import Library
from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, print_table, say, warn
from afterword.errors import HostError, InvalidInput

if TYPE_CHECKING:
    from afterword.hosts.instructions import Target

commands = typer.Typer()


@dataclass
class _Row:
    id: str
    present: bool
    state: str = "error"
    file: str | None = None
    changed: bool = False
    recorded: object = None
    error: str | None = None


@commands.command()
def rules(as_json: AsJson = False) -> None:
    """Print the rules for the model, for a host that takes a prompt file."""
    with open_library() as library:
        text = rules_text(library.settings.overall(), automatic=False)
    if as_json:
        print_json({"rules": text})
    else:
        say(text)


@commands.command()
def inject(
    targets: Annotated[
        bool, typer.Option("--targets", help="List every known host. This is the default.")
    ] = False,
    host: Annotated[str | None, typer.Option("--id", metavar="HOST", help="One host.")] = None,
    auto: Annotated[bool, typer.Option("--auto", help="Each host that is found.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Report, and change nothing.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take the block out.")] = False,
    as_json: AsJson = False,
) -> None:
    """Keep a marked block of rules in a host's own instruction file."""
    if targets + auto + (host is not None) > 1:
        raise typer.BadParameter("give only one of --targets, --id and --auto")
    if remove and (check or not (auto or host)):
        raise typer.BadParameter("--remove goes with --id or --auto, and not with --check")
    writes = bool(auto or host) and not check
    with open_library() as library:
        if remove:
            library.require_person("remove the rules")
        rows = [
            _process_target(each, library, writes, remove) for each in _select_targets(host, auto)
        ]
    if as_json:
        print_json({"targets": rows})
    elif rows:
        print_table(("Host", "Found", "State", "File"), map(_cells, rows))
    else:
        say("No host was found. `afterword inject --targets` lists those that --id takes.")
    if errors := [row.error for row in rows if row.error]:
        warn("\n".join(errors))
        raise typer.Exit(1)


def _select_targets(host: str | None, auto: bool) -> list["Target"]:
    from afterword.hosts.instructions import TARGETS, find_target

    if host is None:
        return [target for target in TARGETS.values() if target.is_present() or not auto]
    try:
        return [find_target(host)]
    except InvalidInput as error:
        raise typer.BadParameter(str(error), param_hint="--id") from None


def _process_target(target: "Target", library: Library, writes: bool, remove: bool) -> _Row:
    """Check, write or remove the block of rules for one host.

    A HostError goes into the row, so that one host's invalid file does not stop the others.
    """
    from afterword.hosts import instructions
    from afterword.hosts.instructions import auto_inject

    settings, row = library.settings.overall(), _Row(target.id, target.is_present())
    try:
        row.file = str(path) if (path := target.file()) else None
        if writes:
            row.changed = instructions.apply(target.id, settings, remove=remove).changed
        if remove and row.changed:
            auto_inject.record(target, library.locations, "removed")
        row.state = instructions.state(target.id, settings)
    except HostError as error:
        row.error = str(error)
    row.recorded = auto_inject.read_record(target, library.locations)
    return row


def _cells(row: _Row) -> tuple[str, ...]:
    no_file = "" if row.error else "none: paste `afterword rules` into its user rules"
    state = row.state + (" (changed)" if row.changed else "")
    return row.id, "yes" if row.present else "no", state, row.file or no_file
