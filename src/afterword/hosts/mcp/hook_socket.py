"""Answers hooks' commands on a Unix socket, for `hooks.client`.

Any server takes the start of any session of this user's. Other events can count as the person's
words, so it takes them only for its own host, and only if that host has no other way to send them.
"""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from afterword.errors import InvalidInput
from afterword.files import make_private_folder
from afterword.host_specs.fields import Fields, text
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.host_specs.registry import HOOK_ADAPTERS
from afterword.hosts.environment import library_names
from afterword.hosts.hooks import client, failures, pid_files
from afterword.hosts.hooks.entry import DOCTOR_EVENT
from afterword.hosts.hooks.events import translate
from afterword.locations import Locations
from afterword.text.jsonl import parse_object
from afterword.unix_sockets import PrivateAddress

_REQUEST_SECONDS = 2.0
_MAX_REQUEST_BYTES = 2 * client.MAX_EVENT_BYTES


class HookSocket:
    """This server's socket. `until_idle` returns when the server could begin on an event."""

    def __init__(
        self,
        locations: Locations,
        answer: Callable[[HookAdapter, str, Fields], Awaitable[Output]],
        until_idle: Callable[[], Awaitable[object]],
    ) -> None:
        self._locations = locations
        self._path = locations.hook_sockets / pid_files.own_name()
        self._host: str | None = None
        self._answer, self._until_idle = answer, until_idle
        self._server: asyncio.Server | None = None
        self._shared_names = library_names()
        # Not one that names a file: a caller must not have this process write where it cannot.
        self._host_names = [*{name: 0 for x in HOOK_ADAPTERS.values() for name in x.variable_names}]

    async def open(self, host: str | None = None) -> None:
        """Begin to listen, where that is possible. With a `host`, take all of its events."""
        if os.name != "posix":
            return
        if host:
            self.close()
            self._host = host
            self._path = self._path.with_name(pid_files.own_name().replace(".", f".{host}."))
        with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            make_private_folder(self._path.parent.parent)
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            pid_files.remove_those_of_the_dead(self._path.parent)
            self._path.unlink(missing_ok=True)
            with PrivateAddress(str(self._path)) as address:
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
                writer.write(b"%s\0%s\0" % (client.identity(), names))
                request = bytearray()
                while part := await reader.read(_MAX_REQUEST_BYTES - len(request)):
                    request += part
            writer.write(await self._respond(*bytes(request).split(b"\0")))

    async def _respond(self, *parts: bytes) -> bytes:
        """Return the response, or nothing unless the client's own process would give the same."""
        names = [*self._shared_names, *self._host_names]
        if len(parts) != len(names) + 3:
            return b""
        host, given_event, *values = map(os.fsdecode, parts[:-1])
        variables, sent = dict(zip(names, values, strict=True)), parse_object(parts[-1])
        is_alike = all(variables[x] == os.environ.get(x, "") for x in self._shared_names)
        hosts_name = text(sent, "hook_event_name") or given_event
        if not is_alike or host not in HOOK_ADAPTERS or hosts_name in ("", DOCTOR_EVENT):
            return b""
        adapter, is_own = HOOK_ADAPTERS[host].with_variables(variables), host == self._host
        name, fields = translate(adapter, hosts_name, sent, self._locations)
        if not (is_own or name == "SessionStart"):
            return b""
        output = await self._answer(adapter, name, fields) if name else {}
        if not is_own:
            if failures.is_failure(output):
                return b""
            # The session's own server must find stored what was shown.
            await self._until_idle()
        export = adapter.session_export(text(fields, "session_id"))
        return "\0".join([*export, adapter.printed(output, sent)]).encode(errors="replace")
