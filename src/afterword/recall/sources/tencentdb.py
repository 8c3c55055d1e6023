"""The TencentDB retriever. The database reader is imported only if a source is bound."""

import time
from dataclasses import replace

from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord
from afterword.records import TencentDBRecord
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.date_ranges import DateRange

AUTOMATIC_SECONDS = 1.0
EXPLICIT_SECONDS = 4.0


class TencentDBRetriever:
    """Searches the bound TencentDB databases for one request, within a time budget."""

    def __init__(self, seconds: float) -> None:
        """`seconds` is the total for all files and all calls."""
        self._seconds = seconds
        self.size = 0
        """How many rows were searched."""
        self.faults: list[str] = []

    def ranked(
        self,
        tables: Tables,
        view: Visibility,
        query: Query,
        limit: int,
        date_range: DateRange | None = None,
        *,
        automatic: bool = False,
    ) -> tuple[list[ScoredRecord], list[ScoredRecord]]:
        """Return the top facts and the top messages. If `automatic`, only the person's messages."""
        if not (query.text or date_range) or not (bound := tables.tencentdb_bindings.in_view(view)):
            return [], []
        from afterword.recall.sources import tencentdb_search

        deadline = time.monotonic() + self._seconds
        found, self.size, self.faults = tencentdb_search.search(
            bound, query, limit, date_range, deadline, automatic=automatic
        )
        self._seconds = deadline - time.monotonic()
        facts: list[ScoredRecord] = []
        messages: list[ScoredRecord] = []
        for each in found:
            assert isinstance(each.record, TencentDBRecord)
            in_project = replace(each, record=replace(each.record, project=view.project))
            (messages if each.record.role else facts).append(in_project)
        return facts[:limit], messages[:limit]
