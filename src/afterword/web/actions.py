"""The page's POST actions, each of which maps a form to a library call."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, cast

from afterword.api.library import Library
from afterword.api.writer import FIELD_NAMES, Fields
from afterword.errors import InvalidInput, NotFound
from afterword.records import Memory
from afterword.web.params import RequestParams
from afterword.web.worker import HERE

_MAX_QUOTES = 10


@dataclass(frozen=True)
class ActionResult:
    """The result of an action, sent to the browser as JSON."""

    go: str | None = None
    """The view to navigate to, or None to stay."""
    note: str = ""
    undo: list[dict[str, str]] = field(default_factory=list)
    """The parameters of the `undo` actions that revert it."""


@dataclass(frozen=True)
class PageAction:
    """An action's handler, with what is needed to schedule and undo it."""

    run: Callable[[Library, RequestParams], object]
    id_params: tuple[str, ...] = ()
    """The parameters with the ids of the memories that it may change, besides a selection."""
    is_slow: bool = False

    def execute(self, library: Library, params: RequestParams) -> dict[str, Any]:
        """Run the handler against the revisions that the form showed, and collect undo steps."""
        record_ids = [*(params[x] for x in self.id_params), *params.selected]
        before = {record: library.last_change(record) for record in record_ids}
        with library.as_shown(params.shown_revisions):
            result = self.run(library, params)
        done = result if isinstance(result, ActionResult) else ActionResult()
        for record, earlier in before.items():
            # An action that changed nothing must not offer to undo the change before it.
            if not done.undo and (latest := library.last_change(record)) and latest != earlier:
                done.undo.append({"id": record, "change": latest.change})
        return asdict(done) | {"waiting": library.browse.count_waiting()}


def _approve(library: Library, params: RequestParams) -> None:
    library.approve(params["id"], text=params.get("text"), pinned=bool(params["pin"]))


def _merge(library: Library, params: RequestParams) -> ActionResult:
    library.approve(params["id"], into=params["into"], text=params["text"])
    return ActionResult("review")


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


def _fields(params: RequestParams) -> Fields:
    return cast(Fields, {x: params[x] for x in params.values.keys() & (FIELD_NAMES - {"text"})})


def _configure(library: Library, params: RequestParams) -> None:
    library.settings.set(params["name"], params["value"] or None, for_project=True)


def _link(library: Library, params: RequestParams) -> ActionResult:
    other = _required(params, "other")
    if not library.projects.find(other):
        other = str(library.projects.resolve_path(other))
    changed = library.projects.link_into_current(other)
    return ActionResult(note=", ".join(f"{name} = {value}" for name, value in changed.items()))


def _bind(library: Library, params: RequestParams) -> ActionResult:
    folder = library.projects.resolve_path(_required(params, "path"))
    personal = params["personal"] == "true"
    binding = library.sources.add_folder(folder, personal=personal)
    return ActionResult(note="\n".join((*binding.problems, *binding.withheld)))


def _unbind_tencentdb(library: Library, params: RequestParams) -> None:
    if not library.sources.remove_tencentdb(_required(params, "id")):
        raise NotFound("That source is not bound here. Look at the list again.")


def _delete(library: Library, params: RequestParams) -> ActionResult:
    quotes = library.projects.delete(named=params["name"]).quotes
    names = [f"{x.name} ({x.project})" if x.project else x.name for x in quotes[:_MAX_QUOTES]]
    quoted = ", ".join(names) + (", …" if len(quotes) > _MAX_QUOTES else "")
    return ActionResult(
        f"../{HERE}/projects?deleted=1", quoted and f"Some of its text is also in: {quoted}"
    )


def _required(params: RequestParams, name: str) -> str:
    """Return a parameter that must not be blank. A blank path would mean the working directory."""
    if not params[name].strip():
        raise InvalidInput("The field is empty. Fill it in.")
    return params[name].strip()


_ID, _ID_PAIR = ("id",), ("id", "other")

ACTIONS = {
    "approve": PageAction(_approve, _ID),
    "merge": PageAction(_merge, _ID),
    "combine": PageAction(lambda x, params: x.approve_as_one(params.selected, params["text"])),
    "amend": PageAction(_amend),
    "reject": PageAction(lambda x, params: x.reject(params["id"]), _ID),
    "undo": PageAction(
        lambda x, params: x.undo(_required(params, "id"), expected=params["change"])
    ),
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
    "restore": PageAction(lambda x, params: x.restore(params["id"]), _ID),
    "configure": PageAction(_configure),
    "rename": PageAction(lambda x, params: x.projects.rename(params["name"])),
    "link": PageAction(_link, is_slow=True),
    "unlink": PageAction(lambda x, params: x.projects.unlink_member(params["id"]), is_slow=True),
    "bind": PageAction(_bind, is_slow=True),
    "unbind": PageAction(
        lambda x, params: x.sources.remove_folder(_required(params, "id")), is_slow=True
    ),
    "bind-legacy": PageAction(
        lambda x, params: x.sources.add_tencentdb(None, [_required(params, "id")]),
        is_slow=True,
    ),
    "unbind-legacy": PageAction(_unbind_tencentdb),
    "delete": PageAction(_delete, is_slow=True),
}
