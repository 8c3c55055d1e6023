"""No view shows a forgotten message as if it were live."""

import asyncio

import httpx2
from support.history import messages

from afterword.web.app import Site
from afterword.web.auth import PageCredentials
from afterword.web.views import VIEWS


def test_every_view_marks_or_hides_a_forgotten_session(past, library):
    past.session(("Never deploy the marmot service on Fridays.", "Noted, no marmot on Fridays."))
    said = messages(library)[0].id
    library.remember_from(said, "No deploys before the weekend")
    library.history.forget("past-0")
    entry, showing = PageCredentials(8400), {}
    with Site(library, entry) as site, asyncio.Runner() as runner:
        transport = httpx2.ASGITransport(site.app)
        client = httpx2.AsyncClient(
            transport=transport, base_url=f"{entry.origin}{entry.root}here/"
        )
        runner.run(client.get(entry.link))
        for view in VIEWS:
            given = {"id": said, "message": said, "record": said, "prompt": "deploy on Fridays"}
            if "marmot" in (text := runner.run(client.get(view, params=given)).text):
                showing[view] = '<span class="chip warn">forgotten' in text.lower()
        runner.run(client.aclose())
    assert showing == {"memory": True, "recall": True}
