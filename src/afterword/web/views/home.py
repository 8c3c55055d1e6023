"""The opening view: what Afterword knows about the project."""

from afterword.api.knowledge import MAX_LIMIT
from afterword.api.library import Library
from afterword.web.params import RequestParams
from afterword.web.views.base import PageView, Values

_FEW, _MANY = 3, 20


def _home(library: Library, params: RequestParams) -> Values:
    only = params["category"] or None
    limit = min(params.number("limit", _MANY), MAX_LIMIT) if only else _FEW
    knowledge = library.knowledge(limit, category=only)
    return {
        "knowledge": knowledge,
        "next_limit": min(limit + _MANY, MAX_LIMIT) if limit < MAX_LIMIT else None,
        "has_sessions": not knowledge.groups and library.explore.timeline().total > 0,
    }


VIEWS = {"home": PageView(_home, "home")}
