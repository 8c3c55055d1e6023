"""One page is damaged at a random offset, and the library is salvaged."""

import random
from collections import Counter

import pytest
from support import confinement, damage
from support.damage import PAGE, PURGED, Original, change_bytes, wipe
from support.forks import SEED, STRESS, apart
from support.history import faults, is_anywhere

import afterword
from afterword.errors import LibraryError

OFFSETS, SIZE = (200, 48) if STRESS else (1, 12)
RECORD_TABLES = {
    "bodies",
    "messages",
    "edges",
    "switches",
    "projects",
    "sources",
    "exhibits",
    "chunks",
}


@pytest.mark.timeout(3600 if STRESS else 300)
def test_damage_shows_and_costs_no_more_than_its_page(project, home, tmp_path):
    rng, library = random.Random(SEED), afterword.open(project, home=tmp_path / "original")
    damage.fill(library, home, rng, SIZE)
    original, totals = Original.of(library), {}
    size = library.workspace.runtime.locations.library.stat().st_size

    def trial(offset, harm, snapshot):
        page = offset // PAGE + 1
        name, rows = original.pages.get(page, ("free", 0))
        with original.copy(tmp_path / "copy", snapshot=snapshot) as copy:
            file = copy.workspace.runtime.locations.library
            wipe(file, page) if harm == "zeroed page" else change_bytes(file, offset, rng)
            is_shown = copy.status().state == "corrupt"
            report = copy.salvage()
            lost, is_intact = original.lost_in(copy), faults(copy) == []
            assert not is_anywhere(copy, PURGED), (name, harm)
        named = {each for loss in report.lost for each in loss.ids} if report else set()
        unnamed = {x for kind, x in lost if kind in ("memories", "messages")} - named
        assert not unnamed and (report.lost if lost else True), (name, harm, lost)
        on_page = rows * (name in RECORD_TABLES)
        assert len(lost) <= on_page or name == "keys", (name, harm, lost)
        return Counter(shown=is_shown, sound=is_intact, on_page=on_page, lost=len(lost))

    # Not the salt that begins the file, which a raw key does not use.
    for offset in (rng.randrange(16, size - 4) for _ in range(OFFSETS)):
        offset = min(offset, (offset // PAGE + 1) * PAGE - 4)
        for harm in ("four bytes", "zeroed page"):
            for snapshot in (False, True):
                totals.setdefault((harm, snapshot), Counter()).update(trial(offset, harm, snapshot))
    print(f"\n{size // PAGE} pages, {len(original.records)} records")
    for (harm, snapshot), total in totals.items():
        print(f"{harm}, {'with' if snapshot else 'without'} a snapshot: {dict(total)}")
    assert all(x["shown"] == x["sound"] == OFFSETS for x in totals.values())


def test_a_salvage_that_runs_out_of_space_changes_nothing(project, tmp_path):
    (disk := tmp_path / "disk").mkdir()

    def run():
        confinement.own_mounts()
        confinement.mount_small_disk(disk, 8 * confinement.MIB)
        with afterword.open(project, home=disk) as library:
            library.remember("Staging uses port 8443")
            library.close()
            wipe(file := library.workspace.runtime.locations.library, 1)
            before = file.read_bytes()
            for free in (0, len(before) // 2, len(before) * 3 // 2):
                ballast = confinement.fill(disk, free)
                with pytest.raises(LibraryError, match="space"):
                    library.salvage()
                assert (file.read_bytes(), library.backups.copies()) == (before, [])
                ballast.unlink()
            return library.salvage().memories

    confinement.require_own_mounts()
    assert apart(run) == 1
