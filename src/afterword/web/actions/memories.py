"""The actions on memories and proposals."""

from typing import cast

from afterword.api.library import Library
from afterword.api.writer import FIELD_NAMES, Fields
from afterword.records import Memory
from afterword.web.actions.base import ActionResult, PageAction, required
from afterword.web.params import RequestParams


def _approve(library: Library, params: RequestParams) -> None:
    library.approve(params["id"], text=params.get("text"), pinned=bool(params["pin"]))


def _merge(library: Library, params: RequestParams) -> None:
    library.approve(params["id"], into=params["into"], text=params["text"])


def _amend(library: Library, params: RequestParams) -> None:
    library.amend(params.selected, more_tags=params["more_tags"], **_fields(params))


def _remember(library: Library, params: RequestParams) -> ActionResult:
    if params["message"]:
        outcome = library.remember_from(params["message"], params["text"], **_fields(params))
    else:
        outcome = library.remember(params["text"], **_fields(params))
    last = library.last_change(outcome.id) if outcome.status == "stored" else None
    undo = [{"id": outcome.id, "change": last.change}] if last else []
    return ActionResult(f"memory?id={outcome.id}", outcome.note or "", undo)


def _update(library: Library, params: RequestParams) -> ActionResult | None:
    if not params.values.keys() & FIELD_NAMES:
        return None
    outcome = library.update(params["id"], text=params.get("text"), **_fields(params))
    return ActionResult(note=outcome.note or "")


def _forget(library: Library, params: RequestParams) -> ActionResult:
    outcome = library.forget(params["id"])
    is_revocation = isinstance(outcome.record, Memory) and outcome.record.corrects
    return ActionResult(note=(outcome.note or "") if is_revocation else "")


def _restore(library: Library, params: RequestParams) -> ActionResult:
    return ActionResult(note=library.restore(params["id"]).note or "")


def _fields(params: RequestParams) -> Fields:
    return cast(Fields, {x: params[x] for x in params.values.keys() & (FIELD_NAMES - {"text"})})


_ID, _ID_PAIR = ("id",), ("id", "other")

ACTIONS = {
    "approve": PageAction(_approve, _ID),
    "merge": PageAction(_merge, _ID),
    "combine": PageAction(lambda x, params: x.approve_as_one(params.selected, params["text"])),
    "amend": PageAction(_amend),
    "reject": PageAction(lambda x, params: x.reject(params["id"]), _ID),
    "undo": PageAction(lambda x, params: x.undo(required(params, "id"), expected=params["change"])),
    "keep": PageAction(
        lambda x, params: x.truth.keep(params["id"], over=params["other"]), _ID_PAIR
    ),
    "keep-other": PageAction(
        lambda x, params: x.truth.keep(params["other"], over=params["id"]), _ID_PAIR
    ),
    "keep-both": PageAction(
        lambda x, params: x.truth.keep_both(params["id"], params["other"]), _ID_PAIR
    ),
    "accept": PageAction(lambda x, params: x.truth.accept(params["id"]), _ID),
    "settle": PageAction(lambda x, params: x.truth.settle(params["id"], keep=params["keep"]), _ID),
    "remember": PageAction(_remember),
    "update": PageAction(_update, _ID),
    "revert": PageAction(lambda x, params: x.truth.revert(params["id"], params["to"]), _ID),
    "forget": PageAction(_forget, _ID),
    "restore": PageAction(_restore, _ID),
}
