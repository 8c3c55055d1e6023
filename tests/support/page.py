"""Starts `afterword ui`, and gives a real Chromium to look at it."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright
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


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """For a module only, since Playwright keeps an event loop running in this thread."""
    path, home = require_program("chromium"), tmp_path_factory.mktemp("browser")
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=path, args=BROWSER_ARGUMENTS, env=environment
        )
        yield launched
        launched.close()
