"""Exact duplicates are deduplicated automatically, and merges of near-duplicates are proposed."""

import subprocess
import sys
from dataclasses import replace

import pytest
from support.library import configure, import_rows, texts

import afterword
from afterword.errors import Refused
from afterword.memory.dedupe import MAX_PROPOSED
from afterword.records import now

FACT = "Staging listens on port 8443"
NEAR = ("Run the linter before every commit", "Always run the linter before every commit")


def old(text=FACT, **fields):
    return {"text": text, "created": "2024-03-05T10:00:00Z", **fields}


@pytest.fixture
def unfolded(library, monkeypatch):
    """Two old duplicates with a child, as they are before deduplication."""
    with monkeypatch.context() as patch:
        patch.setattr("afterword.api.imports.deduplicate_library", lambda *_: None)
        rows = [
            old(ref="a", tags=["net"]),
            old(id="b", ref="b", tags=["ops"], parent="topic:status"),
        ]
        import_rows(library, *rows, old("Dana holds the staging certificate", parent="b"))


def state(library):
    records = {x.id: replace(x, revision="") for x in library.memories()}
    return records, [replace(hit, revision="") for hit in library.recall("staging port")]


def capsule_of(library):
    (capsule,) = [x for x in library.memories() if x.text == FACT]
    return capsule


def test_a_capsule_loses_nothing_and_its_undoing_is_exact_and_lasts(library, unfolded):
    before = state(library)
    library.history.harvest()
    capsule = capsule_of(library)
    assert (capsule.tags, capsule.ref, capsule.refs) == (("net", "ops"), "a", ("b",))
    assert (capsule.parent, capsule.updated.year) == ("topic:status", 2024)
    detail = library.show(capsule.id)
    assert (len(detail.children), len(detail.lineage)) == (1, 3)
    library.undo(capsule.id)
    library.tidy.fold()
    assert state(library) == before


def test_the_background_process_deduplicates(library, unfolded):
    command = [sys.executable, "-m", "afterword.history"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"{}\n")
        process.wait(60)
    assert capsule_of(library).merges


@pytest.mark.parametrize(
    "other",
    [
        {"pinned": True},
        {"trust": "agent"},
        {"kind": "decision"},
        {"task": "release"},
        {"scope": "personal"},
        {"created": now().isoformat()},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_only_old_unpinned_confirmed_duplicates_of_one_scope_are_deduplicated(library, other):
    import_rows(library, old(ref="a"), old(ref="b", **other))
    assert texts(library.memories()) == [FACT, FACT]


def test_nothing_is_deduplicated_unless_memory_is_on(library, unfolded):
    configure(library, mode="read-only")
    library.tidy.fold()
    assert len(library.memories()) == 3


def test_a_plain_undo_reaches_the_persons_change_through_capsules(library):
    import_rows(library, old(ref="a"), old(ref="b"))
    import_rows(library, old(ref="c"))
    assert capsule_of(library).refs == ("b", "c")
    library.undo()
    assert capsule_of(library).refs == ("b",)
    library.undo()
    assert library.memories() == []
    import_rows(library, old(ref="a"), old(ref="b"))
    assert capsule_of(library).refs == ("b",)


def test_a_child_that_comes_back_finds_the_capsule(library, unfolded):
    library.forget(library.memories()[-1].id)
    library.tidy.fold()
    (child,) = library.undo()
    assert child.parent == capsule_of(library).id


def test_a_capsule_survives_export_and_import(library, unfolded, tmp_path):
    library.tidy.fold()
    library.export_file(tmp_path / "out.jsonl")
    assert library.import_file(tmp_path / "out.jsonl").imported == 0
    with afterword.open(tmp_path, home=tmp_path / "elsewhere") as other:
        assert other.import_file(tmp_path / "out.jsonl").reasons == []
        copies, originals = (
            [replace(x, revision="", project=None) for x in each.memories()]
            for each in (other, library)
        )
        assert copies == originals


def test_purging_an_original_purges_its_capsule(library, unfolded):
    library.tidy.fold()
    library.purge(capsule_of(library).merges[1])
    assert FACT not in texts([*library.memories(), *library.memories(retired=True)])
    assert [x.parent for x in library.memories()] == ["topic:status"]


@pytest.mark.parametrize("edited", [False, True])
def test_a_link_deduplicates_and_an_unlink_gives_each_project_its_own(library, tmp_path, edited):
    (tmp_path / "other").mkdir()
    with afterword.open(tmp_path / "other") as other:
        import_rows(library, old(ref="a"))
        import_rows(other, old(ref="b"))
        other.projects.link("project")
        capsule = capsule_of(other)
        if edited:
            other.update(capsule.id, tags=["net"])
        other.projects.unlink()
        assert (capsule_of(library).ref, capsule_of(other).ref) == ("a", "b")


def test_near_duplicates_are_only_proposed(library):
    import_rows(library, *map(old, NEAR))
    (proposal,) = library.pending()
    assert [hit.marks for hit in library.recall("linter")] == [(), ()]
    library.update(library.memories()[0].id, tags=["lint"])
    library.approve(proposal.id)
    assert [(x.text, x.tags) for x in library.memories()] == [(NEAR[1], ("lint",))]


def test_a_rejected_pair_stays_away(library):
    import_rows(library, *map(old, NEAR))
    library.reject(library.pending()[0].id)
    import_rows(library, old(NEAR[0], ref="again"))
    assert library.pending() == []


def test_a_proposal_does_not_overwrite_a_later_correction(library):
    import_rows(library, *map(old, NEAR))
    library.update(library.memories()[0].id, text="Run the linter only in CI")
    with pytest.raises(Refused, match="changed since"):
        library.approve(library.pending()[0].id)
    library.tidy.fold()
    assert library.pending() == []


@pytest.mark.parametrize(
    "pair",
    [
        (NEAR[0], "Never run the linter before every commit"),
        (FACT, "Staging listens on port 8444"),
        ("The pool has 3 readers, 5 writers", "The pool has 5 readers, 3 writers"),
        ("提交前运行测试", "提交前不要运行测试"),
    ],
)
def test_a_negation_or_another_number_is_never_proposed(library, pair):
    import_rows(library, *map(old, pair))
    assert library.pending() == []


def test_only_a_few_proposals_wait_at_a_time(library):
    steps = [f"run {tool} before commit {n}" for n, tool in enumerate(["ruff", "mypy", "tox"] * 2)]
    import_rows(library, *(old(start + step) for step in steps for start in ("", "Always ")))
    library.tidy.fold()
    assert len(library.pending()) == MAX_PROPOSED
