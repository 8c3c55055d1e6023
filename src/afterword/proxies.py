"""The proxy variables, as the HTTP clients need them."""

import os

_VARIABLES = ("all_proxy", "http_proxy", "https_proxy")


def accept_socks_alias() -> None:
    """Rewrite `socks://`, which GNOME exports for SOCKS 5. One such variable stops every client."""
    for name, value in os.environ.items():
        if name.lower() in _VARIABLES and value.lower().startswith("socks://"):
            os.environ[name] = "socks5" + value[len("socks") :]
