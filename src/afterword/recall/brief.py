"""Says where a project was left."""

from collections.abc import Container

from afterword.recall.hits import hits_of
from afterword.recall.render import Budget, fit, framed, hit_line
from afterword.records import Context, Hit, Kind
from afterword.settings import Settings
from afterword.store.tables import Tables
from afterword.store.view import View

# In order of their claim on the budget.
_PARTS = {Kind.PROGRESS: 2, Kind.NEXT: 5, Kind.FAILURE: 3}


def brief(tables: Tables, view: View, settings: Settings, shown: Container[str]) -> Context:
    """The latest progress, the open next steps and the approaches that failed."""
    memories = [
        x for kind, most in _PARTS.items() for x in tables.memories.latest(view, kind, most)
    ]
    hits = hits_of(tables, [x for x in memories if x.id not in shown], view)
    # 0 only keeps it out of sessions. A person can still ask for it.
    budget = Budget(len(hits), settings.brief_bytes or Settings().brief_bytes)
    # Every title gets its place before any text takes the room of the others.
    lines: dict[Hit, str] = fit(hits, budget, titles_only=True)
    for hit in () if settings.titles_only else lines:
        if budget.allows([*{**lines, hit: hit_line(hit)}.values()]):
            lines[hit] = hit_line(hit)
    return Context("found" if lines else "no match", framed([*lines.values()]), tuple(lines))
