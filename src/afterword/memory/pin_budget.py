"""Keeps pinned memories and rules within `pinned_bytes`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from afterword.errors import OverBudget
from afterword.memory.read_transaction import ReadTransaction
from afterword.recall.hits import build_hits
from afterword.recall.pinned import framed_size, line_size
from afterword.records import Hit, Kind, Memory
from afterword.settings import Settings
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.escaping import quoted

_MAX_SUGGESTIONS = 5

_PinnedHits = list[tuple[Memory, Hit]]


@dataclass(frozen=True)
class PinUsage:
    """The bytes that pinned memories and rules take in a session, and the limit."""

    used: int
    limit: int
    sizes: dict[Hit, int]
    """Largest first."""


def pin_usage(txn: ReadTransaction) -> PinUsage:
    """Return the budget usage of the caller's project and task."""
    pinned = txn.tables.memories.pins_and_rules(txn.view)
    return _usage(build_hits(txn.tables, pinned), txn.settings)


def _usage(hits: Iterable[Hit], settings: Settings) -> PinUsage:
    sizes = sorted(((hit, line_size(hit, settings)) for hit in hits), key=lambda each: -each[1])
    return PinUsage(framed_size(size for _, size in sizes), settings.pinned_bytes, dict(sizes))


class PinBudgetCheck:
    """Checks the net effect of a transaction's writes on the pin budget.

    Only the net effect counts, since a replacement adds before it retires. Nothing is measured
    until a pin or a rule is touched.
    """

    def __init__(
        self, tables: Tables, view: Visibility, settings_of: Callable[[str | None], Settings]
    ) -> None:
        self._tables = tables
        self._view = view
        self._settings_of = settings_of
        self._before: _PinnedHits | None = None

    def before_write(self, *revisions: Memory | None) -> None:
        """Take the baseline if needed. Call it before a write, with the old and new revision."""
        if self._before is None and any(x and (x.pinned or x.kind is Kind.RULE) for x in revisions):
            self._before = self._pinned_hits()

    def waive(self) -> None:
        """Exempt the writes so far. If they exceed the budget, sessions are warned."""
        self._before = None

    def check(self) -> None:
        """Raise OverBudget if the writes since the last check grew a session past its budget."""
        before, self._before = self._before, None
        if before is None:
            return
        after = self._pinned_hits()
        here = (self._view.project, self._view.task)
        for project, task in dict.fromkeys([here, *((x.project, x.task) for x, _ in after)]):
            settings, view = self._settings_of(project), Visibility(project, task)
            is_injected = project is not None and settings.mode != "off" and settings.pinned_bytes
            if project != self._view.project and not is_injected:
                continue
            old, new = (
                _usage((hit for memory, hit in each if view.covers(memory)), settings)
                for each in (before, after)
            )
            if new.used > max(new.limit, old.used):
                raise OverBudget(self._error_message(project, old, new))

    def _pinned_hits(self) -> _PinnedHits:
        memories = self._tables.memories.all_pins_and_rules()
        return list(zip(memories, build_hits(self._tables, memories), strict=True))

    def _error_message(self, project: str | None, old: PinUsage, new: PinUsage) -> str:
        where = ""
        if project and project != self._view.project:
            where = f" in the project {quoted(self._tables.projects.name(project) or '')}"
        remaining_ids = {hit.id for hit in new.sizes}
        lines = [
            f"\n[{hit.short_id}] {size:,} bytes: {quoted(hit.title)}"
            for hit, size in old.sizes.items()
            if hit.id in remaining_ids
        ]
        return (
            f"Not stored: pinned memories and rules would take {new.used:,} bytes{where}, and "
            f"pinned_bytes is {new.limit:,}. Shorten this one, or raise the setting."
            + (" Or shorten, unpin or forget one of these:" if lines else "")
            + "".join(lines[:_MAX_SUGGESTIONS])
        )
