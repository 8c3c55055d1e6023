"""The schema, as the migrations that build it. A released migration is never edited."""

import os
from contextlib import closing
from functools import cache

import apsw

from afterword.errors import RESTORE_REMEDY, LibraryDamaged, LibraryTooNew
from afterword.store.index_state import ANALYZER_DIGESTS, IndexState

_FIRST = """
CREATE TABLE keys (
    purpose TEXT NOT NULL,
    version INTEGER NOT NULL,
    secret  BLOB NOT NULL,
    PRIMARY KEY (purpose, version)
) STRICT;

-- The log is the truth. `chain` covers the row and the device's previous entry. `digest` covers
-- the salted body, which a purge erases without breaking the chain. `clock` is one more than that
-- of any entry that the device had, so (clock, id) is an order on which all devices agree.
CREATE TABLE log (
    n       INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    device  TEXT NOT NULL,
    seq     INTEGER NOT NULL,
    subject TEXT NOT NULL,
    action  TEXT NOT NULL,
    parents TEXT NOT NULL,
    change  TEXT NOT NULL,
    undoes  TEXT,
    author  TEXT NOT NULL,
    time    TEXT NOT NULL,
    clock   INTEGER NOT NULL,
    digest  BLOB NOT NULL,
    chain   BLOB NOT NULL,
    UNIQUE (device, seq)
) STRICT;
CREATE INDEX log_by_subject ON log (subject);
CREATE INDEX log_by_clock ON log (clock);
CREATE INDEX log_by_change ON log (change);
CREATE INDEX log_of_vault ON log (n) WHERE action = 'vault';
CREATE INDEX log_by_undone ON log (undoes) WHERE undoes IS NOT NULL;

CREATE TABLE bodies (
    n    INTEGER PRIMARY KEY REFERENCES log,
    salt BLOB NOT NULL,
    body TEXT NOT NULL
) STRICT;

-- The entries that sync brought. A bare one came without its body.
CREATE TABLE arrivals (n INTEGER PRIMARY KEY REFERENCES log, is_bare INTEGER NOT NULL) STRICT;

-- The memories whose heads differ.
CREATE TABLE forks (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE remote (
    target  TEXT NOT NULL,
    history INTEGER NOT NULL,
    synced  TEXT,
    failure TEXT
) STRICT;

-- What the remote is known to hold: each device's last batch, and its last entry in any batch.
CREATE TABLE remote_batches (
    device TEXT PRIMARY KEY,
    number INTEGER NOT NULL,
    hash   BLOB NOT NULL
) STRICT;
CREATE TABLE remote_entries (device TEXT PRIMARY KEY, seq INTEGER NOT NULL) STRICT;
CREATE TABLE remote_messages (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE projects (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    merged_into TEXT REFERENCES projects
) STRICT;

CREATE TABLE aliases (
    alias   TEXT PRIMARY KEY,
    kind    TEXT NOT NULL,
    project TEXT NOT NULL REFERENCES projects
) STRICT;

-- Every change of a project's settings, and of the overall mode and capture (project '').
-- The latest row is in force; the earlier ones say when memory was off.
CREATE TABLE switches (
    n       INTEGER PRIMARY KEY,
    project TEXT NOT NULL,
    name    TEXT NOT NULL,
    value   TEXT NOT NULL,
    time    REAL NOT NULL
) STRICT;
CREATE INDEX switches_by_project ON switches (project);

-- The head of each memory. `doc` is its row in the indexes and changes whenever its words do, so
-- a vector can never be mistaken for that of another text. `home` is its project before any merge.
CREATE TABLE memories (
    id          TEXT PRIMARY KEY,
    head        INTEGER NOT NULL REFERENCES log,
    doc         INTEGER UNIQUE,
    project     TEXT REFERENCES projects,
    task        TEXT,
    state       TEXT NOT NULL,
    trust       TEXT NOT NULL,
    standing    INTEGER NOT NULL,
    parent      TEXT,
    contests    TEXT,
    fingerprint TEXT NOT NULL,
    created     REAL NOT NULL,
    expires     REAL,
    kind        TEXT NOT NULL,
    score       REAL,
    home        TEXT,
    updated     REAL NOT NULL,
    size        INTEGER NOT NULL,
    merged      INTEGER NOT NULL
) STRICT;
CREATE INDEX memories_merged ON memories (id) WHERE merged;
CREATE INDEX memories_by_project
    ON memories (project, state, trust, task, created, expires, doc, size);
CREATE INDEX memories_by_date
    ON memories (updated, doc, project, task, state, trust, kind, created, expires, parent);
CREATE INDEX memories_unconfirmed ON memories (trust, state) WHERE trust != 'confirmed';
CREATE INDEX memories_by_fingerprint ON memories (fingerprint);
CREATE INDEX memories_by_parent ON memories (parent) WHERE parent IS NOT NULL;
CREATE INDEX memories_standing ON memories (project) WHERE standing;
CREATE INDEX memories_contesting ON memories (id) WHERE contests IS NOT NULL;
CREATE INDEX memories_expiring ON memories (expires) WHERE expires IS NOT NULL;
CREATE INDEX memories_held ON memories (id) WHERE state = 'held';

-- Keyed hashes of purged texts, so that an import cannot bring them back.
CREATE TABLE tombstones (
    fingerprint TEXT NOT NULL,
    project     TEXT NOT NULL,
    PRIMARY KEY (fingerprint, project)
) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    n       INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL REFERENCES projects,
    home    TEXT NOT NULL,
    name    TEXT NOT NULL,
    host    TEXT NOT NULL,
    -- Begins its messages' terms, so that each project's history has term lists of its own.
    tag     INTEGER NOT NULL,
    size    INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX sessions_by_project ON sessions (project, name);
CREATE INDEX sessions_by_home ON sessions (home);
CREATE INDEX sessions_by_tag ON sessions (project, tag, size);

CREATE TABLE messages (
    doc     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL REFERENCES projects,
    session TEXT NOT NULL,
    role    TEXT NOT NULL,
    state   TEXT NOT NULL,
    time    REAL NOT NULL,
    speaker TEXT,
    ref     TEXT,
    salt    BLOB,
    text    TEXT NOT NULL
) STRICT;
CREATE INDEX messages_by_project ON messages (project, state, time);

-- Chained like the log. Its bodies are the rows of `messages` and `exhibits`.
CREATE TABLE ledger (
    device  TEXT NOT NULL,
    seq     INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    subject TEXT NOT NULL,
    time    REAL NOT NULL,
    digest  BLOB NOT NULL,
    chain   BLOB NOT NULL,
    PRIMARY KEY (device, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX ledger_of_exhibits ON ledger (subject) WHERE kind IN ('gap', 'raw');

CREATE TABLE exhibits (
    id      TEXT PRIMARY KEY,
    kind    TEXT NOT NULL,
    project TEXT,
    time    REAL NOT NULL,
    closed  INTEGER NOT NULL,
    salt    BLOB NOT NULL,
    body    TEXT NOT NULL
) STRICT;
CREATE INDEX gaps_by_source ON exhibits (body ->> 'source') WHERE kind = 'gap';

CREATE TABLE chunks (digest TEXT PRIMARY KEY, data BLOB NOT NULL) STRICT;

-- When a session, or with '' a project, was purged, so that its unread logs stay out too.
CREATE TABLE clearings (
    project TEXT NOT NULL,
    session TEXT NOT NULL,
    time    REAL NOT NULL,
    PRIMARY KEY (project, session)
) STRICT, WITHOUT ROWID;

CREATE TABLE files_read (file TEXT PRIMARY KEY, stamp TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- Keyed hashes of what imports have brought, and of the edges that a person has removed.
CREATE TABLE marks (mark TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE sources (
    id      TEXT PRIMARY KEY,
    project TEXT REFERENCES projects,
    home    TEXT,
    path    TEXT NOT NULL
) STRICT;

-- A source of a legacy database is one of its session keys. Its text stays in that file.
CREATE TABLE legacy_bindings (
    project     TEXT NOT NULL REFERENCES projects,
    home        TEXT NOT NULL,
    path        TEXT NOT NULL,
    session_key TEXT NOT NULL
) STRICT;

CREATE TABLE pages (
    source TEXT NOT NULL,
    page   TEXT NOT NULL,
    stamp  TEXT NOT NULL,
    PRIMARY KEY (source, page)
) STRICT, WITHOUT ROWID;

CREATE TABLE passages (
    doc    INTEGER PRIMARY KEY AUTOINCREMENT,
    id     TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    page   TEXT NOT NULL,
    state  TEXT NOT NULL,
    size   INTEGER NOT NULL,
    time   REAL NOT NULL,
    title  TEXT NOT NULL,
    text   TEXT NOT NULL
) STRICT;
CREATE INDEX passages_by_page ON passages (source, page, size);

CREATE TABLE mentions (
    corpus TEXT NOT NULL,
    doc    INTEGER NOT NULL,
    key    TEXT NOT NULL,
    name   TEXT NOT NULL,
    PRIMARY KEY (corpus, doc, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX mentions_by_key ON mentions (key);

CREATE TABLE edges (
    project  TEXT NOT NULL REFERENCES projects,
    home     TEXT NOT NULL,
    source   TEXT NOT NULL,
    relation TEXT NOT NULL,
    target   TEXT NOT NULL
) STRICT;

-- Chat messages. Only one that may yet be sent keeps its text.
CREATE TABLE outbox (
    id            TEXT PRIMARY KEY,
    base          TEXT NOT NULL,
    chat          TEXT NOT NULL,
    author        TEXT NOT NULL,
    project       TEXT,
    heading       TEXT NOT NULL,
    text          TEXT,
    created       REAL NOT NULL,
    state         TEXT NOT NULL,
    detail        TEXT NOT NULL,
    attempts      INTEGER NOT NULL,
    due           REAL NOT NULL,
    claimed_until REAL NOT NULL,
    paused_until  REAL NOT NULL,
    doubted       REAL
) STRICT;

-- What sessions did with memory, for `afterword audit`. `project` is the one before any merge.
-- `mark` is a prompt's keyed hash, until capture says which `message` it became.
CREATE TABLE uses (
    n        INTEGER PRIMARY KEY,
    project  TEXT NOT NULL,
    kind     TEXT NOT NULL,
    session  TEXT NOT NULL,
    host     TEXT NOT NULL,
    time     REAL NOT NULL,
    tokens   INTEGER NOT NULL,
    searched INTEGER NOT NULL,
    message  TEXT,
    mark     TEXT
) STRICT;
CREATE INDEX uses_by_time ON uses (time);
CREATE INDEX uses_by_session ON uses (session, kind, time);

CREATE TABLE touches (
    use    INTEGER NOT NULL REFERENCES uses ON DELETE CASCADE,
    record TEXT NOT NULL,
    stage  TEXT NOT NULL,
    lanes  TEXT NOT NULL,
    note   TEXT NOT NULL,
    UNIQUE (use, record, stage)
) STRICT;
CREATE INDEX touches_by_record ON touches (record);

-- What each session has been shown, so that a resumed one is not shown it again.
CREATE TABLE session_notes (
    session TEXT PRIMARY KEY,
    notes   TEXT NOT NULL,
    time    REAL NOT NULL
) STRICT;
""" + "".join(
    f"""
CREATE VIRTUAL TABLE {corpus}_terms USING fts5 (
    terms, tokenize = "ascii tokenchars '#+.'", detail = none, columnsize = 0
);
INSERT INTO {corpus}_terms ({corpus}_terms, rank) VALUES ('secure-delete', 1);
CREATE VIRTUAL TABLE {corpus}_vocabulary USING fts5vocab ({corpus}_terms, row);
CREATE TABLE {corpus}_vectors (
    n      INTEGER PRIMARY KEY AUTOINCREMENT,
    doc    INTEGER NOT NULL,
    model  TEXT NOT NULL,
    vector BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX {corpus}_vectors_by_doc ON {corpus}_vectors (doc, model);
"""
    for corpus in ("memory", "message", "passage")
)

