"""The operations that the robustness tests interrupt, and the invariants that they check after.

In each round `prepare` runs to its end, `run` may be interrupted, and `check` returns how far it
got.
"""

import json
from collections import Counter
from contextlib import closing
from pathlib import Path
from unittest import mock

from support.devices import code_of, device, state_of, sync_until_quiet
from support.history import faults, history, sql
from support.library import import_rows, message, texts

import afterword
from afterword.importers import runner
from afterword.store import cipher, schema, snapshots
from afterword.store.keys import recovery
from afterword.store.snapshots import Snapshots


class Operation:
    """An interruptible operation on a library of its own."""

    def __init__(self, root):
        self.root, self.round = root, 0
        self.home = root / "ours" / "home"
        with device(root, "ours") as library:
            self.cwd = library.workspace.cwd
            self.set_up(library)

    def open(self):
        return afterword.open(self.cwd, home=self.home)

    def set_up(self, library):
        library.remember("Staging uses port 8443")

    def prepare(self, library):
        """Set up one round. Most operations need nothing."""

    def names(self, count, prefix="Entry"):
        return [f"{prefix} r{self.round}n{n} of the ledger" for n in range(count)]


class Write(Operation):
    """Stores memories and updates one."""

    def prepare(self, library):
        self.changed = library.remember(f"Counter r{self.round} is at 0").id

    def run(self, library, tell):
        for number, text in enumerate(self.names(5), 1):
            tell(library.remember(text).id)
            library.update(self.changed, text=f"Counter r{self.round} is at {number}")
            tell(number)

    def check(self, library, reported):
        ids = [x for x in reported if isinstance(x, str)]
        assert [library.show(x).record.text for x in ids] == self.names(len(ids))
        counted = int(library.show(self.changed).record.text.split()[-1])
        assert counted - (len(reported) - len(ids)) in (0, 1)
        return f"after {len(ids)}"


class FirstWrite(Operation):
    """The write that creates the key, the library and the device file."""

    def prepare(self, library):
        self.home = self.root / f"home-{self.round}"

    def run(self, library, tell):
        tell(library.remember("Staging uses port 8443").id)

    def check(self, library, reported):
        locations = library.workspace.runtime.locations
        made = sum(x.exists() for x in (locations.key, locations.library, locations.device))
        assert set(reported) <= {x.id for x in library.memories()}
        library.remember("Fonts load from the CDN")
        return f"{made} of 3 files"


class Import(Operation):
    """Imports memories and messages in several batches."""

    ROWS = 20

    def prepare(self, library):
        self.notes, self.said = self.names(self.ROWS), self.names(self.ROWS, "Message")
        rows = [{"text": x} for x in self.notes]
        rows += [message(x, session=f"s{self.round}") for x in self.said]
        self.file = self.root / "import.jsonl"
        self.file.write_text("".join(json.dumps(x) + "\n" for x in rows), encoding="utf-8")

    def run(self, library, tell):
        # Small batches, so that a short import can stop between two.
        with mock.patch.object(runner, "_BATCH_RECORDS", 10):
            tell(library.import_file(self.file).imported)

    def check(self, library, reported):
        def copies():
            found = Counter(texts(library.memories()) + history(library))
            return [found[x] for x in self.notes + self.said]

        had, whole = sum(copies()), 2 * self.ROWS
        assert not reported or reported == [had] == [whole]
        assert library.import_file(self.file).imported == whole - had
        assert set(copies()) == {1}
        return {0: "none", whole: "all"}.get(had, "part")


class Merge(Operation):
    """Merges memories that have children."""

    def prepare(self, library):
        self.parts = [library.remember(x).id for x in self.names(4)]
        self.children = [
            library.remember(text, parent=self.parts[n % 4]).id
            for n, text in enumerate(self.names(8, "Detail"))
        ]

    def run(self, library, tell):
        tell(library.tidy.merge(self.parts, f"All of r{self.round}").id)

    def check(self, library, reported):
        live = {x.id: x for x in library.memories()}
        merged = {x.id for x in live.values() if x.text == f"All of r{self.round}"}
        assert set(reported) <= merged
        assert {live[x].parent for x in self.children} == (merged or set(self.parts))
        assert live.keys() & set(self.parts) - merged == (set() if merged else set(self.parts))
        return "merged" if merged else "not merged"


