"""What all HTTP clients share: which hosts are this machine, and the proxy variables."""

import ipaddress
import os

_VARIABLES = ("all_proxy", "http_proxy", "https_proxy")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def accept_socks_alias() -> None:
    """Rewrite `socks://` to `socks5://` in the proxy variables.

    GNOME exports the former, and one such variable makes every HTTP client fail.
    """
    for name, value in os.environ.items():
        if name.lower() in _VARIABLES and value.lower().startswith("socks://"):
            os.environ[name] = "socks5" + value[len("socks") :]
