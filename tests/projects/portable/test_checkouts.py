"""Branches, worktrees and deleted folders neither bring back nor hide a memory."""

import shutil

import pytest
from support.history import git
from support.library import texts

import afterword
from afterword.projects.portable import writer
from afterword.projects.portable.check import check
from afterword.recall.sources import portable

OLD, NEW, OTHER = (f"Staging listens on port {n}." for n in (8443, 9443, 7443))


def add_worktree(person):
    """Return another worktree of the person's clone, as a teammate with the same library."""
    path = person.clone.with_name("worktree")
    git(person.clone, "worktree", "add", str(path))
    return type(person)(afterword.open(path, home=person.clone.with_name("home")), path)


def test_a_branch_without_the_folder_has_no_rules_even_if_a_file_stays(ann, me):
    ann.library.remember(OLD, kind="rule")
    ann.share(me)
    me.bind()
    (me.folder / ".DS_Store").touch()
    git(me.clone, "switch", "--orphan", "bare")
    assert me.library.context_at("start").hits == () and not me.told()
    git(me.clone, "switch", "main")
    assert texts(me.library.context_at("start").hits) == [OLD]


def test_a_bound_folder_of_the_same_name_elsewhere_hides_no_offer(ann, me, teammate):
    for person, text in ((ann, OLD), (cy := teammate("cy"), "Logs go to Loki.")):
        person.library.remember(text)
        person.share()
    me.library.sources.add_folder(cy.folder, personal=True)
    me.pull(ann)
    assert [x.path for x in me.library.portable.find()] == [str(me.folder)]


def test_a_worktree_that_lags_competes_with_nothing(ann, me):
    ann.library.remember(OLD)
    ann.share(me)
    me.bind()
    me.library.update(me.id_of("staging"), text=NEW)
    me.share(ann)
    with (lagging := add_worktree(ann)).library:
        lagging.publish()
    me.library.update(me.id_of("staging"), text=OTHER)
    me.share(ann)
    ann.bind()
    ann.library.update(ann.id_of("staging"), text=OLD)
    assert [(x.text, x.marks) for x in ann.library.recall("staging")] == [(OLD, ())]
    assert not ann.told() and ann.library.portable.disputes() == []


def test_a_revocation_pulled_in_another_worktree_holds_for_its_author(ann, me):
    ann.library.remember(OLD, kind="rule")
    ann.share(me)
    ann.bind()
    me.bind()
    me.library.forget(me.id_of("staging"))
    me.share()
    with (ahead := add_worktree(ann)).library:
        ahead.pull(me)
        assert "revoked" in ahead.told()
        assert ahead.recalls("staging") == texts(ahead.library.context_at("start").hits) == []
    git(ann.clone, "worktree", "remove", str(ahead.clone))
    assert ann.recalls("staging") == [OLD]


@pytest.mark.parametrize("has_seen_it", [False, True])
def test_a_revoked_memory_whose_folder_was_deleted_stays_revoked(ann, me, has_seen_it):
    memory = ann.library.remember(OLD)
    ann.share(me)
    me.bind()
    me.library.forget(me.id_of("staging"))
    (page,) = me.share(*[ann] * has_seen_it).revoked
    ann.told()
    shutil.rmtree((me.folder / page).parent)
    me.share(ann)
    ann.bind()
    assert not has_seen_it or ann.recalls("staging") == []
    assert ann.publish().added == ann.recalls("staging") == []
    ann.library.update(memory.id, text=NEW)
    assert len(ann.publish().added) == 1 and ann.recalls("staging") == [NEW]


def test_a_correction_is_followed_where_the_folder_is_not_bound(ann, me):
    ann.library.remember(OLD)
    ann.share(me)
    me.bind()
    me.library.update(me.id_of("staging"), text=NEW)
    me.share(ann)
    me.library.sources.remove_folder(str(me.folder))
    ann.bind()
    ann.library.forget(ann.id_of("staging"))
    ann.share(me)
    assert "revoked" in me.told() and me.recalls("staging") == []


def test_a_crlf_checkout_is_read_and_corrected(ann, me):
    ann.library.remember(f"{OLD}\nIt is behind the VPN.")
    git(me.clone, "config", "core.autocrlf", "true")
    ann.share(me)
    assert b"\r\n" in (me.folder / portable.MARKER).read_bytes()
    me.bind()
    me.library.update(me.id_of("staging"), text=NEW)
    assert me.share(ann).withheld == ann.publish().withheld == []


def test_every_committed_folder_is_checked(me):
    for number in range(9):
        writer.create(me.clone / f"team-{number}")
    me.commit()
    assert len(check(None)) == 9
