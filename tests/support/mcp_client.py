"""Talks to a real `afterword mcp` process, through the SDK's client or line by line."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from mcp import Client, StdioServerParameters

SERVER = (sys.executable, "-P", "-m", "afterword.hosts.mcp")


def connect(cwd, *arguments, env=None, **options):
    """The SDK's client, to use with `async with`."""
    server = StdioServerParameters(
        command=SERVER[0],
        args=[*SERVER[1:], *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
    )
    return Client(server, read_timeout_seconds=60, **options)


class Wire:
    """A raw JSON-RPC connection to the server's process."""

    def __init__(self, process):
        self.process = process

    def send(self, **message):
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method, **params):
        self.send(id=1, method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, name, **arguments):
        return self.request("tools/call", name=name, arguments=arguments)


@contextmanager
def wire(cwd, *, client="test", command=SERVER, env=None):
    """An initialized connection. Any line on stdout that is not the reply fails the test."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=cwd, env={**os.environ, **(env or {})}, **pipes) as process:
        try:
            connection = Wire(process)
            connection.greeting = connection.request(
                "initialize",
                protocolVersion="2025-06-18",
                capabilities={},
                clientInfo={"name": client, "version": "1"},
            )
            connection.send(method="notifications/initialized")
            yield connection
            process.stdin.close()
            process.wait(30)
        finally:
            process.kill()
