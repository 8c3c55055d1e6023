"""The page's views. Each loads the values for the template of the same name."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from afterword.api.browse import TREE_ROOT, MemoryFilter, parse_filter
from afterword.api.library import Library
from afterword.api.pagination import paginate
from afterword.api.reader import TOPICS, Topic
from afterword.errors import NotFound
from afterword.records import Hit, Memory, Message, PublishedMemory, Record, Trust
from afterword.text.token_estimate import estimate_tokens
from afterword.web.params import RequestParams

Values = dict[str, Any]

MAX_TENCENTDB_SOURCES = 100
"""The maximum number of one database's sources that a browser page lists."""

_NEAR_MISSES = 6
_REVISIONS_PER_PAGE = 10
_ISSUES_PER_PAGE = 20
_DEFAULT_DAYS = 30


@dataclass(frozen=True)
class PageView:
    """A view's loader, with how it is shown and scheduled."""

    load: Callable[[Library, RequestParams], Values]
    section: str | None = None
    """The menu entry that it belongs to. None for a fragment that another view loads."""
    is_slow: bool = False
    preloads_model: bool = False
    """Whether to start loading the embedding model, since a search is likely to follow."""


def _review(library: Library, params: RequestParams) -> Values:
    tab = params["tab"] if params["tab"] in ("notes", "doubts") else "waiting"
    if tab == "doubts":
        return {"tab": tab}
    read = library.browse.notes if tab == "notes" else library.browse.queue
    return {"tab": tab, "cases": read(params.page)}


def _issues(library: Library, params: RequestParams) -> Values:
    """Load a page of conflicts, contradictions and stale memories."""
    truth = library.truth
    kinds = (truth.conflicts(), truth.contradictions(), truth.stale())
    issues = paginate([each for kind in kinds for each in kind], params.page, _ISSUES_PER_PAGE)
    return {
        "doubts": issues,
        "differences": truth.differences,
        "consequences": truth.side_effects,
        "hit": _describer(library),
    }


def _merge(library: Library, params: RequestParams) -> Values:
    item = library.browse.review_item(params["id"])
    if params["into"]:
        target = library.show(params["into"]).record
        effects = (
            library.truth.side_effects(target, [item.memory]) if isinstance(target, Memory) else []
        )
        return {"case": item, "into": _describer(library)(target), "consequences": effects}
    if params["q"]:
        options = [x.hit for x in library.browse.memories(MemoryFilter(words=params["q"])).items]
    else:
        found = library.recall(item.hit.text, _NEAR_MISSES, remote=False)
        options = [x for x in found if x.trust in (Trust.CONFIRMED, Trust.AGENT)]
    return {"case": item, "options": [x for x in options if x.id != item.hit.id]}


def _combine(library: Library, params: RequestParams) -> Values:
    originals, text = library.browse.merge_preview(params["ids"].split())
    return {"originals": originals, "text": text}


def _memories(library: Library, params: RequestParams) -> Values:
    selection = parse_filter(
        words=params["q"],
        retired=params["state"] == "retired",
        kind=params["kind"],
        trust=params["trust"],
        scope=params["scope"],
        only=params["only"],
    )
    listed = library.browse.memories(selection, params.page)
    return {"listed": listed, "is_narrowed": selection != MemoryFilter()}


def _tree(library: Library, params: RequestParams) -> Values:
    return _branch(library, params) | {"used_topics": library.browse.topics()}


def _branch(library: Library, params: RequestParams) -> Values:
    parent = params["parent"] or TREE_ROOT
    return {
        "listed": library.browse.memories(MemoryFilter(parent=parent), params.page),
        "under": parent,
    }


def _memory(library: Library, params: RequestParams) -> Values:
    detail, hit = library.show(params["id"]), _describer(library)
    record = detail.record
    if isinstance(record, PublishedMemory):
        return {"hit": hit(record), "published": record, "message": None, "evidence": []}
    if not isinstance(record, Memory):
        message = record if isinstance(record, Message) else None
        evidence = [] if message else library.describe(detail.messages)
        return {"hit": hit(record), "message": message, "evidence": evidence}
    return {
        "memory": record,
        "hit": hit(record),
        "parent": _parent(library, record),
        "listed": library.browse.memories(MemoryFilter(parent=record.id)),
        "under": record.id,
        "evidence": library.describe(detail.messages),
        "lineage": library.describe([x for x in detail.lineage if x.id != record.id]),
        "rivals": library.related_memories(record) if record.is_active else [],
        "drifts": library.truth.drifts(record),
        "revisions": paginate(library.truth.log(record.id)[::-1], params.page, _REVISIONS_PER_PAGE),
        "folding": library.last_merge(record),
    }


def _parent(library: Library, memory: Memory) -> Topic | Hit | None:
    with suppress(NotFound):
        if memory.parent:
            return TOPICS.get(memory.parent) or _hit_of(library, memory.parent)
    return None


def _compose(library: Library, params: RequestParams) -> Values:
    source = params["message"] and library.describe([library.live_message(params["message"])])[0]
    return {"source": source}


def _recall(library: Library, params: RequestParams) -> Values:
    turns = library.audit.latest_turns(params["record"] or None, params.page)
    record = params["record"] and _hit_of(library, params["record"])
    return {"turns": turns, "record": record}


def _recall_preview(library: Library, params: RequestParams) -> Values:
    """Load what automatic recall would inject for a prompt, and the near misses."""
    context = library.context(params["prompt"])
    injected = {hit.id for hit in context.hits}
    was_searched = context.retrieved is not None
    near = library.recall(params["prompt"], _NEAR_MISSES, remote=False) if was_searched else []
    return {
        "context": context,
        "tokens": estimate_tokens(context.text),
        "misses": [hit for hit in near if hit.id not in injected],
        "model": library.model.status(),
    }


def _history(library: Library, params: RequestParams) -> Values:
    return {"events": library.browse.timeline(params.page)}


def _session(library: Library, params: RequestParams) -> Values:
    page = params.page if params["page"] else None
    return {"transcript": library.browse.transcript(params["id"], page)}


def _graph(library: Library, params: RequestParams) -> Values:
    graph, mentions = library.browse.graph(params["entity"].strip() or None)
    return {"found": graph, "naming": mentions}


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


def _hit_of(library: Library, record_id: str) -> Hit:
    return _describer(library)(library.show(record_id).record)


def _describer(library: Library) -> Callable[[Record], Hit]:
    return lambda record: library.describe([record])[0]


VIEWS = {
    "review": PageView(_review, "review"),
    "merge": PageView(_merge, "review"),
    "combine": PageView(_combine, "review"),
    "doubts": PageView(_issues, is_slow=True),
    "memories": PageView(_memories, "memories"),
    "tree": PageView(_tree, "memories"),
    "branch": PageView(_branch),
    "memory": PageView(_memory, "memories"),
    "compose": PageView(_compose, "memories", preloads_model=True),
    "recall": PageView(_recall, "recall", preloads_model=True),
    "trial": PageView(_recall_preview),
    "history": PageView(_history, "history"),
    "session": PageView(_session, "history"),
    "graph": PageView(_graph, "graph"),
    "health": PageView(_health, "health"),
    "status": PageView(lambda library, _: {"status": library.status()}, is_slow=True),
    "checks": PageView(lambda library, _: {"checks": library.doctor()}, is_slow=True),
    "projects": PageView(_projects, "projects"),
    "project": PageView(_project, "projects"),
    "legacy": PageView(_tencentdb, is_slow=True),
}