_SECOND = f"""
ALTER TABLE messages ADD COLUMN metadata TEXT;

CREATE INDEX log_of_screens ON log (n) WHERE action = 'screen';
CREATE INDEX log_of_fact_screens ON log (n) WHERE action = 'screen fact';

-- How long the machine had been up when the clock showed a time. See `clock.py`.
CREATE TABLE uptimes (time REAL PRIMARY KEY, machine TEXT NOT NULL, uptime REAL NOT NULL) STRICT;
ALTER TABLE files_read ADD COLUMN time REAL NOT NULL DEFAULT 0;

-- What harvests leave out, from another library's export. See `history/exclusions.py` and
-- `projects/capture_timeline.py`.
CREATE TABLE excluded_spans (
    session TEXT NOT NULL,
    since   REAL NOT NULL,
    until   REAL NOT NULL,
    PRIMARY KEY (session, since, until)
) STRICT, WITHOUT ROWID;
CREATE INDEX excluded_spans_by_end ON excluded_spans (until);
CREATE TABLE imported_periods (
    project TEXT NOT NULL,
    kind    TEXT NOT NULL,
    since   REAL NOT NULL,
    until   REAL NOT NULL,
    PRIMARY KEY (project, kind, since, until)
) STRICT, WITHOUT ROWID;

-- A new library has no keys yet. See `projects/settings.py`.
INSERT INTO switches (project, name, value, time)
    SELECT '', 'former capture default', '"unchecked"', unixepoch() FROM keys LIMIT 1;

-- A session's excerpts are out of date from `stale_since` on. `changes` counts what made them so.
ALTER TABLE sessions ADD COLUMN stale_since REAL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN changes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN rules_version INTEGER;
ALTER TABLE sessions ADD COLUMN is_scripted INTEGER;

-- The time of the last message that a model has taken notes from, and its document if more messages
-- of that same time follow.
ALTER TABLE sessions ADD COLUMN distilled_until REAL;
ALTER TABLE sessions ADD COLUMN distilled_doc INTEGER;

-- The sessions that this device distills in the background. `provider` and `model` are the
-- session's own, where its host tells them.
CREATE TABLE distill_queue (
    host     TEXT NOT NULL,
    session  TEXT NOT NULL,
    provider TEXT,
    model    TEXT,
    due      REAL NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (host, session)
) STRICT;

CREATE TABLE distill_requests (
    n        INTEGER PRIMARY KEY,
    time     REAL NOT NULL,
    host     TEXT NOT NULL,
    project  TEXT NOT NULL,
    sent     INTEGER NOT NULL,
    received INTEGER NOT NULL DEFAULT 0,
    notes    INTEGER NOT NULL DEFAULT 0,
    failure  TEXT
) STRICT;

-- The excerpts of one project, as it was before any merge. `tag` begins their terms and their
-- document numbers. `commits_read` says at which head its commits were last read.
CREATE TABLE excerpt_groups (
    tag          INTEGER PRIMARY KEY AUTOINCREMENT,
    home         TEXT NOT NULL UNIQUE,
    project      TEXT NOT NULL REFERENCES projects,
    serial       INTEGER NOT NULL DEFAULT 0,
    size         INTEGER NOT NULL DEFAULT 0,
    commits_read TEXT
) STRICT;

CREATE TABLE excerpts (
    doc      INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    kind     TEXT NOT NULL,
    state    TEXT NOT NULL,
    session  INTEGER,
    time     REAL NOT NULL,
    expires  REAL,
    prior    REAL NOT NULL,
    branch   TEXT,
    folder   TEXT,
    ref      TEXT,
    evidence TEXT NOT NULL,
    parts    TEXT NOT NULL
) STRICT;
CREATE INDEX excerpts_by_session ON excerpts (session, time);
CREATE INDEX excerpts_by_kind ON excerpts (kind, doc, prior, time);

-- The files that an excerpt's round edited or its commit changed, by a keyed hash of the path.
CREATE TABLE excerpt_files (
    doc  INTEGER NOT NULL REFERENCES excerpts ON DELETE CASCADE,
    file INTEGER NOT NULL,
    UNIQUE (doc, file)
) STRICT;
CREATE INDEX excerpt_files_by_file ON excerpt_files (file, doc);

CREATE VIRTUAL TABLE excerpt_terms USING fts5 (
    terms, tokenize = "ascii tokenchars '#+.'", detail = none, columnsize = 0
);
INSERT INTO excerpt_terms (excerpt_terms, rank) VALUES ('secure-delete', 1);
CREATE VIRTUAL TABLE excerpt_vocabulary USING fts5vocab (excerpt_terms, row);
CREATE TABLE excerpt_vectors (
    n      INTEGER PRIMARY KEY AUTOINCREMENT,
    doc    INTEGER NOT NULL,
    model  TEXT NOT NULL,
    vector BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX excerpt_vectors_by_doc ON excerpt_vectors (doc, model);

-- Whether a link set it. An unlink goes back to the latest value that was chosen.
ALTER TABLE switches ADD COLUMN by_link INTEGER NOT NULL DEFAULT 0;

CREATE INDEX aliases_by_project ON aliases (project, kind);
CREATE INDEX sessions_of_tag ON sessions (tag, project, size);

-- This device's checkouts, by alias. See `projects/checkouts.py`.
CREATE TABLE checkouts (
    id          TEXT PRIMARY KEY,
    path        BLOB NOT NULL,
    is_clone    INTEGER NOT NULL,
    created     INTEGER,
    stamp       TEXT NOT NULL,
    parted_from TEXT
) STRICT;

-- What has been in each folder, by its keyed hash. A log names only a folder.
CREATE TABLE occupants (
    folder   TEXT NOT NULL,
    project  TEXT NOT NULL,
    checkout TEXT,
    since    REAL NOT NULL
) STRICT;
CREATE INDEX occupants_by_folder ON occupants (folder);

-- Where each session began, by its keyed hash, for the commands of its agent's shell.
CREATE TABLE session_starts (
    session  TEXT PRIMARY KEY,
    checkout TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The checkout that each record came from, where that is known.
CREATE TABLE origins (memory TEXT PRIMARY KEY, checkout TEXT NOT NULL) STRICT, WITHOUT ROWID;
ALTER TABLE sessions ADD COLUMN checkout TEXT;
ALTER TABLE sources ADD COLUMN checkout TEXT;
ALTER TABLE legacy_bindings ADD COLUMN checkout TEXT;
ALTER TABLE edges ADD COLUMN checkout TEXT;
ALTER TABLE edges ADD COLUMN author TEXT;

ALTER TABLE remote ADD COLUMN warning TEXT;

-- How often each recall trigger fired since the session's last row, as a JSON object, and the one
-- at which a record came.
ALTER TABLE uses ADD COLUMN fired TEXT;
ALTER TABLE touches ADD COLUMN came_at TEXT;

-- See `sync/batches.py`.
CREATE TABLE remote_replaced (
    device       TEXT NOT NULL,
    is_announced INTEGER NOT NULL,
    number       INTEGER NOT NULL,
    PRIMARY KEY (device, is_announced)
) STRICT, WITHOUT ROWID;
INSERT INTO remote_replaced SELECT device, true, number FROM remote_batches;

-- Every batch that was taken. Format 1 kept only each device's last. No remote has one under the
-- name that it gets here, so the next sync reads everything again, and finds what was overwritten.
ALTER TABLE remote_batches RENAME TO last_batches;
CREATE TABLE remote_batches (
    device TEXT NOT NULL,
    number INTEGER NOT NULL,
    name   TEXT NOT NULL,
    stamp  TEXT NOT NULL,
    hash   BLOB NOT NULL,
    PRIMARY KEY (device, number, name)
) STRICT, WITHOUT ROWID;
INSERT INTO remote_batches SELECT device, number, '?', '', hash FROM last_batches;
DROP TABLE last_batches;

CREATE TABLE remote_keyrings (hash BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

-- The states that other devices have given to messages which are not here yet.
CREATE TABLE awaited_messages (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- The personal memories that a project's memory stands in for, in that project alone.
ALTER TABLE memories ADD COLUMN overrides TEXT;
CREATE INDEX memories_overriding ON memories (project) WHERE overrides IS NOT NULL;

-- The message that a distilled note quotes.
ALTER TABLE memories ADD COLUMN quoted TEXT;
CREATE INDEX memories_by_quoted ON memories (quoted) WHERE quoted IS NOT NULL;
CREATE INDEX memories_distilled ON memories (project, kind, updated) WHERE quoted IS NOT NULL;
CREATE INDEX memories_undistilled ON memories (project, kind, updated) WHERE quoted IS NULL;

-- See `recall/trigger_vectors.py`. `n` is the row of their mean. Format 1 embedded a memory and its
-- triggers as one text, so those are embedded again.
CREATE TABLE memory_part_vectors (n INTEGER PRIMARY KEY, parts BLOB NOT NULL) STRICT;
CREATE TRIGGER memory_vector_deleted AFTER DELETE ON memory_vectors BEGIN
    DELETE FROM memory_part_vectors WHERE n = old.n;
END;
DELETE FROM memory_vectors WHERE doc IN (
    SELECT doc FROM memories JOIN bodies ON n = head
    WHERE iif(json_valid(body), json_array_length(body, '$.triggers'), 0));

-- See `published.py`. Only a published memory's passage has a `kind`, and its page `revisions`.
-- Format 1 stored neither, so those pages are read again.
ALTER TABLE sources ADD COLUMN is_bound INTEGER NOT NULL DEFAULT 1;
ALTER TABLE passages ADD COLUMN kind TEXT;
ALTER TABLE passages ADD COLUMN labels TEXT;
ALTER TABLE passages ADD COLUMN expires REAL;
ALTER TABLE pages ADD COLUMN revisions TEXT;
ALTER TABLE pages ADD COLUMN is_corrected INTEGER NOT NULL DEFAULT 0;
CREATE INDEX pages_corrected ON pages (source) WHERE is_corrected;
UPDATE pages SET stamp = '' WHERE page GLOB 'memories/memory-*';
ALTER TABLE memories ADD COLUMN corrects TEXT;
CREATE INDEX memories_correcting ON memories (project, corrects) WHERE corrects NOT NULL;
CREATE TABLE passage_part_vectors (n INTEGER PRIMARY KEY, parts BLOB NOT NULL) STRICT;
CREATE TRIGGER passage_vector_deleted AFTER DELETE ON passage_vectors BEGIN
    DELETE FROM passage_part_vectors WHERE n = old.n;
END;

-- See `rejections.py`. They are worked out as far as the log's row `n`.
CREATE TABLE rejections (
    mark   TEXT NOT NULL,
    memory TEXT NOT NULL,
    change TEXT NOT NULL,
    PRIMARY KEY (mark, memory)
) STRICT, WITHOUT ROWID;
CREATE INDEX rejections_by_memory ON rejections (memory);
CREATE TABLE rejections_read (n INTEGER NOT NULL) STRICT;

-- See `index_state.py`. Format 1 was indexed by the first analyzer.
CREATE TABLE index_state (
    corpus     TEXT PRIMARY KEY,
    analyzer   TEXT NOT NULL,
    stale_from INTEGER
) STRICT, WITHOUT ROWID;
INSERT INTO index_state (corpus, analyzer) SELECT column1, '{ANALYZER_DIGESTS[0]}'
    FROM (VALUES ('memory'), ('message'), ('passage'), ('excerpt'));

-- As triggers, so that no way of writing a message can leave its excerpts behind.
CREATE TRIGGER message_added AFTER INSERT ON messages BEGIN
    UPDATE sessions SET stale_since = min(coalesce(stale_since, new.time), new.time),
        changes = changes + 1, is_scripted = new.metadata ->> 'is_scripted'
    WHERE n = new.doc >> 28;
END;
CREATE TRIGGER message_changed AFTER UPDATE OF state, metadata ON messages BEGIN
    UPDATE sessions SET stale_since = min(coalesce(stale_since, new.time), new.time),
        changes = changes + 1, is_scripted = coalesce(new.metadata ->> 'is_scripted', is_scripted)
    WHERE n = new.doc >> 28;
END;
CREATE TRIGGER message_retired AFTER UPDATE OF state ON messages WHEN new.state != 'live' BEGIN
    UPDATE excerpts SET state = 'forgotten'
    WHERE session = new.doc >> 28 AND state = 'live' AND instr(evidence, new.id);
END;

-- See `sent_text.py`. As triggers, so that no way of erasing a record can leave its text here.
CREATE TABLE sent (
    n       INTEGER PRIMARY KEY,
    use     INTEGER NOT NULL REFERENCES uses ON DELETE CASCADE,
    text    TEXT,
    record  TEXT,
    came_at TEXT
) STRICT;
CREATE INDEX sent_by_use ON sent (use);
CREATE TABLE sent_sources (
    segment INTEGER NOT NULL REFERENCES sent ON DELETE CASCADE,
    source  TEXT NOT NULL,
    UNIQUE (segment, source)
) STRICT;
CREATE INDEX sent_by_source ON sent_sources (source);
CREATE TRIGGER sent_message_erased AFTER UPDATE OF text ON messages BEGIN
    UPDATE sent SET text = NULL WHERE n IN (SELECT segment FROM sent_sources WHERE source = new.id);
END;
CREATE TRIGGER sent_memory_erased AFTER INSERT ON memories WHEN new.state = 'purged' BEGIN
    UPDATE sent SET text = NULL WHERE n IN (SELECT segment FROM sent_sources WHERE source = new.id);
END;
"""

