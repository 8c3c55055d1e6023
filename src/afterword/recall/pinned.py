"""Pinned memories, confirmed rules and the team's rules, which are injected into every session."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from afterword.recall.hits import build_hits
from afterword.recall.render import TEAM, frame_lines, hit_line
from afterword.recall.sources.portable_selection import team_rules
from afterword.recall.token_budget import Limit, fit
from afterword.records import Hit
from afterword.settings import Settings
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

OVER_BUDGET = "over budget"
"""The key under which a session's shown revisions record the over-budget warning."""

_MAX_IDS = 12


def pin_and_rule_hits(
    tables: Tables, view: Visibility, settings: Settings, shown: Mapping[str, str]
) -> tuple[list[Hit], str]:
    """Return the pins, rules and team's rules that fit `pinned_bytes`, and a warning of cuts."""
    memories = sorted(
        tables.memories.pins_and_rules(view),
        key=lambda each: (each.pinned, each.updated),
        reverse=True,
    )
    hits = build_hits(tables, [*memories, *team_rules(tables, view)], view, shown)
    fitted = fit(hits, Limit(bytes=settings.pinned_bytes), titles_only=settings.titles_only)
    whole = {hit.id for hit in fitted if settings.titles_only or not hit.is_title_only}
    cut = [hit.short_id for hit in hits if hit.id not in whole]
    if not cut:
        return fitted, ""
    more = f" and {len(cut) - _MAX_IDS:,} more" if len(cut) > _MAX_IDS else ""
    remedy = "`afterword pin` shows what to trim."
    if all(TEAM in hit.marks for hit in hits if hit.id not in whole):
        remedy = "these are the team's rules, so raise the setting or have the team trim them."
    return fitted, (
        f"Pinned memories and rules exceed pinned_bytes ({settings.pinned_bytes:,}). Left out or "
        f"cut to the title: {', '.join(cut[:_MAX_IDS])}{more}. memory_show reads them. Tell the "
        f"person: {remedy}"
    )


def line_size(hit: Hit, settings: Settings) -> int:
    """The size of the hit's rendered line in bytes, not counting transient labels."""
    stable = replace(hit, marks=tuple(label for label in hit.marks if label == "pinned"))
    return len(hit_line(stable, with_text=not settings.titles_only).encode()) + len("\n")


def framed_size(line_sizes: Iterable[int]) -> int:
    """The total size in bytes of these lines and their frame. Zero if there are no lines."""
    total = sum(line_sizes)
    return total and total + len(frame_lines([""]).encode()) - len("\n")
