"""Puts the commands together and turns errors into exit codes."""

import io
import sys
from typing import Annotated

import typer

from afterword.cli import (
    config,
    health,
    history,
    keys,
    projects,
    reading,
    review,
    setup,
    transfer,
    writing,
)
from afterword.cli.output import print_json, say, warn
from afterword.errors import AfterwordError


def build() -> typer.Typer:
    app = typer.Typer(
        name="afterword",
        help="Long-term memory for coding agents, from one encrypted local library.",
        no_args_is_help=True,
        add_completion=False,
        # A rich traceback would print local variables, which can hold memories and keys.
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    for group in (writing, reading, history, transfer, health, setup):
        app.add_typer(group.commands)
    app.add_typer(review.commands, name="review")
    app.add_typer(projects.commands, name="project")
    app.add_typer(config.commands, name="config")
    app.add_typer(keys.commands, name="key")
    app.add_typer(setup.model_commands, name="model")
    return app


def run(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A legacy code page cannot hold most of what people store.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        build()(arguments, prog_name="afterword")
    except AfterwordError as error:
        if "--json" in arguments:
            print_json({"error": str(error), "type": type(error).__name__})
        warn(f"afterword: {error}")
        sys.exit(1)


def _print_version(wanted: bool) -> None:
    if wanted:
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