class Migration(Operation):
    """Runs a made-up migration, one more each round. The caller restores `MIGRATIONS`."""

    # More than the page cache holds, so that uncommitted pages reach the disk.
    SCRIPT = """
        CREATE TABLE IF NOT EXISTS steps (half);
        INSERT INTO steps VALUES ('first');
        CREATE TABLE moved AS SELECT *, randomblob(7000000 / count(*) OVER ()) FROM bodies;
        DELETE FROM bodies;
        INSERT INTO bodies SELECT {columns} FROM moved;
        DROP TABLE moved;
        INSERT INTO steps VALUES ('second');
    """

    def prepare(self, library):
        columns = ", ".join(x[1] for x in sql(library, "PRAGMA table_info(bodies)"))
        self.later = (*schema.MIGRATIONS, self.SCRIPT.format(columns=columns))
        self.before = sql(library, "SELECT * FROM bodies")

    def run(self, library, tell):
        schema.MIGRATIONS = self.later
        # A read alone would make do with a copy in memory, if the disk is full.
        with library.workspace.write():
            pass
        tell(len(library.memories()))

    def check(self, library, reported):
        schema.MIGRATIONS = self.later
        is_done = sql(library, "PRAGMA user_version") == [(len(self.later),)]
        assert is_done or not reported
        assert library.memories()
        assert sql(library, "SELECT half FROM steps") == [("first",), ("second",)] * self.round
        assert sql(library, "SELECT * FROM bodies")[: len(self.before)] == self.before
        assert_snapshots_open(library)
        return "migrated" if is_done else "not migrated"


class Rotation(Operation):
    """Rotates the key of a library that has a vault entry and a snapshot."""

    def set_up(self, library):
        import_rows(library, *({"text": x} for x in self.names(100)))
        library.vault.set("deploy", "made-up-value-91")
        runtime = library.workspace.runtime
        Snapshots(runtime.locations).take_daily(runtime.database.working_key(), 1)

    def prepare(self, library):
        self.old = code_of(library)

    def run(self, library, tell):
        tell(library.key_manager.rotate(tell))

    def check(self, library, reported):
        locations, code = library.workspace.runtime.locations, code_of(library)
        # The person has seen whichever code opens it: once as it is shown, again as it returns.
        assert code in [[self.old], [self.old, *reported], reported][len(reported)]
        stored = recovery.read_keys(locations.key)
        assert library.vault.get("deploy") == "made-up-value-91"
        assert faults(library) == []
        library.key_manager.rotate(lambda _: None)
        assert_snapshots_open(library)
        for path in (locations.library, *locations.snapshots.iterdir()):
            assert not any(snapshots.can_open(path, key) for key in stored), path
        return f"{'old' if code == self.old else 'new'} code, {len(stored)} stored"


class Sync(Operation):
    """Pushes to and pulls from a folder remote."""

    def set_up(self, library):
        library.sync.init(str(self.root / "remote"), history=True)
        with device(self.root, "theirs") as other:
            other.sync.init(str(self.root / "remote"), code=code_of(library), history=True)

    def other(self):
        return afterword.open(self.root / "theirs" / "shop", home=self.root / "theirs" / "home")

    def prepare(self, library):
        with self.other() as other:
            for each, prefix in ((library, "Ours"), (other, "Theirs")):
                names = self.names(5, prefix)
                said = message(names[0], session=f"{prefix}{self.round}")
                import_rows(each, said, *({"text": x} for x in names))
            other.sync.run()

    def run(self, library, tell):
        tell(library.sync.run().sent)

    def check(self, library, reported):
        ours, theirs = set(self.names(5, "Ours")), set(self.names(5, "Theirs"))
        with self.other() as other:
            other.sync.run()
            is_taken = theirs <= set(texts(library.memories()))
            is_sent = ours <= set(texts(other.memories()))
            assert (is_taken and is_sent) or not reported
            sync_until_quiet(library, other)
            assert state_of(library) == state_of(other)
            assert ours | theirs <= set(texts(library.memories()))
            assert sorted(history(library)) == sorted(history(other))
            assert len(history(library)) == 2 * self.round
            assert faults(other) == []
        return "sent" if is_sent else "received" if is_taken else "neither"


def assert_snapshots_open(library):
    key = library.workspace.runtime.database.working_key()
    copies = library.backups.copies()
    assert copies
    for path in (Path(copy.path) for copy in copies):
        with closing(cipher.connect(path, key, writes=False)) as connection:
            snapshots.verify(connection, path)


OPERATIONS = (Write, FirstWrite, Import, Merge, Migration, Rotation, Sync)
