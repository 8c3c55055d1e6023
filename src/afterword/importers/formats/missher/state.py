"""Loads Missher's `state.db` or its export into one data model."""

import base64
import hashlib
import hmac
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from afterword.errors import InvalidInput
from afterword.importers.parsing import Fields, normalize_fields

KEY_FILE = "key.bin"
_KEY_BYTES = 32


@dataclass(frozen=True)
class MissherKey:
    """Missher's secret key, which hashes folder paths and encrypts session keys."""

    secret: bytes = field(repr=False)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        path = folder / KEY_FILE
        with suppress(OSError):
            if path.is_file() and path.stat().st_size == _KEY_BYTES:
                return cls(path.read_bytes())
        return None

    @property
    def check(self) -> str:
        """The key check value, which the database stores to identify its key."""
        return self._digest("missher-memory:key-check")

    def alias(self, folder: Path) -> str:
        """Return the HMAC by which Missher identifies a folder."""
        return self._digest(f"missher-memory:cwd\0{unicodedata.normalize('NFC', str(folder))}")

    def session_key(self, ciphertext: object) -> str:
        """Decrypt a binding's session key. Raises InvalidInput."""
        from cryptography.exceptions import InvalidTag  # Slow to import.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        with suppress(ValueError, InvalidTag):
            nonce, data, tag = map(base64.b64decode, str(ciphertext).removeprefix("v1:").split(":"))
            return AESGCM(self.secret).decrypt(nonce, data + tag, None).decode()
        raise InvalidInput("it cannot be decrypted; bind that source with `afterword source`")

    def _digest(self, text: str) -> str:
        return hmac.new(self.secret, text.encode(errors="replace"), hashlib.sha256).hexdigest()


@dataclass
class MissherProject:
    """A Missher project, with its folder hashes, settings and bindings."""

    name: str
    short_hash: str
    aliases: set[str] = field(default_factory=set)
    settings: Fields = field(default_factory=dict)
    bindings: list[Fields] = field(default_factory=list)


@dataclass
class MissherState:
    """The contents of a database or export. Each row is paired with its source position."""

    key: MissherKey | None
    projects: dict[str, MissherProject]
    memories: list[tuple[str, Fields]]
    capsules: list[tuple[str, Fields]]
    candidates: list[tuple[str, Fields]]
    is_export: bool = False


def from_tables(tables: Mapping[str, Iterable[Fields]], key: MissherKey | None) -> MissherState:
    """Load the database's tables. A key that fails the key check is discarded."""
    rows = {name: [normalize_fields(row) for row in each] for name, each in tables.items()}
    checks = [x.get("value") for x in rows.get("metadata", []) if x.get("key") == "key_check"]
    projects = {str(x.get("projectkey")): _project(x) for x in rows["projects"]}
    for table in ("project_aliases", "settings", "bindings"):
        for row in rows.get(table, []):
            if (project := projects.get(str(row.get("projectkey")))) is None:
                continue
            if table == "settings":
                project.settings = row
            elif table == "bindings":
                project.bindings.append(row)
            else:
                project.aliases.add(str(row.get("aliashash")))

    def positioned_rows(table: str) -> list[tuple[str, Fields]]:
        return [(f"{table} row {n}", row) for n, row in enumerate(rows.get(table, []), 1)]

    return MissherState(
        key if key and checks in ([], [key.check]) else None,
        projects,
        positioned_rows("approved_memories"),
        positioned_rows("memory_capsules"),
        positioned_rows("candidates"),
    )


def from_export(document: object, key: MissherKey | None) -> MissherState:
    """Load a parsed export. Raises InvalidInput."""
    export = normalize_fields(document)
    if export.get("schemaversion") not in (1, "1"):
        raise InvalidInput("Only a Missher export of schemaVersion 1 can be read. Name state.db.")
    if not (project_row := normalize_fields(export.get("project"))):
        raise InvalidInput("The Missher export names no project. Export it again.")
    project, project_key = _project(project_row), str(project_row.get("projectkey"))
    project.settings = {"updatedat": export.get("exportedat"), **project_row}

    def positioned_rows(name: str) -> list[tuple[str, Fields]]:
        if not isinstance(rows := export.get(name.lower()) or [], list):
            raise InvalidInput(f"The Missher export's {name} is not a list. Export it again.")
        project_field = {"projectkey": project_key}
        return [
            (f"{name} item {n}", {**normalize_fields(row), **project_field})
            for n, row in enumerate(rows, 1)
        ]

    memories, candidates = positioned_rows("approvedMemories"), positioned_rows("candidates")
    return MissherState(key, {project_key: project}, memories, [], candidates, is_export=True)


def _project(row: Fields) -> MissherProject:
    return MissherProject(
        str(row.get("basename") or "unnamed"), str(row.get("shorthash") or "").lower()
    )
