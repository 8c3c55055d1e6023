"""The views of sessions and of the graph."""

from afterword.api.library import Library
from afterword.web.params import RequestParams
from afterword.web.views.base import PageView, Values


def _history(library: Library, params: RequestParams) -> Values:
    explore, until = library.explore, params["until"] or None
    if words := params["q"].strip():
        return {"matches": explore.search(words, until)}
    return {"events": explore.timeline(params.page, until)}


def _session(library: Library, params: RequestParams) -> Values:
    page = params.page if params["page"] else None
    return {"transcript": library.explore.transcript(params["id"], page)}


def _graph(library: Library, params: RequestParams) -> Values:
    return {"graph": library.explore.graph(params["entity"].strip() or None, params.page)}


VIEWS = {
    "history": PageView(_history, "history"),
    "session": PageView(_session, "history"),
    "graph": PageView(_graph, "graph"),
}
