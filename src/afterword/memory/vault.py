"""Secrets that memories point to, as `→ vault:<ref>`. One vault serves every project."""

import re
import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from afterword.errors import InvalidInput, NotFound, Refused
from afterword.memory import writes
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.validation import MAX_TEXT_BYTES
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Record, State
from afterword.store.tables import Tables
from afterword.store.vault import EncryptedEntry
from afterword.text.escaping import replace_invalid_characters
from afterword.text.plurals import counted
from afterword.text.secrets import find_secrets
from afterword.text.value_matcher import MIN_VALUE_CHARS, ValueMatcher

if TYPE_CHECKING:
    from afterword.memory.purge_text import Occurrence
    from afterword.store.purge.scan import Prescan

MAX_REF_CHARACTERS = 200
_END_OF_REF = r"(?![./_~-]?[A-Za-z0-9])"
_MAX_COPIES_NAMED = 10
# Such as "postgres", which older records are likely to contain for another reason.
_ORDINARY_WORD = "[A-Za-z][a-z]{,11}"


@dataclass(frozen=True)
class VaultOutcome:
    """The result of storing a value in the vault."""

    status: Literal["stored", "replaced"]
    ref: str
    pointer: str
    copies: tuple[str, ...]
    """The short ids of older records that still contain the value."""
    note: str | None
    erased: "tuple[Occurrence, ...]" = ()


def find_entry(tables: Tables, ref: str) -> EncryptedEntry:
    if entry := tables.vault.all().get(validate_ref(ref)):
        return entry
    # The message omits the ref, in case a secret was passed instead of it.
    raise NotFound("The vault has no entry of that name. `afterword vault list` shows them.")


def visible_refs(txn: ReadTransaction) -> list[str]:
    """Return the refs that the caller may see: for an agent, those that memories point to."""
    refs = sorted(txn.tables.vault.all())
    if not txn.caller.is_agent:
        return refs
    text = "\n".join(x.text for x in txn.tables.memories.recallable(txn.view))
    return [ref for ref in refs if re.search(rf"vault: ?{re.escape(ref)}{_END_OF_REF}", text)]


def store(
    txn: WriteTransaction,
    ref: str,
    value: str,
    *,
    erase: bool | None,
    prescan: "Prescan | None" = None,
) -> VaultOutcome:
    """Store an entry that `validate_entry` accepted, and deal with older copies of its value."""
    from afterword.memory import purge_text  # A hook only reads the vault.

    tables, needle = txn.tables, search_text(value)
    is_known = ref in tables.vault.all()
    if is_known and txn.caller.is_agent:
        raise Refused(
            f"The vault already has {ref}, and only the person can replace it. Choose "
            "another ref, or ask them to run `afterword vault set`."
        )
    tables.vault.put(ref, value, txn.stamp)
    erases = not (txn.caller.is_agent or erase is False) and (erase or _is_secret(value))
    erased = purge_text.erase(tables, needle, txn.stamp, prescan) if needle and erases else []
    copies = (
        _remaining_copies(txn, ValueMatcher([needle]), prescan) if needle and not erases else ()
    )
    status: Literal["stored", "replaced"] = "replaced" if is_known else "stored"
    return VaultOutcome(
        status, ref, f"→ vault:{ref}", copies, _warning(needle, copies), tuple(erased)
    )


def validate_entry(ref: str, value: str) -> str:
    """Validate a ref and its value, and return the normalized ref."""
    ref = validate_ref(ref)
    _check_value(value)
    if find_secrets(ref) or ((needle := search_text(value)) and needle in ref):
        raise InvalidInput("Not stored: the ref holds a secret. Use a name, like staging/db.")
    return ref


def validate_ref(text: str) -> str:
    """Validate and normalize a ref. Also accepts a whole `→ vault:<ref>` pointer."""
    ref = unicodedata.normalize("NFC", text).strip()
    ref = ref.removeprefix("→").strip().removeprefix("vault:").strip()
    if not (0 < len(ref) <= MAX_REF_CHARACTERS and ref.isprintable()):
        raise InvalidInput(
            f"A ref is a name of 1 to {MAX_REF_CHARACTERS} printable characters, like staging/db."
        )
    return ref


def _check_value(value: str) -> None:
    if not value.strip():
        raise InvalidInput("Not stored: the value is empty. Give it at the prompt or on stdin.")
    if "\0" in value or replace_invalid_characters(value) != value:
        raise InvalidInput("Not stored: the value is not text. Encode it, for example as Base64.")
    if len(value.encode()) > MAX_TEXT_BYTES:
        raise InvalidInput("Not stored: the value is over 64 KiB. Remember where the file is.")


def search_text(value: str) -> str | None:
    """Return the text to look for in records, or None if it is so short as to match by chance."""
    return value.strip() if len(value.strip()) >= MIN_VALUE_CHARS else None


def _is_secret(value: str) -> bool:
    return not re.fullmatch(_ORDINARY_WORD, value.strip())


def _remaining_copies(
    txn: WriteTransaction, matcher: ValueMatcher, prescan: "Prescan | None"
) -> tuple[str, ...]:
    """Return the short ids of the records that contain the value.

    An agent cannot erase them, so for an agent the live messages among them are forgotten.
    """
    from afterword.store.purge import redaction

    tables = txn.tables
    found = redaction.find(tables, matcher, prescan)
    records: list[Record] = [*filter(None, map(tables.memories.get, found.bodies))]
    records += found.messages
    if txn.caller.is_agent:
        records = [each for each in records if txn.view.covers(each)]
        live = (x for x in found.messages if x in records and x.state is State.LIVE)
        writes.forget_messages(txn, [each.id for each in live])
    return tuple(tables.short_id(each.id) for each in records)


def _warning(needle: str | None, copies: tuple[str, ...]) -> str | None:
    if needle is None:
        return (
            f"A value of under {MIN_VALUE_CHARS} characters is not kept out of history and "
            "memories, since it would match by chance."
        )
    if not copies:
        return None
    return (
        f"The value is also in {counted(len(copies), 'earlier record')}: "
        f"{', '.join(copies[:_MAX_COPIES_NAMED])}. The person can erase it everywhere with "
        "`afterword purge --text`."
    )
