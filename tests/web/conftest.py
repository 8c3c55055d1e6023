from contextlib import ExitStack
from urllib.parse import urljoin

import pytest
from support.page import serving


@pytest.fixture
def visit(browser, project):
    """Follows the command's link, and then opens a view. A script error or a request to
    anywhere else fails the test."""
    faults = []
    with ExitStack() as cleanup:

        def visited(view="review", **options):
            link = cleanup.enter_context(serving(project, "--no-open"))
            context = cleanup.enter_context(browser.new_context(**options))
            page = context.new_page()
            page.set_default_timeout(15_000)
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
