"""This device's logins to relays: registers, logs in and out, and lists and revokes devices."""

import hashlib
import json
import re
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from afterword.errors import InvalidInput, NotFound, SyncError
from afterword.files import make_private_folder, stat_owned_file, write_private
from afterword.locations import Locations
from afterword.sync.relay_client import (
    LoggedOut,
    RelayClient,
    log_in_remedy,
    normalize_relay_url,
    validate_name,
)
from afterword.text.secrets import redact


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
            raise SyncError(f"This device is not logged in to {url}. {log_in_remedy(url)}")
        logins = [
            x for file in sorted(self._folder.glob("relay-*.json")) if (x := _read_login(file))
        ]
        if not logins:
            raise SyncError(f"This device is not logged in to a relay. {log_in_remedy('URL')}")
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
            with suppress(LoggedOut):
                _revoke(login, login.id)
        except SyncError as error:
            raise SyncError(
                f"{error} This device is still logged in. If the relay is gone, delete {file}."
            ) from error
        file.unlink(missing_ok=True)

    def devices(self, login: RelayLogin) -> list[RelayDevice]:
        with closing(RelayClient(login.url, login.token)) as relay, relay.translate_errors():
            return [
                RelayDevice(
                    validate_name(each["id"]),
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
        with closing(RelayClient(url)) as relay, relay.translate_errors():
            reply = relay.call("POST", route, body)
            login = RelayLogin(
                url, account, validate_name(reply["id"]), _validate_token(reply["token"])
            )
        self.save(login)
        if earlier:
            # If this fails, the old login is still listed and can be revoked.
            with suppress(SyncError):
                _revoke(earlier, earlier.id)
        return login

    def _file(self, url: str) -> Path:
        return self._folder / f"relay-{hashlib.sha256(url.encode()).hexdigest()[:16]}.json"


def _revoke(login: RelayLogin, device_id: str) -> None:
    with closing(RelayClient(login.url, login.token)) as relay, relay.translate_errors():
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
            validate_name(stored["id"]),
            _validate_token(stored["token"]),
        )
    except (OSError, ValueError, KeyError, TypeError, InvalidInput) as error:
        raise SyncError(f"{file} is damaged. {log_in_remedy('URL')}") from error


def _validate_token(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,512}", text, re.ASCII):
        raise ValueError("not a token")
    return text
