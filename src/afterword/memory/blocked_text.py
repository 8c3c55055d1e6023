"""Refuses a write that contains a vault value or a purged text."""

from afterword.errors import SecretRefused
from afterword.records import Memory
from afterword.store.tables import Tables


def refuse_blocked_fields(tables: Tables, before: Memory | None, memory: Memory) -> None:
    """Raise SecretRefused if a new or changed field contains a blocked text.

    Unchanged fields are skipped, so a memory that had a value before the vault did can still be
    forgotten or moved.
    """
    old = _texts(before) if before else ()
    refuse_blocked_texts(tables, *(text for text in _texts(memory) if text not in old))


def refuse_blocked_texts(tables: Tables, *texts: str) -> None:
    """Raise SecretRefused if any of `texts` contains a vault value or a purged text."""
    if not (texts and any(map(tables.blocklist.current().matches, texts))):
        return
    from afterword.text.value_matcher import ValueMatcher  # Searches need not import it.

    for value, ref in tables.vault.values_to_redact().items():
        if any(map(ValueMatcher([value]).matches, texts)):
            raise SecretRefused(
                f"Not stored: it holds a value from the vault. Write → vault:{ref} instead."
            )
    raise SecretRefused(
        "Not stored: it holds a text that was purged, or was in the vault. Leave that out. The "
        "person can let it in again with `afterword purge --text --allow`."
    )


def _texts(memory: Memory) -> tuple[str, ...]:
    labels = (*memory.tags, *memory.triggers, *map(str, memory.anchors), memory.ref or "")
    return memory.text, memory.title, memory.quoted_text, *labels
