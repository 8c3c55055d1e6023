"""Has a running MCP server answer an event for which a host can only run a command.

It runs before the rest of the package is imported, and must import next to nothing itself.

The server greets with its identity and the names of the variables that it needs. The client sends
the host's name, the event's if it was given, their values and the event. The server sends the two
parts of a `session_export` and the output, or nothing if it declines. The parts of a message are
separated by NUL.
"""

import _socket
import os
import sys

from afterword.host_specs import HOST_PID_VARIABLE
from afterword.unix_sockets import PrivateAddress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

SOCKETS_OPTION = "--sockets"
EVENT_OPTION = "--event"
MAX_EVENT_BYTES = 16 * 1024 * 1024

_PROTOCOL = 2
_BLOCK_BYTES = 64 * 1024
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
    options = dict(zip(arguments, arguments[1:], strict=False))  # noqa: RUF007
    if SOCKETS_OPTION not in options:
        return b""
    if not (sockets := _sockets(options[SOCKETS_OPTION], arguments[0])):
        return b""
    variables = {"AFTERWORD_HOME": options["--home"]} if "--home" in options else {}
    event = sys.stdin.buffer.read(MAX_EVENT_BYTES) if sys.stdin else b""
    names = [arguments[0], options.get(EVENT_OPTION, "")]
    for path, seconds in sockets:
        try:
            variable, line, output = _ask(path, seconds, names, variables, event).split(b"\0")
        except (OSError, ValueError):
            continue
        append_to(os.environ, os.fsdecode(variable), os.fsdecode(line))
        try:
            os.write(1, output)
        finally:
            os._exit(0)
    return event


def append_to(variables: "Mapping[str, str]", variable: str, line: str) -> None:
    """Append a line to the file that a variable names, if it is set."""
    if path := variables.get(variable):
        try:
            with open(path, "a", encoding="utf-8") as file:  # noqa: PTH123
                file.write(line)
        except OSError:
            return


def _sockets(folder: str, host: str) -> list[tuple[str, float]]:
    """Return the sockets to try, and how long to wait for the greeting of each.

    A name is `PARENT.PID`, or `PARENT.HOST.PID` for a server that takes all of a host's events.
    """
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []
    given = os.environ.get(HOST_PID_VARIABLE)
    own = [name for name in names if name.startswith(f"{given or os.getppid()}.")]
    if not given:
        # An editor starts its servers and its hooks from different processes.
        own += [name for name in names if f".{host}." in name and name not in own]
    waits = dict.fromkeys(own, _OWN_GREETING_SECONDS)
    if not given:
        waits |= {name: _GREETING_SECONDS for name in names if name not in own}
    return [(f"{folder}/{name}", seconds) for name, seconds in waits.items()][:_MAX_SERVERS]


def _ask(
    path: str, seconds: float, names: list[str], variables: dict[str, str], event: bytes
) -> bytes:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(seconds)
        with PrivateAddress(path) as address:
            connection.connect(address)
        greeting = b""
        while greeting.count(b"\0") < 2 and (part := connection.recv(_BLOCK_BYTES)):
            greeting += part
        theirs, needed, _ = greeting.split(b"\0")
        if theirs != identity():
            return b""
        values = [variables.get(x) or os.environ.get(x, "") for x in needed.decode().split()]
        connection.settimeout(_ANSWER_SECONDS)
        connection.sendall(b"\0".join([*map(os.fsencode, [*names, *values]), event]))
        connection.shutdown(_socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(_BLOCK_BYTES), b""))
    finally:
        connection.close()
