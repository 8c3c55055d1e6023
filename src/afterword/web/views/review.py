"""The views of the queue, merges and doubts."""

from afterword.api.browse import MemoryFilter
from afterword.api.library import Library
from afterword.api.pagination import KEY_LENGTH, PagePosition
from afterword.records import Memory, Trust
from afterword.web.params import RequestParams
from afterword.web.views.base import PageView, Values, describer

_MERGE_OPTIONS = 6
_ISSUES_PER_PAGE = 10


def _review(library: Library, params: RequestParams) -> Values:
    tab = params["tab"] if params["tab"] in ("notes", "doubts") else "waiting"
    values: Values = {"tab": tab, "notes": library.browse.count_notes()}
    if tab == "doubts":
        return values
    cases = (library.browse.notes if tab == "notes" else library.browse.queue)(_cursor(params))
    return values | {"cases": cases, "keys": [x.hit.id[:KEY_LENGTH] for x in cases.items]}


def _cursor(params: RequestParams) -> PagePosition:
    return PagePosition(params.number("start", 0), frozenset(params["after"].split()))


def _issues(library: Library, params: RequestParams) -> Values:
    """Load a page of conflicts, contradictions and stale memories."""
    truth = library.truth
    found = truth.doubts(_cursor(params), _ISSUES_PER_PAGE, long_step=bool(params["more"]))
    return {
        "doubts": found.page,
        "keys": found.keys,
        "unchecked": found.unchecked,
        "differences": truth.differences,
        "consequences": truth.side_effects,
        "hit": describer(library),
    }


def _issue_count(library: Library, params: RequestParams) -> Values:
    found = library.truth.doubts(PagePosition(), 1, long_step=bool(params["more"]))
    return {"count": found.page.total, "unchecked": found.unchecked}


def _merge(library: Library, params: RequestParams) -> Values:
    item = library.browse.review_item(params["id"])
    if params["into"]:
        target = library.show(params["into"]).record
        effects = (
            library.truth.side_effects(target, [item.memory]) if isinstance(target, Memory) else []
        )
        return {"case": item, "into": describer(library)(target), "consequences": effects}
    if params["q"]:
        options = [x.hit for x in library.browse.memories(MemoryFilter(words=params["q"])).items]
    else:
        found = library.recall(item.hit.text, _MERGE_OPTIONS, remote=False)
        options = [x for x in found if x.trust in (Trust.CONFIRMED, Trust.AGENT)]
    return {"case": item, "options": [x for x in options if x.id != item.hit.id]}


def _combine(library: Library, params: RequestParams) -> Values:
    originals, text = library.browse.merge_preview(params["ids"].split())
    return {"originals": originals, "text": text}


VIEWS = {
    "review": PageView(_review, "review"),
    "merge": PageView(_merge, "review"),
    "combine": PageView(_combine, "review"),
    "doubts": PageView(_issues, is_slow=True),
    "doubt-count": PageView(_issue_count, is_slow=True),
}
