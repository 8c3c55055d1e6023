"""Assembles what automatic recall injects for one prompt."""

from collections.abc import Mapping

from afterword.recall.gate import worth_injecting
from afterword.recall.hits import hits_of
from afterword.recall.legacy_lane import LegacyLane
from afterword.recall.query import Query
from afterword.recall.render import Budget, fit, framed
from afterword.recall.standing import OVER_BUDGET, standing_lines
from afterword.records import Context, Hit
from afterword.settings import Settings
from afterword.store.tables import Tables
from afterword.store.view import View


def assemble(
    tables: Tables,
    view: View,
    settings: Settings,
    query: Query | None,
    shown: Mapping[str, str],
    legacy: LegacyLane | None = None,
) -> Context:
    """Pinned memories and rules, then what `query` needs.

    `shown` maps the ids that the session already has to their revisions.
    """

    def is_new(hit: Hit) -> bool:
        return shown.get(hit.id) != hit.revision

    # Those already shown keep their share of the budget, or the rest would trickle in behind them.
    standing, warning = standing_lines(tables, view, settings, shown)
    lines = {hit: line for hit, line in standing.items() if is_new(hit)}
    retrieved = None
    if query is not None:
        taken = {hit.id for hit in standing}
        passed = worth_injecting(tables, view, query, legacy)
        retrieved = {x.record.id: x.why for x in passed}
        needed = [x for x in passed if x.record.id not in taken]
        lines |= fit(
            filter(is_new, hits_of(tables, needed[: settings.recall_limit], view, shown)),
            Budget(settings.recall_limit, settings.recall_bytes, settings.recall_tokens),
            titles_only=settings.titles_only,
        )
    warning = "" if shown.get(OVER_BUDGET) == warning else warning
    text = "\n".join(filter(None, [framed([*lines.values()]), warning]))
    faults = tuple(legacy.faults) if legacy else ()
    return Context("found" if lines else "no match", text, tuple(lines), warning, retrieved, faults)
