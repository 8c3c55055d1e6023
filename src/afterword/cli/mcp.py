"""The command that serves MCP."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def mcp(
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The project, whatever the client says.")
    ] = None,
    _json: Annotated[bool, typer.Option("--json", help="No effect: MCP is JSON.")] = False,
) -> None:
    """Serve the memory tools to an MCP client over standard input and output."""
    from afterword.hosts.mcp.server import serve  # The SDK is slow to import.

    serve(project)
