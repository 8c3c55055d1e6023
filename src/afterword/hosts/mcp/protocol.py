"""The part of MCP that a server of tools needs, in every version of the protocol.

The SDK's server is not used: importing it takes 40 MB and most of a second in every session. The
tests check this module with the SDK's client and schemas.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version

from afterword.hosts.mcp.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Json, RpcError
from afterword.locations import APP_NAME

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSIONS = ("2026-07-28",)
"""These have no handshake: each request describes the client in its `_meta`."""

_PREFIX = "io.modelcontextprotocol/"
_UNSUPPORTED_VERSION = -32022
_CAPABILITIES = {"tools": {"listChanged": False}}
_NOT_CACHEABLE = {"cacheScope": "private", "ttlMs": 0}


@dataclass(frozen=True)
class Client:
    """What a client says about itself."""

    name: str | None
    has_roots: bool
    has_forms: bool
    is_stateless: bool
    """If so, a server asks by returning its question, and is called again."""


@dataclass(frozen=True)
class ToolCall:
    """A `tools/call` request. `state` and `responses` follow a question to a stateless client."""

    client: Client
    name: str
    arguments: Json
    meta: Json
    state: str | None
    responses: Json


class Protocol:
    """Answers one client's requests, and passes its description and its calls on."""

    def __init__(
        self,
        instructions: str | None,
        tools: list[Json],
        on_client: Callable[[Client], Awaitable[None]],
        call_tool: Callable[[ToolCall], Awaitable[Json]],
    ) -> None:
        self._greeting: Json = {"capabilities": _CAPABILITIES}
        if instructions is not None:
            self._greeting["instructions"] = instructions
        self._server = {"name": APP_NAME, "version": version(APP_NAME)}
        self._tools = tools
        self._on_client = on_client
        self._call_tool = call_tool
        self._client: Client | None = None

    async def handle(self, method: str, params: Json) -> Json:
        """Return a request's result. Raises RpcError."""
        if method == "initialize":
            return await self._initialize(params)
        meta = _object(params, "_meta")
        if (requested := meta.get(f"{_PREFIX}protocolVersion")) is None:
            return {} if method == "ping" else await self._tool_method(self._client, method, params)
        if requested not in STATELESS_VERSIONS:
            versions = {"requested": requested, "supported": STATELESS_VERSIONS}
            raise RpcError(_UNSUPPORTED_VERSION, "Unsupported protocol version", versions)
        if method == "server/discover":
            result = self._greeting | {"supportedVersions": STATELESS_VERSIONS}
        else:
            described = (_object(meta, _PREFIX + x) for x in ("clientInfo", "clientCapabilities"))
            await self._on_client(client := _client(*described, is_stateless=True))
            result = await self._tool_method(client, method, params)
        common = {"resultType": "complete", "_meta": {f"{_PREFIX}serverInfo": self._server}}
        return common | ({} if method == "tools/call" else _NOT_CACHEABLE) | result

    async def _initialize(self, params: Json) -> Json:
        described = (_object(params, key) for key in ("clientInfo", "capabilities"))
        self._client = _client(*described, is_stateless=False)
        await self._on_client(self._client)
        requested = params.get("protocolVersion")
        agreed = requested if requested in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
        return self._greeting | {"protocolVersion": agreed, "serverInfo": self._server}

    async def _tool_method(self, client: Client | None, method: str, params: Json) -> Json:
        if method not in ("tools/list", "tools/call"):
            raise RpcError(METHOD_NOT_FOUND, "Method not found", method)
        if client is None:
            raise RpcError(INVALID_PARAMS, "Send `initialize` first.")
        if method == "tools/list":
            return {"tools": self._tools}
        if (name := _text(params, "name")) is None:
            raise RpcError(INVALID_PARAMS, "`name` is missing.")
        arguments, meta = _object(params, "arguments"), _object(params, "_meta")
        state, responses = _text(params, "requestState"), _object(params, "inputResponses")
        return await self._call_tool(ToolCall(client, name, arguments, meta, state, responses))


def input_required(key: str, request: Json, state: str) -> Json:
    """The result that has a stateless client answer `request`, and call again with `state`."""
    return {"resultType": "input_required", "inputRequests": {key: request}, "requestState": state}


def _client(info: Json, capabilities: Json, *, is_stateless: bool) -> Client:
    modes = capabilities.get("elicitation")
    # Before there were modes, an empty capability meant forms.
    has_forms = isinstance(modes, dict) and (
        modes.get("form") is not None or modes.get("url") is None
    )
    has_roots = capabilities.get("roots") is not None
    return Client(_text(info, "name"), has_roots, has_forms, is_stateless)


def _object(parent: Json, key: str) -> Json:
    if not isinstance(value := parent.get(key), dict | None):
        raise RpcError(INVALID_PARAMS, f"`{key}` must be an object.")
    return value or {}


def _text(parent: Json, key: str) -> str | None:
    if not isinstance(value := parent.get(key), str | None):
        raise RpcError(INVALID_PARAMS, f"`{key}` must be a string.")
    return value
