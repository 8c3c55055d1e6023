"""Has a running MCP server answer a session's start, at which a host can only run a command.

It runs before the rest of the package is imported, and must import next to nothing itself.

The server greets with its identity and the names of the variables that it needs. The client sends
the host's name, their values and the event. The server sends the two parts of a `session_export`
and the output, or nothing if it declines. The parts of a message are separated by NUL.
"""

import _socket
import os
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import pairwise

from afterword.unix_sockets import address_of

SOCKETS_OPTION = "--sockets"
MAX_EVENT_BYTES = 64 * 1024

_PROTOCOL = 1
# A server may be busy, or suspended with its host.
_GREETING_SECONDS = 0.1
# This host's server is not suspended, and may still be storing this very session's turn.
_OWN_GREETING_SECONDS = 1.0
_ANSWER_SECONDS = 12.0
_MAX_SERVERS = 3


def identity() -> bytes:
    """Return what a client and a server must have in common: the protocol and the installation."""
    return os.fsencode(f"{_PROTOCOL} {sys.prefix} {__file__}")


def relay(arguments: list[str]) -> bytes:
    """Exit if a server answers the event on standard input. Else return what was read of it."""
    options = dict(pairwise(arguments))
    if SOCKETS_OPTION not in options or not (paths := _sockets(options[SOCKETS_OPTION])):
        return b""
    variables = dict(os.environ)
    if "--home" in options:
        variables["AFTERWORD_HOME"] = options["--home"]
    event = sys.stdin.buffer.read(MAX_EVENT_BYTES) if sys.stdin else b""
    for path in paths:
        with suppress(OSError, ValueError):
            variable, line, output = _ask(path, arguments[0], variables, event).split(b"\0")
            append_to(variables, os.fsdecode(variable), os.fsdecode(line))
            with suppress(OSError):
                os.write(1, output)
            os._exit(0)
    return event


def append_to(variables: Mapping[str, str], variable: str, line: str) -> None:
    """Append a line to the file that a variable names, if it is set."""
    if path := variables.get(variable):
        with suppress(OSError), open(path, "a", encoding="utf-8") as file:  # noqa: PTH123
            file.write(line)


def _sockets(folder: str) -> list[str]:
    """Return the sockets to try. Those of this hook's own host come first."""
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208
        names.sort(key=lambda name: not _is_own(name))
        return [f"{folder}/{name}" for name in names[:_MAX_SERVERS]]
    return []


def _is_own(path: str) -> bool:
    return path.rpartition("/")[2].startswith(f"{os.getppid()}.")


def _ask(path: str, host: str, variables: dict[str, str], event: bytes) -> bytes:
    with closing(_socket.socket(_socket.AF_UNIX)) as connection:
        connection.settimeout(_OWN_GREETING_SECONDS if _is_own(path) else _GREETING_SECONDS)
        with address_of(path) as address:
            connection.connect(address)
        greeting = b""
        while greeting.count(b"\0") < 2 and (part := connection.recv(MAX_EVENT_BYTES)):
            greeting += part
        theirs, names, _ = greeting.split(b"\0")
        if theirs != identity():
            return b""
        values = [variables.get(name, "") for name in names.decode().split()]
        connection.settimeout(_ANSWER_SECONDS)
        connection.sendall(b"\0".join([*map(os.fsencode, [host, *values]), event]))
        connection.shutdown(_socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(MAX_EVENT_BYTES), b""))
