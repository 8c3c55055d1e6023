"""Helpers that fill a test's history and inspect its library."""

import subprocess
from datetime import UTC, datetime, timedelta

import zstandard
from support.logs import claude_log

TURNS = [
    ("Which port does staging use?", "It listens on 8443."),
    ("And the quokka service?", "That one is behind the gateway."),
    ("Thanks, that is all.", "You are welcome."),
]


def host_log(home, cwd, turns=TURNS, *, session="s1", **options):
    """Write a Claude Code transcript where a harvest finds it."""
    path = home / ".claude" / "projects" / "p" / f"{session}.jsonl"
    return claude_log(path, turns, cwd=cwd, session=session, **options)


def harvest(library):
    library.history.allow(["dsh", "claude-code", "codex"])
    return library.history.harvest()


def messages(library):
    with library.workspace.read_unchecked() as txn:
        return list(txn.tables.messages.exportable(txn.view))


def history(library):
    return [message.text for message in messages(library)]


def actions(library):
    return [action for message in messages(library) for action in message.metadata.actions]


def flat(turns):
    return [text for turn in turns for text in turn]


def reasons(library):
    return [gap.reason for gap in library.history.gaps()]


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


def sql(library, statement, *values):
    """Execute SQL on the library directly, bypassing Afterword's rules."""
    return library.workspace.runtime.database._connect().execute(statement, values).fetchall()


def an_hour_passes(library):
    sql(library, "UPDATE switches SET time = time - 3600; UPDATE clearings SET time = time - 3600")


def is_anywhere(library, text):
    """Whether any decrypted page, used or free, or any raw evidence contains the text."""
    file = library.workspace.runtime.database._connect().serialize("main")
    # Each page ends in the cipher's random bytes, which could complete a word by chance.
    size, reserved = int.from_bytes(file[16:18]), file[20]
    pages = [file[at : at + size - reserved] for at in range(0, len(file), size)]
    chunks = [zstandard.decompress(data) for (data,) in sql(library, "SELECT data FROM chunks")]
    return any(text.encode() in each for each in (*pages, *chunks))


def log_bytes(library):
    """Return the size of the write-ahead log."""
    path = library.workspace.runtime.locations.library
    return path.with_name(f"{path.name}-wal").stat().st_size


def faults(library):
    return [check.detail for check in library.doctor() if not check.is_healthy]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def repository(folder, remote=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder
