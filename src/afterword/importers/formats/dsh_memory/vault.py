"""Imports dsh-memory's encrypted vault. No value appears in a report or an error message."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from afterword.errors import InvalidInput, Refused
from afterword.importers.idempotency import run_once
from afterword.importers.items import ImportIssue, ImportStep, Item
from afterword.memory import vault
from afterword.runtime.workspace import Workspace

FILE = "VAULT.md.enc"
_KEY_FILE = ".memory-vault.key"
_KEY_VARIABLE = "DSH_MEMORY_VAULT_KEY"


def items(folder: Path, content: str, workspace: Workspace) -> Iterator[Item]:
    lines = (line.strip() for line in content.splitlines())
    if not (token := "".join(line for line in lines if not line.startswith("#"))):
        return
    if workspace.caller.is_agent:
        yield ImportIssue(FILE, "only a person can import a vault")
        return
    try:
        entries = _decrypt(token, folder)
    except InvalidInput as error:
        yield ImportIssue(FILE, str(error), "failed")
        return
    for number, (ref, value) in enumerate(entries.items(), 1):
        # Report entries by number, since a ref can reveal its value.
        position = f"{FILE} entry {number}"
        yield ImportStep(
            position,
            "vault entries",
            run_once(partial(_store_entry, ref, value), FILE, ref, by_project=False),
        )


def _decrypt(token: str, folder: Path) -> dict[str, object]:
    from cryptography.fernet import Fernet, InvalidToken  # Slow to import.

    keys = [os.environ.get(_KEY_VARIABLE, "")]
    for directory in (folder.absolute().parent, folder, Path.home() / ".dsh"):
        with suppress(OSError, UnicodeDecodeError):
            if (directory / _KEY_FILE).is_file():
                keys.append((directory / _KEY_FILE).read_text(encoding="utf-8-sig"))
    remedy = f"put its key in {_KEY_VARIABLE}, or in {_KEY_FILE} beside the folder"
    if not any(key.strip() for key in keys):
        raise InvalidInput(f"the vault's key was not found; {remedy}")
    for key in keys:
        with suppress(InvalidToken, ValueError, RecursionError):
            if isinstance(entries := json.loads(Fernet(key.strip()).decrypt(token)), dict):
                return entries
    raise InvalidInput(f"the key does not open the vault, or the vault is damaged; {remedy}")


def _store_entry(ref: str, value: object, workspace: Workspace) -> bool:
    if not isinstance(value, str):
        raise InvalidInput("the value is not text; add it with `afterword vault set`")
    ref = vault.validate_ref(ref)
    with workspace.runtime.database.read() as tables:
        entry = tables.vault.all().get(ref)
        stored = tables.vault.open(entry) if entry else None
    if stored is None:
        vault.validate_entry(ref, value)
        with workspace.write(adds=True) as txn:
            vault.store(txn, ref, value, erase=False)  # An import must not purge anything.
        return True
    if stored != value:
        raise Refused(f"the vault has another value for {ref}; `afterword vault set` replaces it")
    return False
