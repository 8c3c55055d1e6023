"""Serves the page, in this process or by `afterword ui`, and gives a real Chromium."""

import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx2
import pytest
from support.programs import require_program

# Nothing but loopback can be reached, so the browser's own services cannot call home either.
BROWSER_ARGUMENTS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]


@contextmanager
def serving(cwd, *arguments):
    """Yields the printed link. The command must end cleanly when it is interrupted."""
    command = [sys.executable, "-m", "afterword", "ui", *arguments]
    with subprocess.Popen(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
    ) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            try:
                _, errors = process.communicate(timeout=20)
            finally:
                process.kill()
    assert (process.returncode, "Traceback" in errors) == (0, False), errors


@contextmanager
def serving_here(library):
    """Yields the credentials of a page that a thread serves, which saves starting a process."""
    import uvicorn

    from afterword.web.app import Site
    from afterword.web.auth import HOST, PageCredentials

    with socket.create_server((HOST, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        entry, crashes = PageCredentials(listener.getsockname()[1]), []

        async def watched(scope, receive, send):
            try:
                await site.app(scope, receive, send)
            except Exception as error:
                crashes.append(error)
                raise

        options = {"lifespan": "off", "ws": "none", "log_config": None, "access_log": False}
        server = uvicorn.Server(uvicorn.Config(watched, **options))
        with Site(library, entry) as site:
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                yield entry
            finally:
                server.should_exit = True
                thread.join(20)
    assert (thread.is_alive(), crashes) == (False, [])


@contextmanager
def client_of(link):
    """Yields an HTTP client that has followed the link."""
    origin = httpx2.URL(link).join("/")
    options = {"base_url": httpx2.URL(link).join("here/"), "trust_env": False, "timeout": 20}
    # The page has no TLS, and loading the certificates takes longer than most tests.
    with httpx2.Client(verify=False, **options) as client:
        assert client.get(link).status_code == 303
        client.headers["Origin"] = str(origin).rstrip("/")
        yield client


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """For a module only, since Playwright keeps an event loop running in this thread."""
    from playwright.sync_api import sync_playwright

    path, home = require_program("chromium"), tmp_path_factory.mktemp("browser")
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=path, args=BROWSER_ARGUMENTS, env=environment
        )
        yield launched
        launched.close()
