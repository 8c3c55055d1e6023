"""Stores an imported history message: validates and redacts it, and skips a duplicate."""

from dataclasses import dataclass, field, replace

from afterword.errors import InvalidInput
from afterword.history.turn_recorder import truncation_gap
from afterword.importers.idempotency import can_reimport
from afterword.importers.links import Linker
from afterword.importers.native import fields
from afterword.importers.native.fields import Row
from afterword.importers.report import ImportReport
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Message, MessageMetadata, State
from afterword.store.history.messages import truncate_message
from afterword.store.history.metadata import clean_metadata, metadata_from_dict
from afterword.store.projects.deletions import DeletedRecords
from afterword.text.date_formats import parse_time
from afterword.text.escaping import replace_invalid_characters
from afterword.text.secrets import REDACTED, redact

_ROLES = {"user": "user", "human": "user", "assistant": "assistant"}
_MACHINE_ROLES = ("system", "developer", "tool", "function")


@dataclass(frozen=True)
class MessageRowWriter:
    """Writes the message rows of one batch."""

    report: ImportReport
    linker: Linker
    deleted: DeletedRecords | None
    """The records of deleted projects, if this import may restore them."""
    _written: dict[str, Message] = field(default_factory=dict)

    def write(self, txn: WriteTransaction, position: str, project: str, row: Row) -> str | None:
        """Store a message. Returns the reason if it is skipped."""
        raw_role = str(row["role"]).strip().lower()
        if raw_role in _MACHINE_ROLES:
            return "the role is neither user nor assistant"
        if (role := _ROLES.get(raw_role)) is None:
            raise InvalidInput("role must be user or assistant")
        for name in ("session", "time"):
            if row.get(name) is None:
                raise InvalidInput(f"a message needs a {name}")
        if not isinstance(row.get("text", ""), str):
            raise InvalidInput("text must be text")
        full_text = redact(
            txn.tables.blocklist.redact(replace_invalid_characters(row.get("text", "")))
        ).strip()
        if not full_text:
            return "the message is empty"
        text = truncate_message(full_text)
        session = fields.optional_label(row, "session") or ""
        time = parse_time(row["time"], "time")
        is_forgotten = str(row.get("state")).lower() == State.FORGOTTEN
        speaker, ref = fields.optional_label(row, "speaker"), fields.optional_label(row, "ref")
        # An import from before a project link derived its ids from one of the member projects.
        members = txn.tables.projects.members(project)
        parts = (session, role, ref, time.isoformat(), text)
        ids = [txn.tables.identity.digest(member, *parts) for member in members]
        external_id, sessions = replace_invalid_characters(str(row.get("id"))), txn.tables.sessions
        restored_id = (
            self._restored_message_id(txn, project, [external_id, *ids]) if "id" in row else None
        )
        earlier = txn.tables.messages.get(restored_id or external_id)
        ids = [restored_id] if restored_id else ids
        message = Message(
            id=next(iter(txn.tables.messages.known(ids)), ids[0]) if ids[1:] else ids[0],
            project=project,
            session=session,
            role="user" if role == "user" else "assistant",
            text=text,
            time=time,
            host=fields.optional_label(row, "host") or "import",
            speaker=speaker,
            ref=ref,
            state=State.FORGOTTEN if is_forgotten else State.LIVE,
            metadata=_metadata(txn, row),
        )
        message = txn.tables.blocklist.redact_message(message)
        existing = earlier if earlier and earlier.project == project else None
        # A message that was redacted since an earlier import has a different id now.
        may_have_duplicate = "id" in row or REDACTED in text
        if not existing and may_have_duplicate and (duplicate := sessions.duplicate_id(message)):
            # A local harvest may already have stored a message that another library exported.
            existing = txn.tables.messages.get(duplicate)
        if external_id in self.linker.evidence_ids:
            self.linker.local_ids[external_id] = (existing or message).id
        cutoffs = txn.tables.purge_cutoffs
        purge_cutoff = cutoffs.of_session_alone if restored_id else cutoffs.latest
        is_stored = existing is not None and existing.state is not State.PURGED
        if not is_stored and purge_cutoff(members, session) >= time.timestamp():
            return "purged earlier"
        if existing or not txn.tables.messages.add(message):
            existing = existing or txn.tables.messages.get(message.id)
            if existing and message.metadata and not txn.caller.is_agent:
                txn.tables.messages.update_metadata(existing.id, message.metadata)
            if existing is None or existing.id in self._written or not can_reimport(txn, existing):
                return "already in the library"
        self._written[(existing or message).id] = replace(existing or message, state=message.state)
        if text != full_text:
            self.report.record("altered", "the message was cut at 1 MiB", position)
            txn.tables.evidence.add_gap(truncation_gap(message))
        return None

    def finish(self, txn: WriteTransaction) -> None:
        """Record the batch's messages in the revision log, so that `undo` can revert them."""
        for state in (State.LIVE, State.FORGOTTEN):
            txn.set_message_state(
                [x for x in self._written.values() if x.state is state], state, "import"
            )

    def _restored_message_id(
        self, txn: WriteTransaction, project: str, ids: list[str]
    ) -> str | None:
        """Return the new id for a message that was deleted with its project under one of `ids`."""
        if (deleted := self.deleted) is None:
            return None
        purged = filter(None, (txn.tables.messages.get(x) for x in ids if x in deleted))
        return next((deleted.latest_id(x.id) for x in purged if x.project == project), None)


def _metadata(txn: WriteTransaction, row: Row) -> MessageMetadata | None:
    """Parse and redact `metadata`. None if invalid: other tools use that key for other data."""
    try:
        metadata = metadata_from_dict(row.get("metadata"))
    except ValueError:
        return None
    return clean_metadata(
        metadata, lambda text: redact(txn.tables.blocklist.redact(replace_invalid_characters(text)))
    )
