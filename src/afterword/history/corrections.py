"""Corrects stored messages after their session log has been parsed again."""

from dataclasses import dataclass, field, replace

from afterword.history.candidates import is_from_person
from afterword.memory import purge, writes
from afterword.memory.write_transaction import WriteTransaction, system_transaction
from afterword.records import Message, MessageMetadata, State
from afterword.store.revision_log import SUGGEST


@dataclass
class Corrections:
    """Pending changes by message id: metadata to merge, and messages to supersede or purge."""

    metadata: dict[str, MessageMetadata] = field(default_factory=dict)
    misparsed: set[str] = field(default_factory=set)
    private: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.metadata or self.misparsed or self.private)

    def apply(self, txn: WriteTransaction) -> None:
        tables = txn.tables
        by_project: dict[str, list[str]] = {}
        for message in filter(None, map(tables.messages.get, sorted(self.private))):
            if message.state is not State.PURGED:
                by_project.setdefault(message.project, []).append(message.id)
        for project, ids in by_project.items():
            purge.purge_messages(system_transaction(tables, project, txn.settings), ids)
        tables.messages.supersede(self.misparsed)
        for message_id, metadata in self.metadata.items():
            if stored := tables.messages.get(message_id):
                redacted = tables.blocklist.redact_message(
                    replace(stored, text="", metadata=metadata)
                )
                tables.messages.update_metadata(message_id, redacted.metadata or metadata)
        disqualified = (key for key, x in self.metadata.items() if x.is_rewound or x.is_scripted)
        _withdraw_candidates(txn, {*self.misparsed, *disqualified})


def _withdraw_candidates(txn: WriteTransaction, ids: set[str]) -> None:
    """Forget the candidates and notes from these messages that have no valid evidence left.

    The action is SUGGEST, which `undo` skips.
    """
    for candidate in txn.tables.memories.derived_from(ids) if ids else ():
        evidence = map(txn.tables.messages.get, candidate.evidence)
        is_valid = _is_current if candidate.is_distilled else _is_persons
        if not any(map(is_valid, filter(None, evidence))):
            writes.withdraw(txn, candidate.id, SUGGEST)


def _is_persons(message: Message) -> bool:
    return message.state is State.LIVE and is_from_person(message.role, message.metadata)


def _is_current(message: Message) -> bool:
    return message.state is State.LIVE and not (message.metadata and message.metadata.is_rewound)
