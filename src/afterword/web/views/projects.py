"""The views of health and of projects."""

from afterword.api.browse import MemoryFilter
from afterword.api.library import Library
from afterword.api.status import hook_failures
from afterword.records import Scope
from afterword.web.params import RequestParams, required
from afterword.web.views.base import PageView, Values

MAX_TENCENTDB_SOURCES = 100
"""The maximum number of one database's sources that a browser page lists."""

_DEFAULT_DAYS = 30


def project_to_link(library: Library, params: RequestParams) -> str:
    """Return the selector of the project that was named, or else the folder's full path."""
    other = required(params, "other")
    return other if library.projects.find(other) else str(library.projects.resolve_path(other))


def _health(library: Library, params: RequestParams) -> Values:
    trend = library.audit.trend(params.number("days", _DEFAULT_DAYS))
    return {"trend": trend, "budget": library.tidy.budget()}


def _status(library: Library, params: RequestParams) -> Values:
    status = library.browse.status()
    counts = {x: 0 if status.fault else library.browse.count(MemoryFilter(scope=x)) for x in Scope}
    return {"status": status, "counts": counts, "hook_failures": hook_failures(library.locations)}


def _link(library: Library, params: RequestParams) -> Values:
    selector = project_to_link(library, params)
    other = library.projects.link_preview(selector)
    return {"other": other, "selector": other.id or selector}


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
    "status": PageView(_status, is_slow=True),
    "checks": PageView(lambda library, _: {"checks": library.doctor()}, is_slow=True),
    "projects": PageView(_projects, "projects"),
    "project": PageView(_project, "projects"),
    "link": PageView(_link),
    "legacy": PageView(_tencentdb, is_slow=True),
}
