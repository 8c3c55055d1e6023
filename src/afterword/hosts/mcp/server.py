"""Serves the tools over standard input and output with the official SDK."""

import asyncio
import logging
import os
import secrets
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from afterword.agent.backend import Backend
from afterword.errors import AfterwordError
from afterword.host_specs.registry import HOOK_ADAPTERS
from afterword.hosts.hooks import HOOK_TOOL
from afterword.hosts.mcp import convert
from afterword.hosts.mcp.hook_tool import HookTool
from afterword.hosts.mcp.service import Manifest, Reply, Service, host_of
from afterword.locations import APP_NAME
from afterword.text.caches import put_bounded
from afterword.text.escaping import replace_invalid_characters

ROOTS_SECONDS = 5.0
# Codex and the Harness time out a call after a minute, and the model has to learn the outcome.
CONFIRMATION_SECONDS = 55.0
_CLOSE_SECONDS = 10.0
_MAX_UNANSWERED = 64
_ROOTS, _VERDICT = "roots", "verdict"

T = TypeVar("T")
Context = ServerRequestContext[Any]
CallResult = types.CallToolResult | types.InputRequiredResult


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
    """One MCP client connection.

    Since protocol 2026-07-28 a server asks by returning its question, and is called again.
    """

    def __init__(self, service: Service, worker: ThreadPoolExecutor, manifest: Manifest) -> None:
        self._service = service
        self._worker = worker
        self._manifest = manifest
        self._roots: list[str] = []
        self._unanswered: dict[str, Reply] = {}
        self._host: str | None = None
        self._hook_tool = HookTool(service, worker)

    async def run(self) -> None:
        server: Server[Any] = Server(
            APP_NAME,
            version=version(APP_NAME),
            instructions=self._manifest.instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._initialized
        )
        if sys.platform != "win32":
            for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(signal_number, self._exit_now)
        with closing(self._hook_tool):
            await self._hook_tool.open()
            async with stdio_server() as (requests, replies):
                await server.run(requests, replies, server.create_initialization_options())

    def _exit_now(self) -> None:
        """Close the service and exit on a signal.

        Cancelling would wait for the SDK's read of stdin, which the host may never close.
        """
        try:
            self._hook_tool.close()
            self._worker.submit(self._service.close).result(_CLOSE_SECONDS)
        finally:
            os._exit(0)

    async def _initialized(self, context: Context, _params: object) -> None:
        self._identify_client(context)

    async def _list_tools(self, context: Context, _params: object) -> types.ListToolsResult:
        self._identify_client(context)
        return types.ListToolsResult(
            tools=[convert.tool_definition(tool) for tool in self._manifest.tools]
        )

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> CallResult:
        self._identify_client(context)
        try:
            if params.name == HOOK_TOOL:
                adapter = HOOK_ADAPTERS.get(self._host or "")
                call = self._hook_tool.call(adapter, params.arguments or {}, params.meta or {})
                return convert.text_result(await call)
            return await self._answer(context, params)
        except AfterwordError as error:
            return convert.failure(str(error))
        except Exception as error:  # noqa: BLE001 - one bad call must not end the session's memory
            # Only the type is logged, because the message or a traceback could quote a memory.
            name = type(error).__name__
            logging.getLogger(__name__).error("call: %s", name)
            return convert.failure(f"Internal error ({name}). Run `afterword doctor`.")
        finally:
            if params.name != HOOK_TOOL:
                self._worker.submit(self._service.after_call)

    async def _answer(self, context: Context, params: types.CallToolRequestParams) -> CallResult:
        is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        responses, state = params.input_responses or {}, params.request_state
        if state not in (None, _ROOTS):
            if (pending := self._unanswered.pop(state or "", None)) is None:
                return convert.failure(
                    "That question has lapsed. `afterword review` has the queue."
                )
            return await self._apply_verdict(pending, responses.get(_VERDICT))

        client = context.session.client_capabilities or types.ClientCapabilities()
        if client.roots is not None:
            roots_request = types.ListRootsRequest()
            if is_modern and state is None:
                return types.InputRequiredResult(
                    input_requests={_ROOTS: roots_request}, request_state=_ROOTS
                )
            roots: object = responses.get(_ROOTS)
            if not is_modern:
                roots = await _request(context, roots_request, types.ListRootsResult, ROOTS_SECONDS)
            if isinstance(roots, types.ListRootsResult):
                self._roots = [str(root.uri) for root in roots.roots]

        call = (params.name, params.arguments or {}, self._roots, _thread_of(params))
        reply = await self._run_on_worker(self._service.call, *call)
        if reply.confirmation is None or not _supports_forms(client):
            return convert.result(reply)
        form = convert.form(reply.confirmation.question)
        if not is_modern:
            verdict = await _request(context, form, types.ElicitResult, CONFIRMATION_SECONDS)
            return await self._apply_verdict(reply, verdict)
        key = secrets.token_hex()
        put_bounded(self._unanswered, key, reply, _MAX_UNANSWERED)
        return types.InputRequiredResult(input_requests={_VERDICT: form}, request_state=key)

    async def _apply_verdict(self, reply: Reply, verdict: object) -> types.CallToolResult:
        if convert.is_agreement(verdict):
            reply = await self._run_on_worker(self._service.run_confirmed, reply.confirmation)
        return convert.result(reply)

    def _identify_client(self, context: Context) -> None:
        if self._host is None and (client := context.session.client_params):
            self._host = host_of(client.client_info.name)
            self._worker.submit(self._service.identify_client, client.client_info.name)

    async def _run_on_worker(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.wrap_future(self._worker.submit(work, *arguments))


async def _request(
    context: Context, request: types.ServerRequest, kind: type[types.Result], seconds: float
) -> object:
    """The client's answer, or None if it gives no usable one in time."""
    with suppress(MCPError, ValueError):
        return await context.session.send_request(request, kind, seconds)
    return None


def _thread_of(params: types.CallToolRequestParams) -> str | None:
    """Return the calling session's id, which Codex sends here as it does to the hooks."""
    thread = (params.meta or {}).get("threadId")
    return replace_invalid_characters(thread) if isinstance(thread, str) else None


def _supports_forms(client: types.ClientCapabilities) -> bool:
    modes = client.elicitation
    # Before there were modes, an empty capability meant forms.
    return modes is not None and (modes.form is not None or modes.url is None)
