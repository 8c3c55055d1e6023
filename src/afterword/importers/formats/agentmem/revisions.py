"""Reads, verifies and orders the revision files of one memory in an agentmem repository."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput

_SCHEMA = "portable-memory-revision/v1alpha1"
# In the order in which they are hashed.
_KEYS = (
    "schema_version",
    "memory_id",
    "revision_id",
    "parent_revision_id",
    "action",
    "status",
    "kind",
    "scope_kind",
    "scope_value",
    "evidence_basis",
    "text_sha256",
    "requires_explicit_rule_change_approval",
    "rule_change_authorization",
    "privacy",
)
_MAX_BYTES = 256 * 1024
_RESTORE_REMEDY = "restore the memory's folder from Git"


@dataclass(frozen=True)
class AgentmemRevision:
    """A verified revision file."""

    path: Path
    header: dict[str, Any]
    text: str | None
    """None for a revocation."""

    @property
    def id(self) -> str:
        return str(self.header["revision_id"])

    @property
    def scope(self) -> tuple[str, str]:
        return str(self.header.get("scope_kind")), str(self.header.get("scope_value"))


def read_chain(folder: Path) -> list[AgentmemRevision]:
    """Return a memory's revisions, oldest first.

    Any invalid file raises InvalidInput for the whole chain, since it may be a revocation.
    """
    if folder.is_symlink():
        raise InvalidInput("it is a link; name the repository that holds the files")
    revisions = [_read(path) for path in sorted(folder.glob("[!.]*.md"))]
    children = {str(each.header.get("parent_revision_id") or ""): each for each in revisions}
    if len(children) < len(revisions):
        raise InvalidInput("its revisions have forked; settle that in agentmem")
    chain: list[AgentmemRevision] = []
    while child := children.pop(chain[-1].id if chain else "", None):
        chain.append(child)
    if children or not chain:
        raise InvalidInput(f"one of its revisions is missing; {_RESTORE_REMEDY}")
    root = chain[0]
    identity = {
        "version": "memory-identity/v1alpha1",
        "redacted_text_sha256": root.header.get("text_sha256"),
        "scope": dict(zip(("kind", "value"), root.scope, strict=True)),
    }
    expected = f"memory-{_sha256(_go_json(identity))}", root.scope
    if any((each.header.get("memory_id"), each.scope) != expected for each in chain):
        raise InvalidInput(f"its id does not match its first text and its scope; {_RESTORE_REMEDY}")
    if any(each.text is None for each in chain[:-1]):
        raise InvalidInput(f"a revision follows its revocation; {_RESTORE_REMEDY}")
    return chain


def _read(path: Path) -> AgentmemRevision:
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise InvalidInput(
            f"a revision is a link, or no file of at most 256 KiB; {_RESTORE_REMEDY}"
        )
    try:
        content = path.read_bytes().decode("utf-8-sig")
        _, head, body = re.split(r"(?m)^---[ \t]*\r?(?:\n|\Z)", content, maxsplit=2)
        pairs = (line.split(":", 1) for line in head.split("\n") if line.strip())
        header = {key.strip().lower(): json.loads(value) for key, value in pairs}
    except (ValueError, RecursionError):
        raise InvalidInput(f"a revision is not UTF-8 with a header; {_RESTORE_REMEDY}") from None
    if header.get("schema_version") != _SCHEMA:
        raise InvalidInput(f"a revision is not of {_SCHEMA}, the only version that can be read")
    hashed = {key: header[key] for key in _KEYS if key in header} | {"revision_id": ""}
    if header.get("revision_id") != f"portable-revision-{_sha256(_go_json(hashed))}":
        raise InvalidInput(f"a revision's header does not match its hash; {_RESTORE_REMEDY}")
    if header.get("status") == "revoked":
        return AgentmemRevision(path, header, None)
    # Git and editors change line endings and trailing whitespace, so try variants against the hash.
    for text in (body, body.replace("\r\n", "\n"), "\n".join(map(str.rstrip, body.split("\n")))):
        for variant in (text, text.strip(), f"{text.strip()}\n"):
            if _sha256(variant) == header.get("text_sha256"):
                return AgentmemRevision(path, header, variant)
    raise InvalidInput(f"a revision's text does not match its hash; {_RESTORE_REMEDY}")


def _go_json(value: object) -> str:
    """Serialize to compact JSON, with the escapes that Go's encoder uses."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return re.sub("[<>&\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
