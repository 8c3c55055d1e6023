"""Serves the page on loopback for as long as the command runs."""

import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from afterword.errors import InvalidInput
from afterword.runtime import Workspace
from afterword.web.app import Site
from afterword.web.auth import HOST, Pass

_GOODBYE_SECONDS = 2


def serve(workspace: Workspace, port: int, announce: Callable[[str], None]) -> None:
    """Returns when it is interrupted. `announce` is given the link once that can be followed."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InvalidInput(
            f"Port {port} cannot be used: {error.strerror}. Without --port, a free one is taken."
        ) from error
    # Or the body of each answer waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    entry = Pass(listener.getsockname()[1])
    with listener, Site(workspace, entry) as site, suppress(KeyboardInterrupt):
        config = uvicorn.Config(
            site.app,
            # An access log would show the token, and what the person searched for.
            access_log=False,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GOODBYE_SECONDS,
        )
        config.load()
        site.rehearse()
        announce(entry.link)
        uvicorn.Server(config).run([listener])
