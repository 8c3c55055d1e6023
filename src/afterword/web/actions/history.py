"""Forgetting and erasing a session or a message."""

from urllib.parse import urlencode

from afterword.api.library import Library
from afterword.web.actions.base import ActionResult, PageAction, required
from afterword.web.params import RequestParams


def _forget_session(library: Library, params: RequestParams) -> ActionResult:
    session = required(params, "session")
    messages = library.explore.transcript(session).messages.items
    library.history.forget(session)
    # Undoing the change to one message undoes it for all.
    last = library.last_change(messages[0].id) if messages else None
    return ActionResult(undo=[{"id": messages[0].id, "change": last.change}] if last else [])


def _erase_session(library: Library, params: RequestParams) -> ActionResult:
    library.history.purge(required(params, "session"))
    return ActionResult("history")


def _erase_message(library: Library, params: RequestParams) -> ActionResult:
    message = library.live_message(params["id"])
    library.purge(message.id)
    return ActionResult(f"session?{urlencode({'id': message.session, 'page': params.page})}")


ACTIONS = {
    "forget-session": PageAction(_forget_session, is_slow=True),
    "erase-session": PageAction(_erase_session, is_slow=True),
    "erase-message": PageAction(_erase_message, is_slow=True),
}
