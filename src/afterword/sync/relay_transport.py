"""The relay's HTTP client: logins and the sync transport. Needs none of the server's packages."""

import hashlib
import json
import random
import re
import time
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import httpx2

from afterword.errors import InvalidInput, NotFound, SyncError
from afterword.files import make_private_folder, stat_owned_file, write_private
from afterword.locations import Locations
from afterword.proxies import accept_socks_alias
from afterword.recall.sources.remote_client import is_loopback
from afterword.runtime.workspace import Workspace
from afterword.store.sync.batches import BatchSlot
from afterword.sync.transport import NAME_PATTERN
from afterword.text.display import escape_controls
from afterword.text.secrets import redact

_TIMEOUT = httpx2.Timeout(30, connect=5)
_REQUEST_SECONDS = 120
_PAUSES = (0.05, 0.25, 1.0)
_RETRY_STATUSES = (502, 503, 504)
_MAX_REPLY_BYTES = 24 * 2**20
_MAX_DETAIL_CHARACTERS = 300
_MAX_BATCHES = 5_000_000


class _LoggedOut(SyncError):
    """The relay does not know the token."""


@dataclass(frozen=True)
class RelayLogin:
    """This device's stored credentials for one relay."""

    url: str
    account: str
    id: str
    token: str = field(repr=False)


@dataclass(frozen=True)
class RelayDevice:
    """A device that is logged in to the account, as the relay lists it."""

    id: str
    name: str
    logged_in: datetime
    last_seen: datetime
    is_this: bool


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


class LoginStore:
    """This device's logins: one owner-only file for each relay, beside the key."""

    def __init__(self, locations: Locations) -> None:
        self._folder = locations.key.parent

    def find(self, url: str | None) -> RelayLogin:
        """Return the login for `url`, or without `url` the only login."""
        if url is not None:
            url = normalize_relay_url(url)
            if login := _read_login(self._file(url)):
                return login
            raise SyncError(f"This device is not logged in to {url}. {_log_in_remedy(url)}")
        logins = [
            x for file in sorted(self._folder.glob("relay-*.json")) if (x := _read_login(file))
        ]
        if not logins:
            raise SyncError(f"This device is not logged in to a relay. {_log_in_remedy('URL')}")
        if len(logins) > 1:
            urls = ", ".join(login.url for login in logins)
            raise InvalidInput(f"This device is logged in to {urls}. Name one with --url.")
        return logins[0]

    def save(self, login: RelayLogin) -> None:
        try:
            make_private_folder(self._folder)
            write_private(self._file(login.url), json.dumps(asdict(login)).encode())
        except OSError as error:
            raise SyncError(
                f"The login cannot be kept in {self._folder}: {error.strerror}. "
                "Make the folder writable, and log in again."
            ) from error

    def register(
        self, url: str, account: str, password: str, device: str, invitation: str = ""
    ) -> RelayLogin:
        return self._authenticate(
            url, "/v1/accounts", account, device, password=password, invitation=invitation
        )

    def log_in(self, url: str, account: str, password: str, device: str) -> RelayLogin:
        return self._authenticate(url, "/v1/devices", account, device, password=password)

    def log_out(self, login: RelayLogin) -> None:
        """Revoke the token, and only then delete its file, so that a failure can be retried."""
        file = self._file(login.url)
        try:
            with suppress(_LoggedOut):
                _revoke(login, login.id)
        except SyncError as error:
            raise SyncError(
                f"{error} This device is still logged in. If the relay is gone, delete {file}."
            ) from error
        file.unlink(missing_ok=True)

    def devices(self, login: RelayLogin) -> list[RelayDevice]:
        with closing(_Connection(login.url, login.token)) as relay, relay.translate_errors():
            return [
                RelayDevice(
                    _validate_name(each["id"]),
                    str(each["name"]),
                    datetime.fromtimestamp(each["created"], UTC),
                    datetime.fromtimestamp(each["seen"], UTC),
                    each["id"] == login.id,
                )
                for each in relay.call("GET", "/v1/devices")
            ]

    def revoke(self, login: RelayLogin, id_or_name: str) -> RelayDevice:
        found = [each for each in self.devices(login) if id_or_name in (each.id, each.name)]
        if len(found) != 1:
            cause = "Several devices have that name" if found else "No device has that id or name"
            raise NotFound(f"{cause}. Give an id from `afterword relay devices`.")
        if found[0].is_this:
            self.log_out(login)
        else:
            _revoke(login, found[0].id)
        return found[0]

    def _authenticate(
        self, url: str, route: str, account: str, device: str, **secrets: str
    ) -> RelayLogin:
        url, account, earlier = normalize_relay_url(url), account.lower(), None
        with suppress(SyncError):
            earlier = _read_login(self._file(url))
        body = {"account": account, "device": redact(device)[:64], **secrets}
        with closing(_Connection(url)) as relay, relay.translate_errors():
            reply = relay.call("POST", route, body)
            login = RelayLogin(
                url, account, _validate_name(reply["id"]), _validate_token(reply["token"])
            )
        self.save(login)
        if earlier:
            # If this fails, the old login is still listed and can be revoked.
            with suppress(SyncError):
                _revoke(earlier, earlier.id)
        return login

    def _file(self, url: str) -> Path:
        return self._folder / f"relay-{hashlib.sha256(url.encode()).hexdigest()[:16]}.json"


