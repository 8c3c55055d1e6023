"""Merges concurrent edits of a memory that differ only in their triggers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from afterword.errors import InvalidInput, Refused
from afterword.memory.validation import validate_fields
from afterword.memory.write_transaction import system_transaction
from afterword.settings import Settings
from afterword.store.revision_log import MERGE_TRIGGERS
from afterword.store.tables import Tables


def merge_triggers(tables: Tables, settings: Settings) -> None:
    """End each such conflict with a revision that is the same on any device that makes it."""
    for memory in filter(None, map(tables.memories.get, sorted(tables.forks.memory_ids()))):
        if memory.is_active and (fork := tables.forks.in_triggers_only(memory.id)):
            txn = system_transaction(tables, memory.project, settings)
            # A result that breaks a write rule stays a conflict for the person.
            with suppress(Refused, InvalidInput), tables.savepoint():
                fields = validate_fields({"triggers": _three_way(fork.base, fork.heads)})
                txn.save(replace(memory, triggers=tuple(fields["triggers"])), MERGE_TRIGGERS)


def _three_way(base: Sequence[str], heads: Sequence[Sequence[str]]) -> list[str]:
    """Keep what any head added, and drop what any head removed."""
    union = dict.fromkeys(each for head in heads for each in head)
    return [x for x in union if x not in base or all(x in head for head in heads)]
