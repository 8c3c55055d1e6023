"""A minimal Feishu and Lark API client: fetches a token and sends a text message."""

import json
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

import httpx2

from afterword.network import accept_socks_alias, is_loopback
from afterword.notify.config import LarkAccount

_TOKEN_PATH = "/open-apis/auth/v3/tenant_access_token/internal"
_SEND_PATH = "/open-apis/im/v1/messages?receive_id_type=chat_id"
_MAX_REPLY_BYTES = 256 * 1024
_DEFAULT_PAUSE_SECONDS = 10
_MAX_PAUSE_SECONDS = 3600

_TOKEN_INVALID = (99991663, 99991664, 99991671)
_RATE_LIMITED = (99991400, 230020)
_STILL_SENDING = 230049
_REFUSALS = {
    230001: "A parameter was refused. Check notify_chat",
    230034: "The chat id is not valid. Correct notify_chat",
    230025: "The text is too long. Shorten it",
    230002: "The bot is not in the chat. Add it there",
    230006: "The app has no bot. Enable it in the developer console",
    230013: "The user is out of the app's range. Widen its availability",
    232009: "The chat was dissolved. Set notify_chat to another",
    230018: "A setting of the group forbids it. Ask the group's owner",
    230027: "The app lacks a scope. Grant it im:message:send_as_bot",
    230035: "The bot is muted or blocked. Ask the group's owner",
    230022: "The text was judged sensitive. Reword it",
    230028: "The text failed the data-leak audit. Leave out phone numbers and e-mail addresses",
}


@dataclass(frozen=True)
class SendResult:
    """The result of a send attempt.

    After `later`, the message is known not to have been sent. After `unsure`, it may have been.
    """

    outcome: Literal["sent", "refused", "later", "unsure"]
    detail: str = ""
    pause: float | None = None
    """How many seconds to wait, after a rate limit."""


@dataclass(frozen=True)
class _Reply:
    status: int
    headers: Mapping[str, str]
    body: dict[str, Any]

    @property
    def code(self) -> int | None:
        code = self.body.get("code")
        return code if type(code) is int else None

    @property
    def reference(self) -> str:
        """The error code or HTTP status, and the request id, for error messages.

        Never includes the server's message, which can echo the text or the secret.
        """
        status = f"HTTP {self.status}" if self.code is None else f"code {self.code}"
        request = self.headers.get("x-tt-logid", "")
        return (
            f"({status}, log id {request})" if re.fullmatch(r"\w{1,64}", request) else f"({status})"
        )


class _Stop(Exception):
    """Aborts an attempt with its result."""

    def __init__(self, result: SendResult) -> None:
        self.result = result


class LarkClient:
    """An API client for one delivery round, which is much shorter than a token's lifetime."""

    def __init__(self, account: LarkAccount) -> None:
        self._account = account
        self._token = ""

    def send(self, text: str, uuid: str, deadline: float) -> SendResult:
        """Send a text, with `uuid` as the idempotency key.

        `deadline` is wall-clock time, which unlike monotonic time advances during a suspend.
        """
        results: list[SendResult] = []
        # A thread can be abandoned in a call that has no timeout, such as a DNS lookup.
        worker = threading.Thread(
            target=lambda: results.append(self._attempt(text, uuid, deadline)), daemon=True
        )
        worker.start()
        worker.join(max(deadline - time.time(), 0) + 0.5)
        return (
            results[0] if results else SendResult("unsure", "The service did not answer in time.")
        )

    def _attempt(self, text: str, uuid: str, deadline: float) -> SendResult:
        content = json.dumps({"text": text}, ensure_ascii=False)
        body = {"receive_id": self._account.chat, "msg_type": "text", "content": content}
        try:
            for _ in range(2):
                self._token = self._token or self._new_token(deadline)
                reply = self._post(_SEND_PATH, body | {"uuid": uuid}, deadline)
                if reply.code not in _TOKEN_INVALID:
                    return _classify(reply)
                self._token = ""
        except _Stop as stop:
            return stop.result
        return SendResult("later", f"A new token was refused {reply.reference}. Check the app.")

    def _new_token(self, deadline: float) -> str:
        body = {"app_id": self._account.app_id, "app_secret": self._account.app_secret}
        reply = self._post(_TOKEN_PATH, body, deadline)
        token = reply.body.get("tenant_access_token")
        if reply.code == 0 and isinstance(token, str) and re.fullmatch(r"[!-~]+", token):
            return token
        advice = "Check LARK_APP_ID, LARK_APP_SECRET and notify_base."
        raise _Stop(SendResult("later", f"No token was given {reply.reference}. {advice}"))

    def _post(self, path: str, body: Mapping[str, str], deadline: float) -> _Reply:
        if (seconds := deadline - time.time()) <= 0:
            raise _Stop(SendResult("later", "The service did not answer in time."))
        headers = {"Content-Type": "application/json; charset=utf-8"}
        if path == _SEND_PATH:
            headers["Authorization"] = f"Bearer {self._token}"
        url, content = self._account.base + path, json.dumps(body).encode()
        # A proxy named in the environment would see the secret of a plain loopback request.
        trust_env = not is_loopback(urlsplit(url).hostname or "")
        accept_socks_alias()
        try:
            client = httpx2.Client(timeout=seconds, trust_env=trust_env)
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            detail = "The proxy or certificate variables cannot be used. Correct them."
            raise _Stop(SendResult("later", detail)) from error
        try:
            with client, client.stream("POST", url, content=content, headers=headers) as response:
                reply = _Reply(
                    response.status_code, response.headers, _read_body(response, deadline)
                )
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.InvalidURL) as error:
            detail = "The service cannot be reached. Check the network and notify_base."
            raise _Stop(SendResult("later", detail)) from error
        except httpx2.HTTPError as error:
            detail = f"The service did not answer ({type(error).__name__})."
            raise _Stop(SendResult("unsure" if path == _SEND_PATH else "later", detail)) from error
        if reply.code in _RATE_LIMITED or (reply.status == 429 and reply.code is None):
            raise _Stop(_rate_limit_result(reply))
        return reply


def _read_body(response: httpx2.Response, deadline: float) -> dict[str, Any]:
    content = b""
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > _MAX_REPLY_BYTES or time.time() > deadline:
            break
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}


def _rate_limit_result(reply: _Reply) -> SendResult:
    reset = reply.headers.get("x-ogw-ratelimit-reset", "")
    pause = int(reset) if re.fullmatch(r"[0-9]{1,9}", reset) else _DEFAULT_PAUSE_SECONDS
    detail = f"The service's rate limit was reached {reply.reference}."
    return SendResult("later", detail, min(pause, _MAX_PAUSE_SECONDS))


def _classify(reply: _Reply) -> SendResult:
    """Classify a reply by the code in its body, since a failure can come with HTTP 200."""
    if reply.code == 0:
        return SendResult("sent")
    if reply.code in _REFUSALS:
        return SendResult("refused", f"{_REFUSALS[reply.code]} {reply.reference}.")
    if reply.code in (None, _STILL_SENDING) or reply.status >= 500:
        return SendResult("unsure", f"The service did not say that it was sent {reply.reference}.")
    return SendResult("refused", f"The service refused it {reply.reference}. Look up that code.")
