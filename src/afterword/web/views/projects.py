"""The views of health and of projects."""

from afterword.api.library import Library
from afterword.web.params import RequestParams
from afterword.web.views.base import PageView, Values

MAX_TENCENTDB_SOURCES = 100
"""The maximum number of one database's sources that a browser page lists."""

_DEFAULT_DAYS = 30


def _health(library: Library, params: RequestParams) -> Values:
    trend = library.audit.trend(params.number("days", _DEFAULT_DAYS))
    return {"trend": trend, "budget": library.tidy.budget()}


def _projects(library: Library, params: RequestParams) -> Values:
    listing = library.projects.listing()
    copies = library.remnants() if params["deleted"] else []
    return {
        "projects": listing.projects,
        "labels": listing.names,
        "current": listing.current,
        "remnants": copies,
    }


def _project(library: Library, params: RequestParams) -> Values:
    listing = library.projects.listing()
    return {
        "project": library.projects.contents() if listing.has_current else None,
        "others": [name for id, name in listing.names.items() if id != listing.current],
        "settings": {x.name: x for x in library.settings.listing()},
        "linked": library.projects.linked(),
        "sources": library.sources.folders(),
    }


def _tencentdb(library: Library, params: RequestParams) -> Values:
    return {
        "files": library.sources.tencentdb_files(),
        "most": MAX_TENCENTDB_SOURCES,
    }


VIEWS = {
    "health": PageView(_health, "health"),
    "status": PageView(lambda library, _: {"status": library.status()}, is_slow=True),
    "checks": PageView(lambda library, _: {"checks": library.doctor()}, is_slow=True),
    "projects": PageView(_projects, "projects"),
    "project": PageView(_project, "projects"),
    "legacy": PageView(_tencentdb, is_slow=True),
}