class RelayTransport:
    """The `Transport` for a relay that this device is logged in to."""

    def __init__(self, url: str, workspace: Workspace) -> None:
        login = LoginStore(workspace.runtime.locations).find(url)
        self._relay = _Connection(login.url, login.token)

    def slots(self) -> dict[BatchSlot, str]:
        heads = self.heads()
        with self._relay.translate_errors():
            if sum(map(abs, heads.values())) > _MAX_BATCHES:
                raise ValueError("too many batches")
        return {BatchSlot(device, n + 1): "" for device, head in heads.items() for n in range(head)}

    def read(self, slots: Sequence[BatchSlot]) -> Iterator[tuple[BatchSlot, bytes]]:
        # One paginated read fetches a run of consecutive numbers.
        for _, run in groupby(enumerate(slots), lambda x: (x[1].device, x[1].number - x[0])):
            requested = [slot for _, slot in run]
            received = self.get(requested[0].device, requested[0].number)
            for slot, (_, blob) in zip(requested, received, strict=False):
                yield slot, blob

    def heads(self) -> dict[str, int]:
        """Return each device's highest batch number."""
        with self._relay.translate_errors():
            reply = self._relay.call("GET", "/v1/streams")
            return {_validate_name(device): int(head) for device, head in reply.items()}

    def get(self, device: str, first: int) -> Iterator[tuple[int, bytes]]:
        """Yield a device's batches with their numbers, from `first` on, page by page."""
        more = True
        while more:
            with self._relay.translate_errors():
                reply = self._relay.call(
                    "GET", f"/v1/streams/{_validate_name(device)}?first={first}"
                )
                page = [
                    (int(each["number"]), _decode_base64(each["body"])) for each in reply["batches"]
                ]
                more = reply["more"]
                if more and page[-1][0] < first:
                    raise ValueError("the pages go round in a circle")
            yield from page
            first = page[-1][0] + 1 if page else first

    def put(self, device: str, number: int, batch: bytes) -> tuple[BatchSlot, str]:
        with self._relay.translate_errors():
            self._relay.call("PUT", f"/v1/streams/{_validate_name(device)}/{number}", batch)
        return BatchSlot(device, number), ""

    def keyrings(self) -> dict[str, bytes]:
        with self._relay.translate_errors():
            reply = self._relay.call("GET", "/v1/keyrings")
            return {_validate_name(name): _decode_base64(blob) for name, blob in reply.items()}

    def put_keyring(self, name: str, blob: bytes) -> None:
        with self._relay.translate_errors():
            self._relay.call("PUT", f"/v1/keyrings/{_validate_name(name)}", blob)

    def close(self) -> None:
        self._relay.close()


class _Connection:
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
            raise _LoggedOut(
                f"This device is not logged in to {self._url}, or was revoked. "
                + _log_in_remedy(self._url)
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


def _revoke(login: RelayLogin, device_id: str) -> None:
    with closing(_Connection(login.url, login.token)) as relay, relay.translate_errors():
        relay.call("DELETE", f"/v1/devices/{device_id}")


def _read_login(file: Path) -> RelayLogin | None:
    if stat_owned_file(file) is None:
        return None
    try:
        stored = json.loads(file.read_bytes())
        url = normalize_relay_url(stored["url"])
        return RelayLogin(
            url,
            str(stored["account"]),
            _validate_name(stored["id"]),
            _validate_token(stored["token"]),
        )
    except (OSError, ValueError, KeyError, TypeError, InvalidInput) as error:
        raise SyncError(f"{file} is damaged. {_log_in_remedy('URL')}") from error


def _log_in_remedy(url: str) -> str:
    return f"Run `afterword relay login {url} ACCOUNT`, or `afterword relay register`."


def _validate_name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise ValueError("not a name")
    return text


def _validate_token(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,512}", text, re.ASCII):
        raise ValueError("not a token")
    return text


def _decode_base64(text: str) -> bytes:
    return b64decode(text, validate=True)
