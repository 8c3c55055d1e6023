"""Rewrites a library or a snapshot, so that its pages keep no purged bytes."""

import apsw


def rebuild_and_vacuum(connection: apsw.Connection) -> None:
    """Rebuild the term indexes and VACUUM, so that no deleted text remains in any page."""
    for index in ("memory_terms", "message_terms", "passage_terms", "excerpt_terms"):
        connection.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
    connection.execute("VACUUM")
