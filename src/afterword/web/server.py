"""Serves the page on loopback for as long as the command runs."""

import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from afterword.api.library import Library
from afterword.errors import InvalidInput
from afterword.web.app import Site
from afterword.web.auth import HOST, PageCredentials

_SHUTDOWN_SECONDS = 2


def serve(library: Library, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` is called with the login link once it can be opened."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InvalidInput(
            f"Port {port} cannot be used: {error.strerror}. Without --port, a free one is taken."
        ) from error
    # With Nagle's algorithm, each response body waits 40 ms for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    credentials = PageCredentials(listener.getsockname()[1])
    with listener, Site(library, credentials) as site, suppress(KeyboardInterrupt):
        config = uvicorn.Config(
            site.app,
            # An access log would show the token, and what the person searched for.
            access_log=False,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        config.load()
        site.warm_up()
        announce(credentials.link)
        uvicorn.Server(config).run([listener])
