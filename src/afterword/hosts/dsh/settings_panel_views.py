"""What the Settings section reads from the library. `bundle/section/types.d.ts` has the shapes."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from afterword.api.browse import ReviewItem
from afterword.api.library import Library
from afterword.memory.revisions import Difference
from afterword.projects import config, manage, sources, tencentdb_sources
from afterword.records import Hit, last_day, local_day
from afterword.settings import OPTIONS
from afterword.store.projects.detection import NOWHERE
from afterword.text.display import opens_with, shortened
from afterword.web.diff import word_diff
from afterword.web.i18n import catalog
from afterword.web.params import Given

_SWITCHES = ("mode", "capture", "auto_recall", "strict", "titles_only")
_EXCERPT = 400

Values = dict[str, Any]


def _status(library: Library, given: Given) -> Values:
    status = library.status()
    listed, current = ([], None) if status.fault else manage.listing(library.workspace)
    has_project = library.workspace.at is not NOWHERE
    return {
        "state": status.state,
        "fault": status.fault,
        "library": status.library,
        "project": {"id": current, "name": status.project} if has_project else None,
        "projects": [{"id": id, "name": name} for id, name in manage.labels(listed).items()],
        "mode": status.mode,
        "memories": status.memories,
        "messages": status.messages,
        "pending": status.pending,
        "model": asdict(status.model),
        "sync": status.sync and f"{status.sync.summary} {status.sync.failure or ''}".strip(),
    }


def _review(library: Library, given: Given) -> Values:
    page = library.browse.queue(given.page)
    return {"cases": [_case(x) for x in page.items], "page": page.number, "last": page.last}


def _case(case: ReviewItem) -> Values:
    memory, hit = case.memory, case.hit
    return {
        "id": hit.id,
        "revision": hit.revision,
        "beside": case.beside,
        "consequences": case.consequences,
        "action": memory.proposal.action if memory.proposal else "add",
        "title": "" if opens_with(hit.text, hit.title) else hit.title,
        "text": hit.text,
        "kind": hit.kind,
        "personal": hit.scope == "personal",
        "marks": hit.marks,
        "host": memory.provenance.host,
        "date": hit.date,
        "until": memory.expires and last_day(memory.expires),
        "skill": memory.skill,
        "words": [*memory.tags, *memory.triggers],
        "changes": [_change(x) for x in case.changes if not _follows_text(x, hit)],
        "replaces": [_excerpt(x) for x in case.replaces],
        "rivals": [_excerpt(x) for x in case.rivals],
        "similar": [_excerpt(x) for x in case.similar],
        "evidence": [_excerpt(x) for x in case.evidence],
    }


def _follows_text(change: Difference, hit: Hit) -> bool:
    return change.field == "title" and opens_with(hit.text, change.after)


def _change(change: Difference) -> Values:
    whole = [("del", change.before), ("ins", change.after)]
    pieces = word_diff(change.before, change.after) if change.field == "text" else whole
    return {"field": change.field, "pieces": [piece for piece in pieces if piece[1]]}


def _excerpt(hit: Hit) -> str:
    return shortened(hit.text, _EXCERPT)


def _project(library: Library, given: Given) -> Values:
    workspace = library.workspace
    settings = {each.name: each for each in config.effective(workspace)}
    listed, current = manage.listing(workspace)
    own = next((each for each in listed if each.id == current), None)
    return {
        "switches": [
            {
                "name": name,
                "value": settings[name].value,
                "choices": list(OPTIONS[name].choices or ()),
                "fixed": settings[name].origin == "environment",
            }
            for name in _SWITCHES
        ],
        "links": [{"id": id, "name": name} for id, name in manage.linked(workspace).items()],
        "sources": [_source(each) for each in sources.listing(workspace)],
        "stored": own and asdict(manage.contents(workspace)),
    }


def _source(source: sources.Binding) -> Values:
    return {
        "id": source.id,
        "path": source.path,
        "kind": source.kind,
        "personal": source.scope == "personal",
        "state": source.state,
        "records": source.pages,
        "first": source.first and local_day(source.first),
        "last": source.last and local_day(source.last),
    }


def _legacy(library: Library, given: Given) -> Values:
    files = [
        {
            "path": file.path,
            "state": file.state,
            "fault": file.fault,
            "sources": [
                _legacy_source(each) for each in file.sources[: tencentdb_sources.MOST_SHOWN]
            ],
            "more": len(file.sources) > tencentdb_sources.MOST_SHOWN,
        }
        for file in tencentdb_sources.listing(library.workspace)
    ]
    return {"files": files}


def _legacy_source(source: tencentdb_sources.Source) -> Values:
    return {
        "id": source.id,
        "key": source.session_key,
        "facts": source.facts,
        "messages": source.messages,
        "first": source.first and local_day(source.first),
        "last": source.last and local_day(source.last),
        "here": source.here,
        "projects": source.projects,
    }


VIEWS: dict[str, Callable[[Library, Given], Values]] = {
    "status": _status,
    "review": _review,
    "project": _project,
    "legacy": _legacy,
    # The library's own terms, such as kinds and states, in the words that the page has for them.
    "terms": lambda library, given: dict(catalog("zh")),
}
