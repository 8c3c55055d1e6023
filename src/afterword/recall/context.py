"""Assembles what automatic recall injects for one prompt."""

from collections.abc import Mapping

from afterword.recall.gate import worth_injecting
from afterword.recall.hits import hits_of
from afterword.recall.query import Query
from afterword.recall.render import Budget, fit, framed
from afterword.records import Context, Hit
from afterword.settings import Settings
from afterword.store.tables import Tables
from afterword.store.view import View


def assemble(
    tables: Tables, view: View, settings: Settings, query: Query | None, shown: Mapping[str, str]
) -> Context:
    """Pinned memories and rules, then what `query` needs.

    `shown` maps the ids that the session already has to their revisions.
    """

    def is_new(hit: Hit) -> bool:
        return shown.get(hit.id) != hit.revision

    # Those already shown keep their share of the budget, or the rest would trickle in behind them.
    standing = sorted(
        tables.memories.standing(view), key=lambda each: (each.pinned, each.updated), reverse=True
    )
    standing_lines = fit(
        hits_of(tables, standing),
        Budget(len(standing), settings.pinned_bytes),
        titles_only=settings.titles_only,
    )
    lines = {hit: line for hit, line in standing_lines.items() if is_new(hit)}
    if query is not None:
        taken = {hit.id for hit in standing_lines}
        needed = [x for x in worth_injecting(tables, view, query) if x.record.id not in taken]
        lines |= fit(
            filter(is_new, hits_of(tables, needed[: settings.recall_limit])),
            Budget(settings.recall_limit, settings.recall_bytes, settings.recall_tokens),
            titles_only=settings.titles_only,
        )
    return Context("found" if lines else "no match", framed([*lines.values()]), tuple(lines))
