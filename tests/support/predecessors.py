"""Made-up files of the predecessor plugins, written from the descriptions of their formats."""

import base64
import hashlib
import hmac
import json
import os
import sqlite3
from contextlib import closing

from cryptography.fernet import Fernet
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MISSHER_KEY = bytes(range(32))
MARCH, APRIL = "2026-03-05T09:00:00.000Z", "2026-04-06T09:00:00.000Z"


def snapshot(folder):
    files = (x for x in sorted(folder.rglob("*")) if x.is_file())
    return {x: (x.read_bytes(), x.stat().st_mtime_ns) for x in files}


def everything(library):
    """Return the visible live, retired and pending memories, by text."""
    with library.workspace.read() as txn:
        return {x.text: x for x in txn.tables.memories.exportable(txn.whole_project)}


def reasons(report, outcome):
    return {place: x.reason for x in report.reasons if x.outcome == outcome for place in x.places}


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def dsh_memory(dsh_home, *, memory=(), user=(), proposals=(), vault=None):
    folder = dsh_home / "memories"
    write_lines(folder / "SUGGESTIONS.jsonl", proposals)
    for name, entries in (("MEMORY.md", memory), ("USER.md", user)):
        (folder / name).write_text("\n§\n".join(entries) + "\n", encoding="utf-8")
    if vault is not None:
        key = Fernet.generate_key()
        (dsh_home / ".memory-vault.key").write_bytes(key + b"\n")
        token = Fernet(key).encrypt(json.dumps(vault).encode())
        (folder / "VAULT.md.enc").write_bytes(b"# encrypted\n" + token + b"\n")
    return folder


def proposal(content, status="pending", **fields):
    row = {"id": f"s-{_sha(content)[:8]}", "ts": MARCH, "track": "memory", "lifecycle": "stable"}
    return {**row, "content": content, "status": status, **fields}


def missher_alias(folder):
    return _keyed(f"missher-memory:cwd\0{os.path.realpath(folder)}")


def missher_project(key, folder, *, capture=1, recall=1, sessions=()):
    """The rows of one project, as pairs of table and row."""
    alias, own = missher_alias(folder), {"project_key": key}
    switches = {"capture_enabled": capture, "recall_enabled": recall, "updated_at": MARCH}
    rows = [
        ("projects", {**own, "basename": folder.name, "short_hash": alias[:8]}),
        ("project_aliases", {**own, "alias_hash": alias}),
        ("settings", {**own, **switches, "recall_limit": 3, "recall_byte_budget": 100}),
    ]
    for session in sessions:
        sealed = AESGCM(MISSHER_KEY).encrypt(nonce := os.urandom(12), session.encode(), None)
        parts = (base64.b64encode(x).decode() for x in (nonce, sealed[:-16], sealed[-16:]))
        row = {"session_hash": _keyed(session), "session_ciphertext": "v1:" + ":".join(parts)}
        rows.append(("bindings", own | row))
    return rows


def missher_row(table, name, project, content, **columns):
    own = {
        "approved_memories": {"memory_id": name, "sources_json": f'["c-{name}"]', "pinned": 0},
        "candidates": {"candidate_id": name, "status": "pending", "pinned": 0},
        "memory_capsules": {"capsule_id": name, "status": "active"},
    }[table]
    shared = {"project_key": project, "scope": "project" if project else "personal"}
    shared |= {"kind": "decision", "content": content, "created_at": MARCH, "updated_at": APRIL}
    return table, own | shared | columns


def missher_database(folder, rows, *, version=2):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "key.bin").write_bytes(MISSHER_KEY)
    rows = [("metadata", {"key": "key_check", "value": _keyed("missher-memory:key-check")}), *rows]
    columns = {name: {"project_key"} for name in ("projects", "candidates", "approved_memories")}
    for table, row in rows:
        columns.setdefault(table, set()).update(row)
    with closing(sqlite3.connect(folder / "state.db")) as database, database:
        database.execute(f"PRAGMA user_version = {version}")
        database.execute("PRAGMA journal_mode = wal")
        for table, names in columns.items():
            database.execute(f"CREATE TABLE {table} ({', '.join(sorted(names))})")
        for table, row in rows:
            placeholders = ", ".join("?" * len(row))
            insert = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({placeholders})"
            database.execute(insert, list(row.values()))
    return folder / "state.db"


def agentmem_chain(root, texts, *, scope=("global", "*"), kind="directive"):
    """Write the files of one memory's revisions. A text of None is a revocation."""
    root.mkdir(parents=True, exist_ok=True)
    marker = 'schema_version: "portable-memory-repository/v1alpha1"\n'
    (root / "portable-memory-repository.yaml").write_text(marker, encoding="utf-8")
    identity = {"version": "memory-identity/v1alpha1", "redacted_text_sha256": _sha(texts[0])}
    digest = _sha(_go(identity | {"scope": {"kind": scope[0], "value": scope[1]}}))
    paths = []
    for text in texts:
        header = {
            "schema_version": "portable-memory-revision/v1alpha1",
            "memory_id": f"memory-{digest}",
            "revision_id": "",
            "parent_revision_id": paths[-1].stem if paths else None,
            "action": "revoke" if text is None else "supersede" if paths else "promote",
            "status": "revoked" if text is None else "active",
            "kind": kind,
            "scope_kind": scope[0],
            "scope_value": scope[1],
            "evidence_basis": text and ["explicit_remember"],
            "text_sha256": text and _sha(text),
            "requires_explicit_rule_change_approval": False,
            "rule_change_authorization": "not_granted",
            "privacy": "private_git",
        }
        header = {key: value for key, value in header.items() if value is not None}
        header["revision_id"] = name = f"portable-revision-{_sha(_go(header))}"
        lines = "".join(f"{key}: {_go(value)}\n" for key, value in header.items())
        paths.append(root / "memories" / digest[:2] / f"memory-{digest}" / f"{name}.md")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        paths[-1].write_bytes(f"---\n{lines}---\n{text or ''}".encode())
    return paths


def spool_line(kind, header, **fields):
    session = {"id": header.get("id", ""), "header": header or None}
    line = {"schema_version": "deepseek-harness-capture/v1alpha1", "captured_at": MARCH}
    return {**line, "kind": kind, "session": session, **fields}


def spool_events(rows):
    return [spool_line("session_event", rows[0], event=event) for event in rows[1:]]


def spool_artifact(rows):
    content = "".join(json.dumps(row) + "\n" for row in rows)
    return spool_line("raw_artifact", rows[0], revision="1", artifact={"content": content})


def _go(value):
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.replace("&", r"\u0026").replace("<", r"\u003c").replace(">", r"\u003e")


def _sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def _keyed(text):
    return hmac.new(MISSHER_KEY, text.encode(), hashlib.sha256).hexdigest()
