"""The views of the memories, their tree and one record."""

from contextlib import suppress

from afterword.api.browse import TREE_ROOT, MemoryFilter, parse_filter
from afterword.api.library import Library
from afterword.api.pagination import paginate
from afterword.api.reader import TOPICS, Topic
from afterword.errors import NotFound
from afterword.records import Hit, Memory, Message, PublishedMemory
from afterword.web.params import RequestParams
from afterword.web.views.base import PageView, Values, describer, hit_of

_REVISIONS_PER_PAGE = 10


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
    detail, hit = library.show(params["id"]), describer(library)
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
            return TOPICS.get(memory.parent) or hit_of(library, memory.parent)
    return None


def _compose(library: Library, params: RequestParams) -> Values:
    source = params["message"] and library.describe([library.live_message(params["message"])])[0]
    return {"source": source}


VIEWS = {
    "memories": PageView(_memories, "memories"),
    "tree": PageView(_tree, "memories"),
    "branch": PageView(_branch),
    "memory": PageView(_memory, "memories"),
    "compose": PageView(_compose, "memories", preloads_model=True),
}
