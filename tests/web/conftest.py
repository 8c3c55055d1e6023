from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from support.page import client_of, serving_here

from afterword.web.auth import COOKIE

PATIENCE_MS = 20_000


@pytest.fixture
def served(library):
    with serving_here(library) as credentials:
        yield credentials


@pytest.fixture
def client(served):
    """The page without a browser."""
    with client_of(served.link) as opened:
        yield opened


@pytest.fixture
def visit(browser, served):
    """Opens a view. A script error or a request to anywhere else fails the test."""
    faults = []

    def watch(page):
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda x: "Security Policy" in x.text and faults.append(x.text))
        page.on("request", lambda x: x.url.startswith(f"{served.origin}/") or faults.append(x.url))

    with ExitStack() as cleanup:
        # An expectation does not follow the page's timeout, and its own is 5 s.
        expect.set_options(timeout=PATIENCE_MS)
        cleanup.callback(expect.set_options, timeout=None)

        def visited(view="review", **options):
            context = cleanup.enter_context(browser.new_context(**options))
            context.set_default_timeout(PATIENCE_MS)
            context.on("page", watch)
            root = served.origin + served.root
            context.add_cookies([{"name": COOKIE, "value": served.cookie, "url": root}])
            page = context.new_page()
            page.goto(f"{root}here/{view}")
            return page

        yield visited
    assert faults == []
