"""The unlisted tool through which a host's `mcp_tool` hooks reach the running server."""

import asyncio
import json
import threading
from collections.abc import Mapping
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress

from afterword.errors import Refused
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.hosts.hooks import claims, failures, tool_calls
from afterword.hosts.hooks.events import HANDLERS
from afterword.hosts.hooks.fields import Fields, text
from afterword.hosts.hooks.pid_files import PidFile
from afterword.hosts.hooks.timing import STANDBY_EVENTS, seconds_for
from afterword.hosts.mcp.service import Service
from afterword.hosts.mcp.start_socket import StartSocket


class HookTool:
    """Hands each event to the service's thread, and answers for it if it is late."""

    def __init__(self, service: Service, worker: Executor) -> None:
        self._service = service
        self._worker = worker
        self._pid_file = PidFile(service.locations)
        self._start_socket = StartSocket(service.locations, self._answer, self._until_idle)

    async def open(self) -> None:
        """Begin to answer the starts of sessions, this host's or another's."""
        if self._service.locations.library.exists():
            await self._start_socket.open()

    def close(self) -> None:
        self._pid_file.remove()
        self._start_socket.close()

    async def call(
        self, adapter: HookAdapter | None, arguments: Fields, meta: Mapping[str, object]
    ) -> str:
        """Return what a command would print for the event. Raises Refused unless a hook calls."""
        if adapter is None or any(key in meta for key in adapter.model_call_keys):
            raise Refused("Only the host's hooks may call this tool.")
        name = text(arguments, "hook_event_name")
        if name not in HANDLERS:
            return ""
        if name in STANDBY_EVENTS:
            # Not earlier, since only a call shows that the host sends its hooks here.
            self._pid_file.write()
            if not claims.claim(self._service.locations, adapter, arguments, "server"):
                return ""
        if agent := adapter.agent_of_call(arguments, meta):
            arguments = {**arguments, "agent_id": agent}
        output = await self._answer(adapter, name, arguments)
        return json.dumps(output) if output else ""

    async def _answer(self, adapter: HookAdapter, name: str, fields: Fields) -> Output:
        answer: Future[Output] = Future()

        def send(output: Output) -> bool:
            with suppress(InvalidStateError):
                answer.set_result(output)
                return True
            return False

        def work() -> None:
            # These change what is stored, private or the person's, however late they are.
            is_needed = name in STANDBY_EVENTS or tool_calls.scheduled_prompt(adapter, fields)
            if is_needed or not answer.done():
                self._service.handle_hook(adapter, name, fields, send)
            send({})
            if name == "Stop":
                self._service.after_call()

        def on_timeout() -> None:
            cause = failures.timeout_cause(seconds)
            if send(failures.output(adapter, name, cause)):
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
