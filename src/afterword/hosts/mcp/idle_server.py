"""The server of a plugin whose host also has the entries of `afterword install`.

It offers nothing and answers each hook with nothing, so that no tool or memory comes twice.
"""

import asyncio
from contextlib import suppress

from afterword.hosts.mcp import convert
from afterword.hosts.mcp.jsonrpc import Json, Peer
from afterword.hosts.mcp.protocol import Client, Protocol, ToolCall


def serve() -> None:
    """Answer until the client closes the pipe."""

    async def on_client(_: Client) -> None:
        return

    async def call_tool(_: ToolCall) -> Json:
        return convert.text_result("")

    async def run() -> None:
        await Peer(Protocol(None, [], on_client, call_tool).handle).run()

    with suppress(KeyboardInterrupt):
        asyncio.run(run())
