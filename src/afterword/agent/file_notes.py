"""What a file's failures and rules tell an agent that has just opened it."""

from collections.abc import Mapping, Sequence

from afterword.recall.hits import hits_of
from afterword.recall.render import Budget, fit, framed
from afterword.records import Context, Kind, Memory
from afterword.runtime import Workspace

_KINDS = (Kind.RULE, Kind.FAILURE)


def about_files(workspace: Workspace, names: Sequence[str], shown: Mapping[str, str]) -> Context:
    """Rules and then failures, newest first, without what the session has been shown or wrote."""
    with workspace.inspecting() as access:
        settings, view = access.settings, access.view
        if settings.mode == "off" or not settings.auto_recall or view.worktree is None:
            return Context("off")

        def is_new(memory: Memory) -> bool:
            is_own = memory.provenance.session == view.session
            is_in_view = is_own and memory.created.timestamp() > view.visible_since
            return shown.get(memory.id) != memory.revision and not is_in_view

        paths = filter(None, map(view.worktree.path_of, names))
        found = sorted(
            filter(is_new, access.tables.memories.anchored_to(view, paths, _KINDS)),
            key=lambda each: (each.kind is Kind.RULE, each.updated),
            reverse=True,
        )
        lines = fit(
            hits_of(access.tables, found[: settings.recall_limit], view),
            Budget(settings.recall_limit, settings.recall_bytes, settings.recall_tokens),
            titles_only=settings.titles_only,
        )
    return Context("found" if lines else "no match", framed([*lines.values()]), tuple(lines))
