"""Answers the start of any session of this user's on a Unix socket, for `hooks.start_client`.

It takes no other event, so nothing that arrives here counts as the person's words.
"""

import asyncio
import json
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from afterword.errors import InvalidInput
from afterword.files import make_private_folder
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.host_specs.registry import HOOK_ADAPTERS
from afterword.hosts.environment import library_names
from afterword.hosts.hooks import failures, pid_files, start_client
from afterword.hosts.hooks.fields import Fields, text
from afterword.locations import Locations
from afterword.text.jsonl import parse_object
from afterword.unix_sockets import address_of

_EVENT = "SessionStart"
_REQUEST_SECONDS = 2.0
_MAX_REQUEST_BYTES = 2 * start_client.MAX_EVENT_BYTES


class StartSocket:
    """This server's socket. `until_idle` returns when the server could begin on an event."""

    def __init__(
        self,
        locations: Locations,
        answer: Callable[[HookAdapter, str, Fields], Awaitable[Output]],
        until_idle: Callable[[], Awaitable[object]],
    ) -> None:
        self._path = locations.start_sockets / pid_files.own_name()
        self._answer, self._until_idle = answer, until_idle
        self._server: asyncio.Server | None = None
        self._shared_names = library_names()
        # Not one that names a file: a caller must not have this process write where it cannot.
        self._host_names = [name for x in HOOK_ADAPTERS.values() for name in x.variable_names]

    async def open(self) -> None:
        """Begin to listen, where that is possible."""
        if os.name != "posix":
            return
        with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            make_private_folder(self._path.parent.parent)
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            pid_files.remove_those_of_the_dead(self._path.parent)
            self._path.unlink(missing_ok=True)
            with address_of(str(self._path)) as address:
                listener.bind(address)
            self._server = await asyncio.start_unix_server(self._serve, sock=listener.dup())

    def close(self) -> None:
        if self._server:
            self._server.close()
            with suppress(OSError):
                self._path.unlink()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, InvalidInput):
            async with asyncio.timeout(_REQUEST_SECONDS):
                await self._until_idle()
                names = " ".join([*self._shared_names, *self._host_names]).encode()
                writer.write(b"%s\0%s\0" % (start_client.identity(), names))
                request = b""
                while part := await reader.read(_MAX_REQUEST_BYTES - len(request)):
                    request += part
            writer.write(await self._respond(*request.split(b"\0")))

    async def _respond(self, *parts: bytes) -> bytes:
        """Return the response, or nothing unless the client's own process would give the same."""
        names = [*self._shared_names, *self._host_names]
        if len(parts) != len(names) + 2:
            return b""
        host, *values = map(os.fsdecode, parts[:-1])
        variables, fields = dict(zip(names, values, strict=True)), parse_object(parts[-1])
        is_alike = all(variables[x] == os.environ.get(x, "") for x in self._shared_names)
        if not is_alike or host not in HOOK_ADAPTERS or fields.get("hook_event_name") != _EVENT:
            return b""
        adapter = HOOK_ADAPTERS[host].with_variables(variables)
        output = await self._answer(adapter, _EVENT, fields)
        if failures.is_failure(output):
            return b""
        # The session's own server must find stored what was shown.
        await self._until_idle()
        export = adapter.session_export(text(fields, "session_id"))
        return "\0".join([*export, json.dumps(output) if output else ""]).encode(errors="replace")
