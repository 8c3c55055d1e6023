"""The API for organizing memory: merging, deduplication, the pin budget and script search."""

from collections.abc import Sequence
from typing import Unpack

from afterword.api.access import Facade, open_to_agents
from afterword.api.script_search import Assets, find_assets
from afterword.memory import merge
from afterword.memory.dedupe_job import deduplicate_library
from afterword.memory.pin_budget import PinUsage, pin_usage
from afterword.memory.validation import Fields, validate_fields
from afterword.records import Outcome
from afterword.store.projects.locate import NO_LOCATION, locate_project


class Tidy(Facade):
    """The object behind `Library.tidy`.

    To attach or pin a memory, use `Library.update` with `parent` or `pinned`.
    """

    @open_to_agents
    def merge(
        self, ids: Sequence[str], text: str | None = None, **fields: Unpack[Fields]
    ) -> Outcome:
        """Replace memories by one that has all their labels and children. `undo` reverts it."""
        values = validate_fields({"text": text, **fields})
        with self._workspace.write(adds=True) as txn:
            return merge.merge(txn, ids, values)

    @open_to_agents
    def fold(self) -> None:
        """Deduplicate now. Imports, harvests, links and engines do so automatically."""
        deduplicate_library(self._workspace.runtime.database, self._workspace.runtime.layers)

    @open_to_agents
    def budget(self) -> PinUsage:
        """Return how much of `pinned_bytes` a session here uses, and for which memories."""
        with self._workspace.read() as txn:
            return pin_usage(txn)

    @open_to_agents
    def check_assets(self, keywords: str) -> Assets:
        """Find scripts and skills that may already do the job. It reads files, not the library."""
        location = self._workspace.at
        root = (
            None
            if location is NO_LOCATION
            else (location and location.root) or locate_project(self._workspace.cwd).root
        )
        return find_assets(keywords, root)
