"""Several devices, each with a library and a checkout of its own."""

from support.history import repository

import afterword
from afterword.store.codec import to_body

ORIGIN = "git@example.invalid:team/shop.git"


def device(root, name):
    folder = root / name / "shop"
    folder.mkdir(parents=True)
    repository(folder, ORIGIN)
    return afterword.open(folder, home=root / name / "home")


def code_of(library):
    return library.workspace.runtime.database.recovery_code()


def sync_until_quiet(*libraries):
    for _ in range(8):
        if not sum((done := each.sync.run()).sent + done.received for each in libraries):
            return
    raise AssertionError("The devices never fell silent.")


def state_of(library):
    """All that devices must agree on."""
    with library.workspace.runtime.database.reading() as tables:
        ids = [x for (x,) in tables.connection.execute("SELECT id FROM memories")]
        memories = [tables.memories.get(x) for x in ids]
        return {
            "memories": {x.id: (x.revision, to_body(x)) for x in memories},
            "forks": tables.memories.forked(),
            "projects": set(tables.connection.execute("SELECT * FROM projects")),
            "vault": {ref: tables.vault.open(x) for ref, x in tables.vault.all().items()},
        }
