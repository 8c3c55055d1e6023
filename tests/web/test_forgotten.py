"""No view shows a forgotten message as if it were live."""

from support.history import messages

from afterword.web.views import VIEWS


def test_every_view_marks_or_hides_a_forgotten_session(past, library, client):
    past.session(("Never deploy the marmot service on Fridays.", "Noted, no marmot on Fridays."))
    said = messages(library)[0].id
    library.remember_from(said, "No deploys before the weekend")
    library.history.forget("past-0")
    given = {"id": said, "message": said, "record": said, "prompt": "deploy on Fridays"}
    pages = {view: client.get(view, params=given).text.lower() for view in VIEWS}
    showing = {view: '"chip warn">removed' in x for view, x in pages.items() if "marmot" in x}
    assert showing == {"memory": True, "recall": True}
