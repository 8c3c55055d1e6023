"""The relay's HTTP client. It needs none of the server's packages."""

import json
import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx2

from afterword.errors import InvalidInput, SyncError
from afterword.network import accept_socks_alias, is_loopback
from afterword.sync.transport import NAME_PATTERN
from afterword.text.escaping import escape_controls
from afterword.text.secrets import redact

_TIMEOUT = httpx2.Timeout(30, connect=5)
_REQUEST_SECONDS = 120
_PAUSES = (0.05, 0.25, 1.0)
_RETRY_STATUSES = (502, 503, 504)
_MAX_REPLY_BYTES = 24 * 2**20
_MAX_DETAIL_CHARACTERS = 300


class LoggedOut(SyncError):
    """The relay does not know the token."""


def normalize_relay_url(url: str) -> str:
    """Validate and normalize a relay's URL. Raises InvalidInput, which never repeats the URL."""
    try:
        parts = httpx2.URL(url)
    except httpx2.InvalidURL:
        parts = httpx2.URL()
    is_private = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.host))
    if not (parts.host and is_private and (parts.port or 0) < 2**16):
        raise InvalidInput(
            "A relay's URL must begin with https://, or with http:// on this machine's loopback "
            "address. Put TLS in front of the relay."
        )
    if parts.userinfo or "?" in url or "#" in url:
        raise InvalidInput("A relay's URL has no user, password, query or fragment. Leave it out.")
    return str(parts).rstrip("/")


class RelayClient:
    """An HTTP client for one relay, with retries, and limits on a response's size and time."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self._url = url
        # Not compressed, so that the bound on a reply is a bound on memory.
        headers = {"Accept-Encoding": "identity"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        parts = httpx2.URL(url)
        accept_socks_alias()
        try:
            self._client = httpx2.Client(
                headers=headers,
                timeout=_TIMEOUT,
                follow_redirects=False,
                # A proxy named in the environment would see the token of a plain loopback request.
                trust_env=parts.scheme == "https",
            )
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            raise SyncError(
                "The proxy or certificate variables cannot be used. Correct them."
            ) from error

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn errors from parsing a response into SyncError. The server is not trusted."""
        try:
            yield
        except (
            *(ValueError, LookupError, TypeError, AttributeError),
            *(OverflowError, RecursionError, OSError),
        ) as error:
            raise SyncError(
                f"{self._url} did not answer as a relay does. Check the URL."
            ) from error

    def call(self, method: str, route: str, body: bytes | dict[str, str] | None = None) -> Any:
        """Send a request, and return the parsed response.

        Retries with backoff after a replica fails, unless the request could then take effect twice.
        """
        is_idempotent = method != "POST"
        pauses, deadline = list(_PAUSES), time.monotonic() + _REQUEST_SECONDS
        while True:
            may_retry = bool(pauses) and time.monotonic() < deadline
            try:
                status, content = self._send(method, route, body)
            except httpx2.HTTPError as error:
                is_unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
                if not (may_retry and (is_idempotent or is_unsent)):
                    cause = str(error) if is_unsent else type(error).__name__
                    raise SyncError(
                        f"The relay at {self._url} did not answer ({cause}). Check the URL, the "
                        "network and its certificate, and try again."
                    ) from error
            else:
                if not (may_retry and is_idempotent and status in _RETRY_STATUSES):
                    return self._parse_response(method, status, content)
            # Jitter, so that the clients of a failed replica do not all retry at once.
            time.sleep(pauses.pop(0) * random.uniform(0.5, 1.5))

    def _send(
        self, method: str, route: str, body: bytes | dict[str, str] | None
    ) -> tuple[int, bytes]:
        is_json = isinstance(body, dict)
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {"Content-Type": "application/json" if is_json else "application/octet-stream"}
        reply, deadline = bytearray(), time.monotonic() + _REQUEST_SECONDS
        url = self._url + route
        with self._client.stream(method, url, content=content, headers=headers) as response:
            for chunk in response.iter_raw():
                reply += chunk
                if len(reply) > _MAX_REPLY_BYTES:
                    raise ValueError("the reply is too large")
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("the reply is too slow")
        return response.status_code, bytes(reply)

    def _parse_response(self, method: str, status: int, content: bytes) -> Any:
        if status == 401:
            raise LoggedOut(
                f"This device is not logged in to {self._url}, or was revoked. "
                + log_in_remedy(self._url)
            )
        if 300 <= status < 400:
            raise SyncError(
                f"{self._url} redirects, and a token or password is never sent on. "
                "Use the relay's final URL."
            )
        if status >= 400:
            detail = "Check the URL and the relay's log."
            with suppress(ValueError, LookupError, TypeError):
                detail = escape_controls(
                    redact(str(json.loads(content)["detail"])[:_MAX_DETAIL_CHARACTERS])
                )
            raise SyncError(f"The relay at {self._url} answered {status}. {detail}")
        if method in ("GET", "POST"):
            return json.loads(content)
        # A 200 from a server that is not a relay must not count as a stored batch.
        if status != 204:
            raise ValueError(status)
        return None


def log_in_remedy(url: str) -> str:
    return f"Run `afterword relay login {url} ACCOUNT`, or `afterword relay register`."


def validate_name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise ValueError("not a name")
    return text
