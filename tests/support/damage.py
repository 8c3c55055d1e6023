"""A library with every kind of record, and ways to damage its pages and count what is lost."""

import shutil
from dataclasses import dataclass

from support.history import harvest, sql
from support.library import as_agent, configure, import_rows
from support.logs import Transcript

import afterword
from afterword.maintenance import daily_snapshot
from afterword.store import cipher

PAGE = cipher.PAGE_BYTES
PURGED = "The zanzibar passphrase hint is hidden under the doormat"
WORDS = ("kiln", "staging", "deploy", "queue", "cache", "retry", "ledger", "schema", "worker")
RECORDS = {
    "memories": "SELECT id, state, trust, project, body ->> 'text' FROM memories"
    " JOIN bodies ON n = head",
    "messages": "SELECT id, state, project, session, text FROM messages",
    "vault": "SELECT subject, body FROM log JOIN bodies USING (n) WHERE action = 'vault'",
    "edges": "SELECT source || target, relation FROM edges",
    "settings": "SELECT n, project, name, value FROM switches",
    "projects": "SELECT id, name, merged_into FROM projects",
    "sources": "SELECT id, path FROM sources",
    "raw": "SELECT id, body FROM exhibits",
}


def fill(library, home, rng, size):
    """Add records of every kind, half before a snapshot and half after, then purge two."""
    project, agent = library.workspace.cwd, as_agent(library)

    def sentence(words=8):
        return f"{rng.getrandbits(32):x} " + " ".join(rng.choices(WORDS, k=words))

    def grow(name):
        import_rows(library, *({"text": sentence(), "tags": [name]} for _ in range(size)))
        library.remember(sentence(600))
        library.remember(sentence(), personal=True, pinned=True)
        library.update(library.remember(sentence()).id, text=sentence())
        library.forget(library.remember(sentence()).id)
        library.reject(library.suggest(sentence()).id)
        agent.remember(sentence(), kind="rule")
        library.vault.set(name, f"made-up-{rng.getrandbits(64):x}")
        library.connect(f"{name}.py", "calls", "kiln.py")
        for number in range(3):
            log = Transcript(project, f"{name}-{number}")
            for turn in range(size // 3):
                log.turn(sentence(), sentence(30 if turn else 1500))
            log.write(home)
        harvest(library)
        library.forget(sql(library, "SELECT id FROM messages ORDER BY doc DESC")[1][0])
        agent.recall("kiln")

    (project / "wiki").mkdir()
    (project / "wiki/run.md").write_text(f"# Runbook\n\n{sentence(40)}\n", encoding="utf-8")
    doomed = library.remember(PURGED)
    library.sources.add_folder(project / "wiki")
    grow("early")
    daily_snapshot.take_daily(library.workspace.runtime)
    configure(library, for_project=True, capture="raw")
    grow("late")
    # The snapshot keeps the text, which no salvage may bring back.
    (snapshot,) = library.workspace.runtime.locations.snapshots.glob("daily-*")
    before = snapshot.read_bytes()
    library.purge(doomed.id)
    library.purge(sql(library, "SELECT id FROM messages ORDER BY doc")[0][0])
    snapshot.write_bytes(before)


def records(library):
    return {(kind, row[0]): row for kind, query in RECORDS.items() for row in sql(library, query)}


def pages_of(library, name, kind):
    """Return a table's or index's pages of one kind: `leaf`, `internal` or `overflow`."""
    query = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = ? ORDER BY path"
    return [number for (number,) in sql(library, query, name, kind)]


def change_bytes(path, offset, rng, count=4):
    with path.open("r+b") as file:
        file.seek(offset)
        old = file.read(count)
        file.seek(offset)
        file.write(bytes(x ^ rng.randrange(1, 256) for x in old))


def wipe(path, page):
    with path.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))


@dataclass
class Original:
    """An intact library, of which each trial damages a copy."""

    project: object
    home: object
    records: dict
    pages: dict
    """Each page's table or index, and how many rows it has a part of."""

    @classmethod
    def of(cls, library):
        query = """SELECT pageno, name, iif(pagetype = 'overflow', 1, ncell * (pagetype = 'leaf'))
                   FROM dbstat"""
        pages = {number: rest for number, *rest in sql(library, query)}
        found = records(library)
        library.close()
        return cls(
            library.workspace.cwd, library.workspace.runtime.locations.data_dir, found, pages
        )

    def copy(self, folder, *, snapshot):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.home, folder, copy_function=shutil.copy)
        if not snapshot:
            shutil.rmtree(folder / "library/snapshots")
        return afterword.open(self.project, home=folder)

    def lost_in(self, library):
        """Return the (kind, id) of the records that are missing from `library` or differ."""
        now = records(library)
        return {key for key, row in self.records.items() if now.get(key) != row}
