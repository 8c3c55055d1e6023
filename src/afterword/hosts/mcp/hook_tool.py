"""The unlisted tool through which a host's `mcp_tool` hooks reach the running server."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress

from afterword.errors import Refused
from afterword.host_specs.fields import Fields, text
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.hosts.hooks import claims, failures, tool_calls
from afterword.hosts.hooks.events import translate
from afterword.hosts.hooks.pid_files import PidFile
from afterword.hosts.hooks.timing import STANDBY_EVENTS, STORING_EVENTS, seconds_for
from afterword.hosts.mcp.hook_socket import HookSocket
from afterword.hosts.mcp.service import Service


class HookTool:
    """Hands each event to the service's thread, and answers for it if it is late."""

    def __init__(self, service: Service, worker: Executor) -> None:
        self._service = service
        self._worker = worker
        self._pid_file = PidFile(service.locations)
        self._hook_socket = HookSocket(service.locations, self._answer, self._until_idle)

    async def open(self) -> None:
        """Begin to answer the starts of sessions, this host's or another's."""
        if self._service.locations.library.exists():
            await self._hook_socket.open()

    async def serve_commands(self, adapter: HookAdapter | None) -> None:
        """Begin to answer all events of this server's host, if it can only run commands."""
        if adapter and adapter.command_events:
            await self._hook_socket.open(adapter.host)

    def close(self) -> None:
        self._pid_file.remove()
        self._hook_socket.close()

    async def call(
        self, adapter: HookAdapter | None, arguments: Fields, meta: Mapping[str, object]
    ) -> str:
        """Return what a command would print for the event. Raises Refused unless a hook calls."""
        is_served = adapter and adapter.served_events
        if not (adapter and is_served) or meta.keys() & adapter.model_call_keys:
            raise Refused("Only the host's hooks may call this tool.")
        hosts_name = text(arguments, "hook_event_name")
        name, arguments = translate(adapter, hosts_name, arguments, self._service.locations)
        if not name:
            return ""
        if name in STANDBY_EVENTS:
            # Not earlier, since only a call shows that the host sends its hooks here.
            self._pid_file.write()
            if not claims.claim(self._service.locations, adapter, arguments, "server"):
                return ""
        if agent := adapter.agent_of_call(arguments, meta):
            arguments = {**arguments, "agent_id": agent}
        output = await self._answer(adapter, name, arguments)
        return adapter.printed(output, arguments)

    async def _answer(self, adapter: HookAdapter, name: str, fields: Fields) -> Output:
        answer: Future[Output] = Future()

        def send(output: Output) -> bool:
            with suppress(InvalidStateError):
                answer.set_result(output)
                return True
            return False

        def work() -> None:
            # A scheduled prompt must not be taken for the person's, however late this is.
            is_needed = name in STORING_EVENTS or tool_calls.scheduled_prompt(adapter, fields)
            if is_needed or not answer.done():
                self._service.handle_hook(adapter, name, fields, send)
            send({})
            if name == "Stop":
                self._service.after_call()

        def on_timeout() -> None:
            cause = failures.timeout_cause(seconds)
            if send(failures.output(adapter, name, cause, fields)):
                arguments = (self._service.locations, adapter.host, name, cause)
                threading.Thread(target=failures.record, args=arguments).start()

        seconds = seconds_for(name, self._service.recall_timeout)
        timer = asyncio.get_running_loop().call_later(seconds, on_timeout)
        self._worker.submit(work)
        try:
            return await asyncio.wrap_future(answer)
        finally:
            timer.cancel()

    async def _until_idle(self) -> None:
        await asyncio.wrap_future(self._worker.submit(lambda: None))
