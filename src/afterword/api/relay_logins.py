"""The API for this device's logins to relays. It needs no library."""

import platform
from collections.abc import Callable

from afterword.api.access import require_person_shell
from afterword.locations import Locations
from afterword.sync.relay_client import normalize_relay_url
from afterword.sync.relay_logins import LoginStore, RelayDevice
from afterword.sync.relay_logins import RelayLogin as RelayLogin


class RelayLogins:
    """Logs in to relays and manages their devices. Raises Refused in an agent's shell.

    `password` is called once the URL is known to be valid. A `url` of None means the only relay
    that this device is logged in to.
    """

    def __init__(self) -> None:
        require_person_shell("manage a relay's logins")
        self._store = LoginStore(Locations.find())

    def register(
        self,
        url: str,
        account: str,
        password: Callable[[], str],
        *,
        device: str | None = None,
        invitation: str = "",
    ) -> RelayLogin:
        """Create an account, and log in to it."""
        normalize_relay_url(url)
        return self._store.register(url, account, password(), _device_name(device), invitation)

    def log_in(
        self, url: str, account: str, password: Callable[[], str], *, device: str | None = None
    ) -> RelayLogin:
        normalize_relay_url(url)
        return self._store.log_in(url, account, password(), _device_name(device))

    def log_out(self, url: str | None) -> RelayLogin:
        """Revoke and delete this device's token, and return the login that has ended."""
        self._store.log_out(login := self._store.find(url))
        return login

    def devices(self, url: str | None) -> list[RelayDevice]:
        return self._store.devices(self._store.find(url))

    def revoke(self, url: str | None, id_or_name: str) -> RelayDevice:
        return self._store.revoke(self._store.find(url), id_or_name)


def _device_name(name: str | None) -> str:
    return name or platform.node() or "device"
