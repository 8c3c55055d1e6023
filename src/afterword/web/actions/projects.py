"""The actions on a project and its sources."""

from afterword.api.library import Library
from afterword.errors import NotFound
from afterword.web.actions.base import ActionResult, PageAction, required
from afterword.web.params import RequestParams
from afterword.web.views.projects import project_to_link
from afterword.web.worker import HERE

_MAX_QUOTES = 10


def _configure(library: Library, params: RequestParams) -> None:
    library.settings.set(params["name"], params["value"] or None, for_project=True)


def _link(library: Library, params: RequestParams) -> ActionResult:
    other = project_to_link(library, params)
    library.projects.link_preview(other)  # Another tab may have linked it since.
    changed = library.projects.link_into_current(other)
    return ActionResult(note=", ".join(f"{name} = {value}" for name, value in changed.items()))


def _bind(library: Library, params: RequestParams) -> ActionResult:
    folder = library.projects.resolve_path(required(params, "path"))
    personal = params["personal"] == "true"
    binding = library.sources.add_folder(folder, personal=personal)
    return ActionResult(note="\n".join((*binding.problems, *binding.withheld)))


def _unbind_tencentdb(library: Library, params: RequestParams) -> None:
    if not library.sources.remove_tencentdb(required(params, "id")):
        raise NotFound("That source is not bound here. Look at the list again.")


def _delete(library: Library, params: RequestParams) -> ActionResult:
    quotes = library.projects.delete(named=params["name"]).quotes
    names = [f"{x.name} ({x.project})" if x.project else x.name for x in quotes[:_MAX_QUOTES]]
    quoted = ", ".join(names) + (", …" if len(quotes) > _MAX_QUOTES else "")
    return ActionResult(
        f"../{HERE}/projects?deleted=1", quoted and f"Some of its text is also in: {quoted}"
    )


ACTIONS = {
    "configure": PageAction(_configure),
    "rename": PageAction(lambda x, params: x.projects.rename(params["name"])),
    "link": PageAction(_link, is_slow=True),
    "unlink": PageAction(lambda x, params: x.projects.unlink_member(params["id"]), is_slow=True),
    "bind": PageAction(_bind, is_slow=True),
    "unbind": PageAction(
        lambda x, params: x.sources.remove_folder(required(params, "id")), is_slow=True
    ),
    "bind-legacy": PageAction(
        lambda x, params: x.sources.add_tencentdb(None, [required(params, "id")]),
        is_slow=True,
    ),
    "unbind-legacy": PageAction(_unbind_tencentdb),
    "delete": PageAction(_delete, is_slow=True),
}
