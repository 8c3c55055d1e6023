"""Whatever bytes a damaged page decrypts to, its records are parsed or skipped."""

import random
from contextlib import closing

import pytest
from support import damage
from support.forks import SEED, STRESS

from afterword.store.salvage.btree import BTreeFile, BTreePage
from afterword.store.salvage.page_owners import PageOwners
from afterword.store.salvage.page_reader import USABLE_BYTES
from afterword.store.salvage.verification import VERIFIERS

TRIALS = 20_000 if STRESS else 100
INDEX_LEAF = 10
LARGEST_VARINT, FLOAT = b"\xff" * 9, b"\x07"


@pytest.fixture
def file(library):
    library.remember("Staging uses port 8443")
    with closing(pages_in(library)) as opened:
        yield opened


def pages_in(library):
    runtime = library.workspace.runtime
    key = runtime.database.working_key()
    library.close()
    return BTreeFile(runtime.locations.library, key)


def page_with(payload):
    """Return an index's leaf page with one cell."""
    header = bytes([INDEX_LEAF, 0, 0, 0, 1, 0, 10, 0, 0, 10, len(payload)])
    return BTreePage(2, (header + payload).ljust(USABLE_BYTES, b"\0"), is_authentic=False)


def test_a_float_is_read(file):
    (record,) = file.records(page_with(b"\x02" + FLOAT + bytes.fromhex("3ff8000000000000")))
    assert record.values == [1.5]


@pytest.mark.parametrize(
    "payload",
    [LARGEST_VARINT + FLOAT, b"\x14" + LARGEST_VARINT * 2 + FLOAT, b"\x02" + FLOAT + b"\x3f"],
    ids=["header", "texts", "float"],
)
def test_a_record_with_a_size_past_its_end_is_skipped(file, payload):
    assert list(file.records(page_with(payload))) == [None]


@pytest.mark.timeout(3600 if STRESS else 300)
def test_changed_bytes_raise_nothing_and_verify_no_other_text(library, home):
    rng = random.Random(SEED)
    damage.fill(library, home, rng, 3)
    with closing(pages_in(library)) as file:
        owners, draft = PageOwners(file, []), library.workspace.runtime.database._connect()
        for table, verify in VERIFIERS.items():
            tree, verified = owners.trees[table], 0
            intact = {content_of(row) for row, _ in owners.rows(tree)}
            leaves = [x for x in map(file.page, tree.pages) if not x.is_interior]
            for _ in range(TRIALS):
                records = file.records(changed(rng.choice(leaves), rng))
                rows = [row for x in records if x and (row := tree.layout.row(x))]
                for row in filter(None, (verify(draft, x, rows) for x in rows)):
                    assert content_of(row) in intact, table
                    verified += 1
            assert verified, table


def content_of(row):
    return tuple(map(row.get, ("text", "body", "subject", "digest")))


def changed(page, rng):
    """Change the start of a cell, where the sizes and types are, or bytes anywhere, or all."""
    data = bytearray(page.data)
    at = rng.choice(page.cells()) + rng.randrange(rng.choice((24, 200)))
    at, count = rng.choice([(at, 1), (at, 1), (at, 4), (at, 16), (at, 512), (1, USABLE_BYTES)])
    data[at : at + count] = rng.randbytes(len(data[at : at + count]))
    return BTreePage(page.number, bytes(data), is_authentic=False)