MIGRATIONS: tuple[str, ...] = (_FIRST, _SECOND)

KEY_PURPOSES = ("identity", "vault", "sync")


def create(connection: apsw.Connection) -> None:
    """Create the schema and the random keys in a new database."""
    with connection:
        _apply(connection, 0)
        IndexState(connection).record_all_current()
        connection.executemany(
            "INSERT INTO keys VALUES (?, 1, ?)", [(each, os.urandom(32)) for each in KEY_PURPOSES]
        )


def open_empty() -> apsw.Connection:
    """Return a new, empty library in memory."""
    connection = apsw.Connection(":memory:")
    connection.deserialize("main", _empty_image(MIGRATIONS))
    return connection


def is_current(connection: apsw.Connection) -> bool:
    """Whether no migration is due. Raises LibraryTooNew or LibraryDamaged, changing nothing."""
    version = _version(connection)
    if version > len(MIGRATIONS):
        raise LibraryTooNew(
            f"A newer release of Afterword wrote {connection.filename} (format {version}; this "
            f"release reads up to {len(MIGRATIONS)}). Upgrade Afterword. Nothing was changed."
        )
    if version < 1:
        raise LibraryDamaged(f"{connection.filename} is not a library. {RESTORE_REMEDY}")
    return version == len(MIGRATIONS)


def migrate(connection: apsw.Connection) -> None:
    """Bring the schema up to date. The caller holds the write lock."""
    if not is_current(connection):
        _apply(connection, _version(connection))


@cache
def _empty_image(_migrations: tuple[str, ...]) -> bytes:
    """Running the migrations is slow, and before the first save each transaction needs them."""
    with closing(apsw.Connection(":memory:")) as connection:
        create(connection)
        return connection.serialize("main")


def _apply(connection: apsw.Connection, version: int) -> None:
    for script in MIGRATIONS[version:]:
        connection.execute(script).fetchall()
    connection.pragma("user_version", len(MIGRATIONS))


def _version(connection: apsw.Connection) -> int:
    return int(connection.pragma("user_version"))
