from contextlib import ExitStack
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect
from support.page import serving

PATIENCE_MS = 20_000


@pytest.fixture
def visit(browser, project):
    """Follows the command's link, and then opens a view. A script error or a request to
    anywhere else fails the test."""
    faults = []
    with ExitStack() as cleanup:
        # An expectation does not follow the page's timeout, and its own is 5 s.
        expect.set_options(timeout=PATIENCE_MS)
        cleanup.callback(expect.set_options, timeout=None)

        def visited(view="review", **options):
            link = cleanup.enter_context(serving(project, "--no-open"))
            context = cleanup.enter_context(browser.new_context(**options))
            page = context.new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on("console", lambda x: "Security Policy" in x.text and faults.append(x.text))
            own = urljoin(link, "/")
            page.on("request", lambda x: x.url.startswith(own) or faults.append(x.url))
            page.goto(link)
            if view != "review":
                page.goto(urljoin(page.url, view))
            return page

        yield visited
    assert faults == []
