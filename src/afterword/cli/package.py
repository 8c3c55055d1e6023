"""The `package` commands: build Afterword as a package for a host's plugin system."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, say

commands = typer.Typer(help="Write a package that a host installs.", no_args_is_help=True)


@commands.command("agent-plugin")
def agent_plugin(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    as_json: AsJson = False,
) -> None:
    """Write a portable Agent Plugins 1.0 package: the MCP server and a skill."""
    from afterword.hosts.packages.agent_plugin import write_package

    with open_library() as library:
        package = write_package(folder, library.settings.overall())
    if as_json:
        print_json(package)
    else:
        say(f"Wrote the plugin to {package.folder}. Add that folder to your host.", *package.notes)


@commands.command("claude-code")
def claude_code(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    as_json: AsJson = False,
) -> None:
    """Write a Claude Code marketplace with Afterword's plugin: the hooks and the MCP server."""
    from afterword.hosts.packages.claude_code import write_package

    package = write_package(folder)
    if as_json:
        print_json(package)
        return
    say(
        f"Wrote the marketplace to {package.folder}. Keep it there, and install the plugin with:",
        f"  claude plugin marketplace add {shlex.quote(package.folder)}",
        "  claude plugin install afterword@afterword",
        *package.notes,
    )


@commands.command()
def dsh(
    target: Annotated[Path, typer.Argument(help="A folder, or a path ending in .tgz.")] = Path(),
    repository: Annotated[
        str | None, typer.Option(metavar="URL", help="Its source, which npm asks of a publisher.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write the DeepSeek Harness plugin as a .tgz, for `dsh plugin add`."""
    from afterword.hosts.dsh import npm_pack

    path = npm_pack.write(target.absolute(), repository=repository)
    if as_json:
        print_json({"path": str(path), "version": npm_pack.version()})
    else:
        say(f"Wrote {path}", "Keep it there, and add it with: dsh plugin --profile NAME add PATH")
