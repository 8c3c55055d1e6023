"""Builds TencentDB files from the descriptions of their two layouts."""

import re
import sqlite3
from contextlib import closing
from datetime import datetime

MARCH = "2026-03-05T12:00:00.000Z"

_FACTS = """CREATE TABLE l1_records (
    record_id TEXT PRIMARY KEY, content TEXT NOT NULL, type TEXT DEFAULT '',
    priority INTEGER DEFAULT 50, scene_name TEXT DEFAULT '', session_key TEXT DEFAULT '',
    session_id TEXT DEFAULT '', {}, created_time TEXT DEFAULT '', updated_time TEXT DEFAULT '',
    metadata_json TEXT DEFAULT '{{}}');"""
_MESSAGES = """CREATE TABLE l0_conversations (
    record_id TEXT PRIMARY KEY, session_key TEXT NOT NULL, session_id TEXT DEFAULT '',
    role TEXT NOT NULL DEFAULT '', message_text TEXT NOT NULL, recorded_at TEXT DEFAULT '', {});"""
_B_TIMES = ", ".join(f"timestamp_{x} TEXT DEFAULT ''" for x in ("str", "start", "end"))
SCHEMAS = {
    "A": f"""{_FACTS.format("timestamp TEXT")} {_MESSAGES.format("timestamp TEXT")}
        CREATE VIRTUAL TABLE l1_fts USING fts5 (content, record_id UNINDEXED);
        CREATE VIRTUAL TABLE l0_fts USING fts5 (message_text, record_id UNINDEXED);""",
    # The vec0 table is entered by hand, since the extension is not here.
    "B": f"""PRAGMA journal_mode = wal;
        {_FACTS.format(_B_TIMES)} {_MESSAGES.format("timestamp INTEGER DEFAULT 0")}
        CREATE VIRTUAL TABLE l1_fts USING fts5 (
            content, content_original UNINDEXED, record_id UNINDEXED, session_key UNINDEXED);
        CREATE VIRTUAL TABLE l0_fts USING fts5 (
            message_text, message_text_original UNINDEXED, record_id UNINDEXED);
        CREATE TABLE embedding_meta (key TEXT PRIMARY KEY, value TEXT);
        PRAGMA writable_schema = on;
        INSERT INTO sqlite_schema VALUES ('table', 'l1_vec', 'l1_vec', 0,
            'CREATE VIRTUAL TABLE l1_vec USING vec0 (record_id TEXT, embedding float[4])');""",
}


def row(text, key="shop", role=None, time=MARCH):
    """Return a fact's row, or with `role` a message's."""
    return text, key, role, time


def build(path, layout, rows):
    """Write a database, whose rows get the record ids r0, r1 and so on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = off; {SCHEMAS[layout]}")
        with connection:
            for number, each in enumerate(rows):
                insert(connection, layout, f"r{number}", *each)
    return path


def insert(connection, layout, record_id, text, key, role, time):
    indexed = text if layout == "A" else re.sub("([\u4e00-\u9fff]{1,2})", r" \1 ", text)
    if role is None:
        dated = "timestamp" if layout == "A" else "updated_time"
        connection.execute(
            f"INSERT INTO l1_records (record_id, content, session_key, {dated}) VALUES (?,?,?,?)",
            (record_id, text, key, time),
        )
    else:
        stamp = time if layout == "A" else int(datetime.fromisoformat(time).timestamp() * 1000)
        connection.execute(
            "INSERT INTO l0_conversations VALUES (?, ?, '', ?, ?, '', ?)",
            (record_id, key, role, text, stamp),
        )
    table = "l0_fts (message_text" if role else "l1_fts (content"
    connection.execute(f"INSERT INTO {table}, record_id) VALUES (?, ?)", (indexed, record_id))


def usual_place(home):
    return home / ".local/share/missher-memory/tencentdb/vectors.db"


def traces(path):
    """Return the folder's file contents and times, which reading must not change."""
    files = {x.name: (x.read_bytes(), x.stat().st_mtime_ns) for x in path.parent.iterdir()}
    return files, path.parent.stat().st_mtime_ns
