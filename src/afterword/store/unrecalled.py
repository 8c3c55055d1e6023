"""Queries for the memories that a project's recall does not search."""

import json
from collections.abc import Mapping

from afterword.store.tables import Tables
from afterword.store.visibility import IN_SCOPE, IS_ACTIVE, IS_RECALLABLE, Visibility


def unrecalled_sizes(tables: Tables, view: Visibility) -> Mapping[int, int]:
    """Like `Memories.sizes`, for this project's other memories and other projects' live ones."""
    # A candidate that expired or was withdrawn unreviewed never was a memory.
    was_memory = "(trust != 'pending' OR state = 'live' AND coalesce(expires > :now, true))"
    is_elsewhere = IS_ACTIVE.replace(IN_SCOPE, "project NOT NULL")

    def read() -> dict[int, int]:
        docs, sizes = tables.connection.execute(
            f"""SELECT json_group_array(doc), json_group_array(size) FROM memories
                WHERE doc NOT NULL AND ({IS_RECALLABLE}) IS NOT true
                AND ({IN_SCOPE} AND {was_memory} OR {is_elsewhere})""",
            view.bindings,
        ).get
        return dict(zip(json.loads(docs), json.loads(sizes), strict=True))

    return tables.cache.get("unrecalled", (view, tables.memories.version()), read)
