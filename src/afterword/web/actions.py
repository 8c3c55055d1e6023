"""What each button asks of the library."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, cast

from afterword.api.library import Library
from afterword.errors import InvalidInput, NotFound
from afterword.memory.validation import FIELD_NAMES, Fields
from afterword.projects import config, manage, sources, tencentdb_sources
from afterword.web.params import Given
from afterword.web.worker import HERE

_QUOTES_NAMED = 10


@dataclass(frozen=True)
class Done:
    go: str | None = None
    """The view to show next, if it is another."""
    note: str = ""
    undo: list[dict[str, str]] = field(default_factory=list)
    """What `undo` is to be given."""


@dataclass(frozen=True)
class Action:
    run: Callable[[Library, Given], object]
    changes: tuple[str, ...] = ()
    """The fields that name the memories which it may change, besides those of a selection."""
    is_slow: bool = False

    def do(self, library: Library, given: Given) -> dict[str, Any]:
        named = [*(given[x] for x in self.changes), *given.shown]
        before = {record: library.last_change(record) for record in named}
        with library.as_shown(given.seen):
            result = self.run(library, given)
        done = result if isinstance(result, Done) else Done()
        for record, earlier in before.items():
            # An action that changed nothing must not offer to undo the change before it.
            if not done.undo and (latest := library.last_change(record)) and latest != earlier:
                done.undo.append({"id": record, "change": latest.change})
        return asdict(done) | {"waiting": library.browse.count_waiting()}


def _approve(library: Library, given: Given) -> None:
    library.approve(given["id"], text=given.get("text"), pinned=bool(given["pin"]))


def _merge(library: Library, given: Given) -> Done:
    library.approve(given["id"], into=given["into"], text=given["text"])
    return Done("review")


def _amend(library: Library, given: Given) -> None:
    library.amend(given.shown, more_tags=given["more_tags"], **_fields(given))


def _remember(library: Library, given: Given) -> Done:
    if given["message"]:
        outcome = library.remember_from(given["message"], given["text"], **_fields(given))
    else:
        outcome = library.remember(given["text"], **_fields(given))
    last = library.last_change(outcome.id) if outcome.status == "stored" else None
    undo = [{"id": outcome.id, "change": last.change}] if last else []
    return Done(f"memory?id={outcome.id}", outcome.note or "", undo)


def _update(library: Library, given: Given) -> None:
    if given.values.keys() & FIELD_NAMES:
        library.update(given["id"], text=given.get("text"), **_fields(given))


def _fields(given: Given) -> Fields:
    return cast(Fields, {x: given[x] for x in given.values.keys() & (FIELD_NAMES - {"text"})})


def _configure(library: Library, given: Given) -> None:
    config.change(library.workspace, given["name"], given["value"] or None, for_project=True)


def _link(library: Library, given: Given) -> Done:
    other = _filled(given, "other")
    if not manage.named(library.workspace, other):
        other = str(_folder(library, other))
    changed = manage.adopt(library.workspace, other)
    return Done(note=", ".join(f"{name} = {value}" for name, value in changed.items()))


def _bind(library: Library, given: Given) -> Done:
    folder, personal = _folder(library, _filled(given, "path")), given["personal"] == "true"
    binding = sources.add(library.workspace, folder, personal=personal, progress=None)
    return Done(note="\n".join((*binding.problems, *binding.withheld)))


def _unbind_legacy(library: Library, given: Given) -> None:
    if not tencentdb_sources.remove(library.workspace, _filled(given, "id")):
        raise NotFound("That source is not bound here. Look at the list again.")


def _delete(library: Library, given: Given) -> Done:
    quotes = manage.delete(library.workspace, named=given["name"]).quotes
    names = [f"{x.name} ({x.project})" if x.project else x.name for x in quotes[:_QUOTES_NAMED]]
    quoted = ", ".join(names) + ", …" * (len(quotes) > _QUOTES_NAMED)
    return Done(
        f"../{HERE}/projects?deleted=1", quoted and f"Some of its text is also in: {quoted}"
    )


def _folder(library: Library, typed: str) -> Path:
    """A relative path is in the project that is shown, wherever this process was started."""
    path = Path(typed).expanduser()
    if path.is_absolute():
        return path
    with library.workspace.read_unchecked() as txn:
        if txn.view.worktree is None:
            raise InvalidInput("This project is not the one that is open. Give the full path.")
    return library.workspace.cwd / path


def _filled(given: Given, name: str) -> str:
    """As a path, nothing would mean the working directory."""
    if not given[name].strip():
        raise InvalidInput("The field is empty. Fill it in.")
    return given[name].strip()


_ONE, _PAIR = ("id",), ("id", "other")

ACTIONS = {
    "approve": Action(_approve, _ONE),
    "merge": Action(_merge, _ONE),
    "combine": Action(lambda x, given: x.approve_as_one(given.shown, given["text"])),
    "amend": Action(_amend),
    "reject": Action(lambda x, given: x.reject(given["id"]), _ONE),
    "undo": Action(lambda x, given: x.undo(_filled(given, "id"), expected=given["change"])),
    "keep": Action(lambda x, given: x.truth.keep(given["id"], over=given["other"]), _PAIR),
    "keep-other": Action(lambda x, given: x.truth.keep(given["other"], over=given["id"]), _PAIR),
    "keep-both": Action(lambda x, given: x.truth.keep_both(given["id"], given["other"]), _PAIR),
    "accept": Action(lambda x, given: x.truth.accept(given["id"]), _ONE),
    "settle": Action(lambda x, given: x.truth.settle(given["id"], keep=given["keep"]), _ONE),
    "remember": Action(_remember),
    "update": Action(_update, _ONE),
    "revert": Action(lambda x, given: x.truth.revert(given["id"], given["to"]), _ONE),
    "forget": Action(lambda x, given: x.forget(given["id"]), _ONE),
    "restore": Action(lambda x, given: x.restore(given["id"]), _ONE),
    "configure": Action(_configure),
    "rename": Action(lambda x, given: manage.rename(x.workspace, given["name"])),
    "link": Action(_link, is_slow=True),
    "unlink": Action(lambda x, given: manage.release(x.workspace, given["id"]), is_slow=True),
    "bind": Action(_bind, is_slow=True),
    "unbind": Action(
        lambda x, given: sources.remove(x.workspace, _filled(given, "id")), is_slow=True
    ),
    "bind-legacy": Action(
        lambda x, given: tencentdb_sources.add(x.workspace, None, [_filled(given, "id")]),
        is_slow=True,
    ),
    "unbind-legacy": Action(_unbind_legacy),
    "delete": Action(_delete, is_slow=True),
}
