"""What each view reads from the library. Its template has the same name."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from afterword.api.library import Library
from afterword.api.pagination import paged
from afterword.api.status import model_status
from afterword.errors import NotFound
from afterword.memory.revisions import differences
from afterword.memory.supersede import consequences
from afterword.memory.topics import TOPICS, Topic
from afterword.projects import config, manage, sources, tencentdb_sources
from afterword.records import Hit, Kind, Memory, Message, Record, Scope, Trust
from afterword.store.listings import TOP, Selection, Special
from afterword.store.revision_log import CAPSULE
from afterword.text.display import estimate_tokens
from afterword.web.params import Given

Values = dict[str, Any]

_NEAR_MISSES = 6
_REVISIONS_PER_PAGE = 10
_DOUBTS_PER_PAGE = 20
_DEFAULT_DAYS = 30


@dataclass(frozen=True)
class View:
    look: Callable[[Library, Given], Values]
    section: str | None = None
    """Its place in the menu. None for a part that another view loads."""
    is_slow: bool = False
    leads_to_search: bool = False
    """The model loads while the person types."""


def _review(library: Library, given: Given) -> Values:
    tab = given["tab"] if given["tab"] in ("notes", "doubts") else "waiting"
    if tab == "doubts":
        return {"tab": tab}
    read = library.browse.notes if tab == "notes" else library.browse.queue
    return {"tab": tab, "cases": read(given.page)}


def _doubts(library: Library, given: Given) -> Values:
    truth = library.truth
    kinds = (truth.conflicts(), truth.contradictions(), truth.stale())
    doubts = paged([each for kind in kinds for each in kind], given.page, _DOUBTS_PER_PAGE)
    return {
        "doubts": doubts,
        "differences": differences,
        "consequences": consequences,
        "hit": _describer(library),
    }


def _merge(library: Library, given: Given) -> Values:
    case = library.browse.case(given["id"])
    if given["into"]:
        target = library.show(given["into"]).record
        told = consequences(target, [case.memory]) if isinstance(target, Memory) else []
        return {"case": case, "into": _describer(library)(target), "consequences": told}
    if given["q"]:
        options = [x.hit for x in library.browse.memories(Selection(words=given["q"])).items]
    else:
        found = library.recall(case.hit.text, _NEAR_MISSES, remote=False)
        options = [x for x in found if x.trust in (Trust.CONFIRMED, Trust.AGENT)]
    return {"case": case, "options": [x for x in options if x.id != case.hit.id]}


def _combine(library: Library, given: Given) -> Values:
    originals, text = library.browse.merger(given["ids"].split())
    return {"originals": originals, "text": text}


def _memories(library: Library, given: Given) -> Values:
    selection = Selection(
        words=given["q"],
        retired=given["state"] == "retired",
        kind=given.one_of(Kind, "kind"),
        trust=given.one_of(Trust, "trust"),
        scope=given.one_of(Scope, "scope"),
        only=given.one_of(Special, "only"),
    )
    listed = library.browse.memories(selection, given.page)
    return {"listed": listed, "is_narrowed": selection != Selection()}


def _tree(library: Library, given: Given) -> Values:
    return _branch(library, given) | {"used_topics": library.browse.topics()}


def _branch(library: Library, given: Given) -> Values:
    under = given["parent"] or TOP
    return {"listed": library.browse.memories(Selection(parent=under), given.page), "under": under}


def _memory(library: Library, given: Given) -> Values:
    detail, hit = library.show(given["id"]), _describer(library)
    record = detail.record
    if not isinstance(record, Memory):
        message = record if isinstance(record, Message) else None
        evidence = [] if message else library.describe(detail.messages)
        return {"hit": hit(record), "message": message, "evidence": evidence}
    last = library.last_change(record.id)
    return {
        "memory": record,
        "hit": hit(record),
        "parent": _parent(library, record),
        "listed": library.browse.memories(Selection(parent=record.id)),
        "under": record.id,
        "evidence": library.describe(detail.messages),
        "lineage": library.describe([x for x in detail.lineage if x.id != record.id]),
        "rivals": library.rivals(record) if record.is_active else [],
        "drifts": library.truth.drifts(record),
        "revisions": paged(library.truth.log(record.id)[::-1], given.page, _REVISIONS_PER_PAGE),
        "folding": last if last and record.merges and last.action in (CAPSULE, "merge") else None,
    }


def _parent(library: Library, memory: Memory) -> Topic | Hit | None:
    with suppress(NotFound):
        if memory.parent:
            return TOPICS.get(memory.parent) or _hit_of(library, memory.parent)
    return None


def _compose(library: Library, given: Given) -> Values:
    source = given["message"] and library.describe([library.live_message(given["message"])])[0]
    return {"source": source}


def _recall(library: Library, given: Given) -> Values:
    turns = library.audit.latest_turns(given["record"] or None, given.page)
    record = given["record"] and _hit_of(library, given["record"])
    return {"turns": turns, "record": record}


def _trial(library: Library, given: Given) -> Values:
    context = library.context(given["prompt"])
    taken = {hit.id for hit in context.hits}
    was_searched = context.retrieved is not None
    near = library.recall(given["prompt"], _NEAR_MISSES, remote=False) if was_searched else []
    return {
        "context": context,
        "tokens": estimate_tokens(context.text),
        "misses": [hit for hit in near if hit.id not in taken],
        "model": model_status(library.workspace.runtime),
    }


def _history(library: Library, given: Given) -> Values:
    return {"events": library.browse.timeline(given.page)}


def _session(library: Library, given: Given) -> Values:
    page = given.page if given["page"] else None
    return {"transcript": library.browse.transcript(given["id"], page)}


def _graph(library: Library, given: Given) -> Values:
    found, naming = library.browse.graph(given["entity"].strip() or None)
    return {"found": found, "naming": naming}


def _health(library: Library, given: Given) -> Values:
    trend = library.audit.trend(given.number("days", _DEFAULT_DAYS))
    return {"trend": trend, "budget": library.tidy.budget()}


def _projects(library: Library, given: Given) -> Values:
    listed, current = manage.listing(library.workspace)
    remnants = library.remnants() if given["deleted"] else []
    return {
        "projects": listed,
        "labels": manage.labels(listed),
        "current": current,
        "remnants": remnants,
    }


def _project(library: Library, given: Given) -> Values:
    workspace = library.workspace
    listed, current = manage.listing(workspace)
    return {
        "project": manage.contents(workspace) if any(x.id == current for x in listed) else None,
        "others": [name for id, name in manage.labels(listed).items() if id != current],
        "settings": {x.name: x for x in config.effective(workspace)},
        "linked": manage.linked(workspace),
        "sources": sources.listing(workspace),
    }


def _legacy(library: Library, given: Given) -> Values:
    return {
        "files": tencentdb_sources.listing(library.workspace),
        "most": tencentdb_sources.MOST_SHOWN,
    }


def _hit_of(library: Library, record_id: str) -> Hit:
    return _describer(library)(library.show(record_id).record)


def _describer(library: Library) -> Callable[[Record], Hit]:
    return lambda record: library.describe([record])[0]


VIEWS = {
    "review": View(_review, "review"),
    "merge": View(_merge, "review"),
    "combine": View(_combine, "review"),
    "doubts": View(_doubts, is_slow=True),
    "memories": View(_memories, "memories"),
    "tree": View(_tree, "memories"),
    "branch": View(_branch),
    "memory": View(_memory, "memories"),
    "compose": View(_compose, "memories", leads_to_search=True),
    "recall": View(_recall, "recall", leads_to_search=True),
    "trial": View(_trial),
    "history": View(_history, "history"),
    "session": View(_session, "history"),
    "graph": View(_graph, "graph"),
    "health": View(_health, "health"),
    "status": View(lambda library, _: {"status": library.status()}, is_slow=True),
    "checks": View(lambda library, _: {"checks": library.doctor()}, is_slow=True),
    "projects": View(_projects, "projects"),
    "project": View(_project, "projects"),
    "legacy": View(_legacy, is_slow=True),
}
