"""Serves the tools over standard input and output."""

import asyncio
import os
import secrets
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from afterword.agent.backend import Backend
from afterword.errors import AfterwordError
from afterword.host_specs.registry import HOOK_ADAPTERS
from afterword.hosts.hooks import HOOK_TOOL
from afterword.hosts.mcp import convert
from afterword.hosts.mcp.hook_tool import HookTool
from afterword.hosts.mcp.jsonrpc import Json, Peer, report_internal
from afterword.hosts.mcp.protocol import Client, Protocol, ToolCall, input_required
from afterword.hosts.mcp.service import Manifest, Reply, Service, host_of
from afterword.text.caches import put_bounded
from afterword.text.escaping import replace_invalid_characters

ROOTS_SECONDS = 5.0
# Codex and the Harness time out a call after a minute, and the model has to learn the outcome.
CONFIRMATION_SECONDS = 55.0
_CLOSE_SECONDS = 10.0
_MAX_UNANSWERED = 64
_ROOTS, _VERDICT = "roots", "verdict"

T = TypeVar("T")


def serve(project: Path | None) -> None:
    """Answer until the client closes the pipe."""
    with ThreadPoolExecutor(1, "library") as worker, suppress(KeyboardInterrupt):
        service = Service(Backend.open("engine"), project)
        try:
            manifest = worker.submit(service.manifest).result()
            worker.submit(service.after_call)
            asyncio.run(Connection(service, worker, manifest).run())
        finally:
            worker.submit(service.close)


class Connection:
    """One MCP client connection."""

    def __init__(self, service: Service, worker: ThreadPoolExecutor, manifest: Manifest) -> None:
        self._service = service
        self._worker = worker
        tools = [convert.tool_definition(tool) for tool in manifest.tools]
        protocol = Protocol(manifest.instructions, tools, self._identify_client, self._call_tool)
        self._peer = Peer(protocol.handle)
        self._roots: list[str] = []
        self._unanswered: dict[str, Reply] = {}
        self._host: str | None = None
        self._hook_tool = HookTool(service, worker)

    async def run(self) -> None:
        if sys.platform != "win32":
            for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(signal_number, self._exit_now)
        with closing(self._hook_tool):
            await self._hook_tool.open()
            await self._peer.run()

    def _exit_now(self) -> None:
        """Close the service and exit on a signal, though the host may keep the pipe open."""
        try:
            self._hook_tool.close()
            self._worker.submit(self._service.close).result(_CLOSE_SECONDS)
        finally:
            os._exit(0)

    async def _call_tool(self, call: ToolCall) -> Json:
        try:
            if call.name == HOOK_TOOL:
                adapter = HOOK_ADAPTERS.get(self._host or "")
                output = await self._hook_tool.call(adapter, call.arguments, call.meta)
                return convert.text_result(output)
            return await self._answer(call)
        except AfterwordError as error:
            return convert.failure(str(error))
        except Exception as error:  # noqa: BLE001 - one bad call must not end the session's memory
            return convert.failure(report_internal(error))
        finally:
            if call.name != HOOK_TOOL:
                self._worker.submit(self._service.after_call)

    async def _answer(self, call: ToolCall) -> Json:
        client = call.client
        if call.state not in (None, _ROOTS):
            if (pending := self._unanswered.pop(call.state or "", None)) is None:
                return convert.failure(
                    "That question has lapsed. `afterword review` has the queue."
                )
            return await self._apply_verdict(pending, call.responses.get(_VERDICT))

        if client.has_roots:
            if client.is_stateless and call.state is None:
                return input_required(_ROOTS, convert.ROOTS_REQUEST, _ROOTS)
            response = call.responses.get(_ROOTS)
            if not client.is_stateless:
                response = await self._peer.request(convert.ROOTS_REQUEST, ROOTS_SECONDS)
            if (roots := convert.roots_of(response)) is not None:
                self._roots = roots

        arguments = (call.name, call.arguments, self._roots, _thread_of(call))
        reply = await self._run_on_worker(self._service.call, *arguments)
        if reply.confirmation is None or not client.has_forms:
            return convert.result(reply)
        form = convert.form(reply.confirmation.question)
        if not client.is_stateless:
            verdict = await self._peer.request(form, CONFIRMATION_SECONDS)
            return await self._apply_verdict(reply, verdict)
        key = secrets.token_hex()
        put_bounded(self._unanswered, key, reply, _MAX_UNANSWERED)
        return input_required(_VERDICT, form, key)

    async def _apply_verdict(self, reply: Reply, verdict: object) -> Json:
        if convert.is_agreement(verdict):
            reply = await self._run_on_worker(self._service.run_confirmed, reply.confirmation)
        return convert.result(reply)

    async def _identify_client(self, client: Client) -> None:
        if self._host is None and client.name is not None:
            self._host = host_of(client.name)
            self._worker.submit(self._service.identify_client, client.name)
            await self._hook_tool.serve_commands(HOOK_ADAPTERS.get(self._host))

    async def _run_on_worker(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.wrap_future(self._worker.submit(work, *arguments))


def _thread_of(call: ToolCall) -> str | None:
    """Return the calling session's id, which Codex sends here as it does to the hooks."""
    thread = call.meta.get("threadId")
    return replace_invalid_characters(thread) if isinstance(thread, str) else None
