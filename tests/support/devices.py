"""Several devices, each with a library and a checkout of its own."""

import shutil

from support.history import repository

import afterword
from afterword.store.keys.device_file import read_device
from afterword.store.memory_codec import to_body

ORIGIN = "git@example.invalid:team/shop.git"


def device(root, name):
    folder = root / name / "shop"
    folder.mkdir(parents=True)
    repository(folder, ORIGIN)
    return afterword.open(folder, home=root / name / "home")


def home_of(library):
    return library.workspace.runtime.locations.data_dir


def id_of(library):
    return read_device(library.workspace.runtime.locations.device).id


def clone(library, home):
    """Open a copy of all the library's files, with its device id, as a machine snapshot has."""
    library.workspace.runtime.database.close()
    shutil.copytree(home_of(library), home)
    return afterword.open(library.workspace.cwd, home=home)


def deliver(source, target, *, conflict=None, only=lambda path: True):
    """Copy a folder's files. Where both have one, ours wins, and theirs gets a `conflict` name."""
    for path in sorted(x for x in source.rglob("*") if x.is_file() and only(x)):
        to = target / path.relative_to(source)
        to.parent.mkdir(parents=True, exist_ok=True)
        if to.exists() and to.read_bytes() == path.read_bytes():
            continue
        if to.exists() and conflict:
            to.rename(to.with_name(conflict.format(stem=to.stem, suffix=to.suffix)))
        shutil.copy2(path, to)


def code_of(library):
    return library.workspace.runtime.database.recovery_code()


def sync_until_quiet(*libraries):
    for _ in range(8):
        if not sum((done := each.sync.run()).sent + done.received for each in libraries):
            return
    raise AssertionError("The devices never fell silent.")


def state_of(library):
    """Return the state on which synced devices must agree."""
    with library.workspace.runtime.database.read() as tables:
        ids = [x for (x,) in tables.connection.execute("SELECT id FROM memories")]
        memories = [tables.memories.get(x) for x in ids]
        return {
            "memories": {x.id: (x.revision, to_body(x)) for x in memories},
            "log": set(tables.connection.execute("SELECT id, chain FROM log")),
            "forks": tables.forks.memory_ids(),
            "projects": set(tables.connection.execute("SELECT * FROM projects")),
            "vault": {ref: tables.vault.open(x) for ref, x in tables.vault.all().items()},
        }
