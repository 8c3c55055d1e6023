"""The TencentDB retriever. The database reader is imported only if a source is bound."""

import time
from dataclasses import replace

from afterword.recall.query import Query
from afterword.recall.scoring import Candidate
from afterword.records import LegacyRecord
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.date_ranges import Period

AUTOMATIC_SECONDS = 1.0
EXPLICIT_SECONDS = 4.0


class LegacyLane:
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
        period: Period | None = None,
        *,
        automatic: bool = False,
    ) -> tuple[list[Candidate], list[Candidate]]:
        """Return the top facts and the top messages. If `automatic`, only the person's messages."""
        if not (query.text or period) or not (bound := tables.legacy.in_view(view)):
            return [], []
        from afterword.recall.sources import tencentdb_search

        deadline = time.monotonic() + self._seconds
        found, self.size, self.faults = tencentdb_search.search(
            bound, query, limit, period, deadline, automatic=automatic
        )
        self._seconds = deadline - time.monotonic()
        facts: list[Candidate] = []
        messages: list[Candidate] = []
        for each in found:
            assert isinstance(each.record, LegacyRecord)
            in_project = replace(each, record=replace(each.record, project=view.project))
            (messages if each.record.role else facts).append(in_project)
        return facts[:limit], messages[:limit]
