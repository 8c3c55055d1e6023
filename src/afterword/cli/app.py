"""Builds the Typer application from the command modules."""

from functools import cache
from typing import Annotated

import typer
from typer.core import TyperGroup

from afterword.cli import (
    audit,
    backups,
    config,
    distill,
    evaluation,
    health,
    history,
    hosts,
    import_export,
    instructions,
    keys,
    notify,
    organize,
    package,
    passphrase,
    portable,
    projects,
    read,
    relay,
    review,
    revisions,
    script_search,
    setup,
    sources,
    sync,
    ui,
    vault,
    write,
)
from afterword.cli.command_groups import GroupedCommands, WholeSummaries
from afterword.cli.output import say


@cache
def root_command() -> TyperGroup:
    """Return the command tree. Typer inspects every signature for it, so it is built once."""
    command = typer.main.get_command(_application())
    assert isinstance(command, TyperGroup)
    return command


def _application() -> typer.Typer:
    app = typer.Typer(
        name="afterword",
        help="Long-term memory for coding agents, from one encrypted local library.",
        epilog="`afterword COMMAND --help` explains a command.",
        cls=GroupedCommands,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    for group in (write, read, history, distill, evaluation, import_export, health, setup):
        app.add_typer(group.commands)
    app.add_typer(ui.commands)
    app.add_typer(audit.commands)
    app.add_typer(backups.commands)
    app.add_typer(revisions.commands)
    app.add_typer(organize.commands)
    app.add_typer(script_search.commands)
    app.add_typer(hosts.commands)
    app.add_typer(passphrase.commands)
    app.add_typer(notify.commands)
    app.add_typer(instructions.commands)
    app.add_typer(package.commands, name="package", cls=WholeSummaries)
    app.add_typer(review.commands, name="review", cls=WholeSummaries)
    app.add_typer(projects.commands, name="project", cls=WholeSummaries)
    app.add_typer(sources.commands, name="source", cls=WholeSummaries)
    app.add_typer(portable.commands, name="portable", cls=WholeSummaries)
    app.add_typer(config.commands, name="config", cls=WholeSummaries)
    app.add_typer(keys.commands, name="key", cls=WholeSummaries)
    app.add_typer(sync.commands, name="sync", cls=WholeSummaries)
    app.add_typer(vault.commands, name="vault", cls=WholeSummaries)
    app.add_typer(relay.commands, name="relay", cls=WholeSummaries)
    app.add_typer(setup.model_commands, name="model", cls=WholeSummaries)
    return app


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        say(f"afterword {version('afterword')}")
        raise typer.Exit


def _options(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass
