"""Passes the login link to a browser in a file, since other users can read process arguments."""

import html
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LIFETIME_SECONDS = 120
_PAGE = """<!doctype html>
<meta charset="utf-8"><meta http-equiv="refresh" content="0;url={link}">
<title>Afterword</title><a href="{link}">Open Afterword</a>
"""


@contextmanager
def redirect_to(link: str) -> Iterator[str]:
    """Yield the URL of a private temporary file that redirects to `link`. Raises OSError."""
    # A browser from Snap, as on Ubuntu, can read neither /tmp nor hidden folders.
    has_snap = any(Path("/snap/bin", name).exists() for name in ("firefox", "chromium", "brave"))
    descriptor, name = tempfile.mkstemp(".html", "afterword-", Path.home() if has_snap else None)
    # Also delete it on a timer, since closing the terminal kills the command before any cleanup.
    removal = threading.Timer(_LIFETIME_SECONDS, Path(name).unlink, [True])
    removal.daemon = True
    removal.start()
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(_PAGE.format(link=html.escape(link)))
        yield Path(name).as_uri()
    finally:
        removal.cancel()
        Path(name).unlink(missing_ok=True)
