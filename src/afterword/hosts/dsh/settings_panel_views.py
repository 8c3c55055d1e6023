"""The Settings section's read-only views. `bundle/section/types.d.ts` declares their types."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from afterword.api.browse import ReviewItem
from afterword.api.library import Library
from afterword.api.projects import ProjectListing
from afterword.api.sources import FolderBinding, TencentDBSource
from afterword.api.truth import Difference
from afterword.records import Hit, last_day, local_day
from afterword.settings import OPTIONS
from afterword.text.diff import word_diff
from afterword.text.titles import starts_with_title, truncate
from afterword.web.i18n import catalog
from afterword.web.params import RequestParams
from afterword.web.views.projects import MAX_TENCENTDB_SOURCES

_SHOWN_SETTINGS = ("mode", "capture", "auto_recall", "show_recall", "strict", "titles_only")
_PREVIEW_CHARACTERS = 400

Values = dict[str, Any]


def _status(library: Library, arguments: RequestParams) -> Values:
    status = library.status()
    listing = ProjectListing([], None) if status.fault else library.projects.listing()
    has_project = library.projects.is_chosen()
    return {
        "state": status.state,
        "fault": status.fault,
        "library": status.library,
        "project": {"id": listing.current, "name": status.project} if has_project else None,
        "projects": [{"id": id, "name": name} for id, name in listing.names.items()],
        "mode": status.mode,
        "memories": status.memories,
        "messages": status.messages,
        "pending": status.pending,
        "model": asdict(status.model),
        "sync": status.sync and f"{status.sync.summary} {status.sync.failure or ''}".strip(),
    }


def _review(library: Library, arguments: RequestParams) -> Values:
    page = library.browse.queue(arguments.page)
    return {"cases": [_review_item(x) for x in page.items], "page": page.number, "last": page.last}


def _review_item(item: ReviewItem) -> Values:
    memory, hit = item.memory, item.hit
    return {
        "id": hit.id,
        "revision": hit.revision,
        "beside": item.beside,
        "consequences": item.consequences,
        "action": memory.proposal.action if memory.proposal else "add",
        "title": "" if starts_with_title(hit.text, hit.title) else hit.title,
        "text": hit.text,
        "kind": hit.kind,
        "personal": hit.scope == "personal",
        "marks": hit.marks,
        "host": memory.provenance.host,
        "date": hit.date,
        "until": memory.expires and last_day(memory.expires),
        "skill": memory.skill,
        "words": [*memory.tags, *memory.triggers],
        "changes": [_change(x) for x in item.changes if not _is_derived_title(x, hit)],
        "replaces": [_preview(x) for x in item.replaces],
        "rivals": [_preview(x) for x in item.rivals],
        "similar": [_preview(x) for x in item.similar],
        "evidence": [_preview(x) for x in item.evidence],
    }


def _is_derived_title(change: Difference, hit: Hit) -> bool:
    """Whether the change is to a title that only repeats the start of the text."""
    return change.field == "title" and starts_with_title(hit.text, change.after)


def _change(change: Difference) -> Values:
    whole = [("del", change.before), ("ins", change.after)]
    pieces = word_diff(change.before, change.after) if change.field == "text" else whole
    return {"field": change.field, "pieces": [piece for piece in pieces if piece[1]]}


def _preview(hit: Hit) -> str:
    return truncate(hit.text, _PREVIEW_CHARACTERS)


def _project(library: Library, arguments: RequestParams) -> Values:
    settings = {each.name: each for each in library.settings.listing()}
    is_stored = library.projects.listing().has_current
    return {
        "switches": [
            {
                "name": name,
                "value": settings[name].value,
                "choices": list(OPTIONS[name].choices or ()),
                "fixed": settings[name].origin == "environment",
            }
            for name in _SHOWN_SETTINGS
        ],
        "links": [{"id": id, "name": name} for id, name in library.projects.linked().items()],
        "sources": [_source(each) for each in library.sources.folders()],
        "stored": asdict(library.projects.contents()) if is_stored else None,
    }


def _source(source: FolderBinding) -> Values:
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


def _tencentdb(library: Library, arguments: RequestParams) -> Values:
    files = [
        {
            "path": file.path,
            "state": file.state,
            "fault": file.fault,
            "sources": [_tencentdb_source(each) for each in file.sources[:MAX_TENCENTDB_SOURCES]],
            "more": len(file.sources) > MAX_TENCENTDB_SOURCES,
        }
        for file in library.sources.tencentdb_files()
    ]
    return {"files": files}


def _tencentdb_source(source: TencentDBSource) -> Values:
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


VIEWS: dict[str, Callable[[Library, RequestParams], Values]] = {
    "status": _status,
    "review": _review,
    "project": _project,
    "legacy": _tencentdb,
    # The review page's Chinese translations of terms such as kinds and states.
    "terms": lambda library, arguments: dict(catalog("zh")),
}
