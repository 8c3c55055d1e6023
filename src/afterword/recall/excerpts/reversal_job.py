"""Detects the reversals of the standing instructions in advance, and stores them."""

from collections.abc import Callable

from afterword.recall.excerpts import weights
from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.recall.excerpts.reversals import STEP_THRESHOLDS, later_statements, likely_links
from afterword.recall.semantic import Embedder
from afterword.store.database import Database
from afterword.store.history.reversal_links import Links
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

MAX_INSTRUCTIONS = 24


def refresh_reversals(
    database: Database, embedder: Embedder | None, should_stop: Callable[[], bool] = lambda: False
) -> bool:
    """Bring each project's stored reversals up to date, and return whether all now are.

    `should_stop` is asked before each search. Raises LibraryError.
    """
    with database.read() as tables:
        projects = tables.reversal_links.projects()
    for project in projects:
        view = Visibility(project)
        with database.read() as tables:
            index = ExcerptIndex(tables, view, lambda: embedder)
            if index.stored_reversals is not None:
                continue
            version = tables.reversal_links.version(project)
            if (found := _detect(tables, view, index, should_stop)) is None:
                return False
        links, until = found
        with database.write(durable=False) as tables:
            rules = weights.reversal_rules()
            tables.reversal_links.put(project, index.model, rules, links, version, until)
    return True


def _detect(
    tables: Tables, view: Visibility, index: ExcerptIndex, should_stop: Callable[[], bool]
) -> tuple[Links, float | None] | None:
    """Return the links of every chain, and when the first excerpt that they rest on expires."""
    links: dict[int, list[tuple[int, float]]] = {}
    expiries: list[float] = []
    pending = tables.excerpts.instructions(view, MAX_INSTRUCTIONS)
    for threshold in STEP_THRESHOLDS:
        earlier, pending = pending, {}
        for doc in earlier.keys() - links.keys():
            if should_stop():
                return None
            matches = list(later_statements(tables, view, index, doc, earlier[doc]))
            links[doc] = likely_links(matches)
            expiries += (x.excerpt.expires.timestamp() for x in matches if x.excerpt.expires)
            # Verdicts are applied when a chain is shown, so it may go through any of them.
            pending |= {x.doc: x.excerpt for x in matches if x.logit >= threshold}
    return None if index.has_missed_vectors else (links, min(expiries, default=None))
