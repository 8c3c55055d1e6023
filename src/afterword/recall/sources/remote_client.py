"""An MCP Streamable HTTP client that calls one search tool under one deadline."""

import logging
import threading
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from afterword.errors import RemoteError
from afterword.network import accept_socks_alias, is_loopback
from afterword.text.escaping import escape_controls, replace_invalid_characters
from afterword.text.secrets import REDACTED, redact
from afterword.text.titles import truncate

MAX_HITS = 20
MAX_HIT_CHARACTERS = 4000
MAX_REPLY_BYTES = 4 * 1024 * 1024
# How long to wait for the MCP session to close after the result has arrived.
_CLOSE_WAIT_SECONDS = 0.25


def search_remote(url: str, token: str | None, tool: str, query: str, timeout: float) -> list[str]:
    """The texts that `tool` finds for `query`, best first. Raises `RemoteError`."""
    deadline = time.monotonic() + timeout
    search = _Search(_parse_endpoint(url.strip(), (token or "").strip()), tool, query, deadline)
    # A thread has its own event loop, and can be abandoned in work that cannot be cancelled:
    # importing the SDK, a DNS lookup, or the SDK's own clean-up.
    worker = threading.Thread(target=search.run, name="afterword-remote", daemon=True)
    worker.start()
    search.settled.wait(max(0, deadline - time.monotonic()))
    worker.join(max(0, min(_CLOSE_WAIT_SECONDS, deadline - time.monotonic())))
    if isinstance(search.outcome, list):
        return search.outcome
    problem = search.outcome or (
        f"did not answer within {timeout:g} s. Check that it is running, or allow it more time."
    )
    raise RemoteError(f"The remote search at {search.endpoint.name} {problem}")


@dataclass(frozen=True, repr=False)
class _Endpoint:
    url: str
    token: str
    name: str
    """The host and port. The rest of a URL can contain a key."""
    is_loopback: bool


def _parse_endpoint(url: str, token: str) -> _Endpoint:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or not url.isprintable():
        raise RemoteError("The remote search URL is not valid. Write it as https://host/mcp.")
    if not (token.isascii() and token.isprintable()):
        raise RemoteError(
            "The remote search token holds a character that HTTP cannot carry. Copy it again."
        )
    name = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    endpoint = _Endpoint(url, token, name, is_loopback(host))
    if (token or parts.username) and parts.scheme == "http" and not endpoint.is_loopback:
        raise RemoteError(
            f"The remote search token would travel to {name} unencrypted, so it was not sent. "
            "Use an https URL, or a tunnel to localhost."
        )
    return endpoint


class _Search:
    """One call, run in its own thread."""

    def __init__(self, endpoint: _Endpoint, tool: str, query: str, deadline: float) -> None:
        self.endpoint = endpoint
        self.outcome: list[str] | str | None = None
        """The hits, or the end of a sentence that says what went wrong."""
        self.settled = threading.Event()
        self._tool = tool
        self._query = query
        self._deadline = deadline
        self._status = 200

    def run(self) -> None:
        # The SDK logs what a server sends, which may repeat the token, with tracebacks.
        for name in ("mcp.client", "client"):
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [logging.NullHandler()], False
        try:
            import anyio

            anyio.run(self._call_tool)
        except Exception as error:  # noqa: BLE001 - the top of a thread; reported to the caller
            self._set_outcome(self._describe_error(error))

    def _set_outcome(self, outcome: list[str] | str) -> None:
        """Set the outcome once, so that a failure to close the session cannot replace a result."""
        if self.outcome is None:
            self.outcome = outcome
            self.settled.set()

    async def _call_tool(self) -> None:
        import anyio
        import httpx2
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        set_outcome = self._set_outcome

        class Bounded(httpx2.AsyncByteStream):
            def __init__(self, stream: httpx2.AsyncByteStream) -> None:
                self._stream = stream

            async def __aiter__(self) -> AsyncIterator[bytes]:
                size = 0
                async for chunk in self._stream:
                    size += len(chunk)
                    if size > MAX_REPLY_BYTES:
                        set_outcome(f"sent more than {MAX_REPLY_BYTES >> 20} MB. Narrow the query.")
                        raise httpx2.ReadError("reply too large")
                    yield chunk

            async def aclose(self) -> None:
                await self._stream.aclose()

        async def on_response(response: httpx2.Response) -> None:
            # The SDK reports neither the status of a refusal nor the size of a JSON reply.
            if response.request.method == "POST":
                self._status = response.status_code
            if isinstance(response.stream, httpx2.AsyncByteStream):
                response.stream = Bounded(response.stream)

        headers = {"Accept-Encoding": "identity"}
        if self.endpoint.token:
            headers["Authorization"] = f"Bearer {self.endpoint.token}"
        accept_socks_alias()
        http = httpx2.AsyncClient(
            headers=headers,
            timeout=None,
            event_hooks={"response": [on_response]},
            # A proxy named in the environment would see the token of a plain loopback request.
            trust_env=not self.endpoint.is_loopback,
        )
        # The transport follows a redirect only within the endpoint's origin.
        transport = streamable_http_client(
            self.endpoint.url, http_client=http, max_sse_event_size=None
        )
        async with http:
            with anyio.move_on_after(self._deadline - time.monotonic()):
                # A small bridge may know nothing but `initialize` and `tools/call`.
                async with Client(transport, mode="legacy", validate_tool_results=False) as client:
                    result = await client.call_tool(
                        self._tool, {"query": replace_invalid_characters(self._query)}
                    )
                    texts = [item.text for item in result.content if item.type == "text"]
                    if result.is_error:
                        set_outcome(self._failure_message(" ".join(texts)))
                    else:
                        set_outcome(self._hits(texts))

    def _hits(self, texts: list[str]) -> list[str]:
        kept = [text.strip() for text in texts if text.strip()][:MAX_HITS]
        return [replace_invalid_characters(text[:MAX_HIT_CHARACTERS]) for text in kept]

    def _describe_error(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ImportError):
            return f"needs the package {error.name}. Install Afterword again."
        if self._status in (401, 403):
            return f"refused the request (HTTP {self._status}). Check the token."
        if 300 <= self._status < 400:
            return "redirects elsewhere, which is not followed. Set the URL to the final address."
        if self._status >= 400:
            return f"answered HTTP {self._status}. Check the URL and the server's log."
        # Parse errors quote truncated input, in which part of the token would escape redaction.
        if isinstance(error, ValueError) or str(error).startswith("Failed to parse"):
            return "did not answer in MCP. Check the URL."
        return self._failure_message(str(error) or type(error).__name__)

    def _failure_message(self, reason: str) -> str:
        if self.endpoint.token:
            reason = reason.replace(self.endpoint.token, REDACTED)
        shown = (
            escape_controls(truncate(redact(reason[:2000]), 200)).rstrip(".") or "no reason given"
        )
        return f"failed: {shown}. Check the URL, the tool's name and that the server is running."
