"""Keeping, correcting and removing what Afterword knows, and the remedies for a missed memory."""

from afterword.api.library import Library
from afterword.errors import Outdated
from afterword.records import Excerpt, Memory, Record
from afterword.web.actions.base import ActionResult, PageAction, required
from afterword.web.params import RequestParams


def _keep(library: Library, params: RequestParams) -> ActionResult:
    return _undoable(library, library.approve(_shown(library, params).id))


def _correct(library: Library, params: RequestParams) -> ActionResult:
    record, text = _shown(library, params), required(params, "text")
    if isinstance(record, Excerpt):
        return _undoable(library, library.approve(record.id, text=text))
    outcome = library.update(record.id, text=text)
    if outcome.status == "unchanged":
        return ActionResult()
    return _undoable(library, outcome.record, outcome.note)


def _remove(library: Library, params: RequestParams) -> ActionResult:
    record = _shown(library, params)
    if isinstance(record, Excerpt):
        return _undoable(library, library.reject(record.id))
    outcome = library.forget(record.id)
    return _undoable(library, outcome.record, outcome.note)


def _add_trigger(library: Library, params: RequestParams) -> ActionResult:
    record, trigger = _shown(library, params), required(params, "trigger")
    outcome = library.update(record.id, triggers=[*getattr(record, "triggers", ()), trigger])
    return ActionResult() if outcome.status == "unchanged" else _undoable(library, outcome.record)


def _make_personal(library: Library, params: RequestParams) -> ActionResult:
    memory = library.explore.make_personal(params["id"], params["project"])
    return _undoable(library, memory)


def _shown(library: Library, params: RequestParams) -> Record:
    """Return the form's record. An excerpt has no revision that would show a verdict elsewhere."""
    record = library.show(params["id"]).record
    if isinstance(record, Excerpt) and not library.explore.is_undecided(record):
        raise Outdated("That has been kept, corrected or removed since it was shown. Reload.")
    return record


def _undoable(library: Library, changed: Record, note: str | None = None) -> ActionResult:
    """The verdict on an excerpt or a team's memory is stored in a memory with another id."""
    last = library.last_change(changed.id) if isinstance(changed, Memory) else None
    undo = [{"id": changed.id, "change": last.change}] if last else []
    return ActionResult(note=note or "", undo=undo)


ACTIONS = {
    "keep-known": PageAction(_keep),
    "correct-known": PageAction(_correct),
    "remove-known": PageAction(_remove),
    "add-trigger": PageAction(_add_trigger),
    "make-personal": PageAction(_make_personal),
}
