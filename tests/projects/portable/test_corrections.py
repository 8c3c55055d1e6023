"""Correcting and revoking a teammate's memory, and settling competing versions."""

import asyncio
import shutil

import httpx2
import pytest
from support.cli import run, run_json
from support.devices import code_of
from support.history import git
from support.library import as_agent, texts

import afterword
from afterword.errors import InvalidInput, NotFound, Refused
from afterword.recall.sources import portable
from afterword.web.app import Site
from afterword.web.auth import PageCredentials

OLD, NEW, OTHER = (f"Staging listens on port {n}." for n in (8443, 9443, 7443))


@pytest.fixture
def original(ann, me):
    memory = ann.library.remember(OLD, triggers=["connection refused"], pinned=True).record
    ann.share(me)
    me.bind()
    return memory


def test_a_correction_holds_at_once_and_then_for_its_author(ann, me, original):
    published = me.id_of("staging")
    assert me.library.update(published, text=OLD).status == "unchanged"
    me.library.update(published, text=OTHER)
    # The id that was shown still names it.
    assert me.library.update(published, text=NEW).record.triggers == ("connection refused",)
    assert me.recalls("staging") == [NEW]
    result = me.share(ann)
    assert (len(result.changed), result.added) == (1, [])

    assert ann.library.context("Which port does staging listen on?").hits == ()
    assert ann.library.context_at("start").hits == ()
    assert as_agent(ann.library).memories() == []
    assert "corrected" in (told := ann.told()) and "source add" in told and not ann.told()
    assert "settle" in ann.library.update(original.id, tags=["ops"]).note
    result = ann.publish()
    assert (result.changed, len(result.outdated)) == ([], 1)

    ann.bind()
    assert ann.recalls("staging") == [NEW]
    assert ann.library.update(ann.id_of("staging"), text=OTHER).id == original.id
    assert len(ann.share(me).changed) == 1
    assert me.recalls("staging") == ann.recalls("staging") == [OTHER]
    assert me.publish().changed == []


def test_a_revocation_is_not_undone_unless_the_author_insists(ann, me, original):
    me.library.forget(me.id_of("staging"))
    assert me.recalls("staging") == []
    (page,) = me.share(ann).revoked
    assert (ann.folder / page).with_name(portable.UPGRADE_NOTICE).exists()
    assert ann.recalls("staging") == ann.publish().changed == [] and "revoked" in ann.told()
    assert ann.library.portable.disputes() == []
    ann.library.portable.settle(ann.library.portable.dispute(original.id[:8]), "mine")
    ann.share(me)
    assert me.recalls("staging") == ann.recalls("staging") == [OLD]
    assert me.publish().revoked == []


def test_forgetting_an_outdated_version_leaves_the_correction(ann, me, original):
    me.library.update(me.id_of("staging"), text=NEW)
    me.share(ann)
    ann.bind()
    ann.library.forget(original.id)
    assert ann.publish().revoked == [] and ann.recalls("staging") == [NEW]


@pytest.mark.parametrize("change", ["update", "forget"])
def test_an_undone_change_publishes_nothing(me, original, change):
    getattr(me.library, change)(
        me.id_of("staging"), **({"text": NEW} if change == "update" else {})
    )
    me.library.undo()
    result = me.publish()
    assert (me.recalls("staging"), result.changed, result.revoked) == ([OLD], [], [])


def test_a_correction_goes_to_no_other_folder_and_its_purge_revokes_it(me, original, tmp_path):
    with pytest.raises(Refused, match="personal"):
        me.library.update(me.id_of("staging"), personal=True)
    correction = me.library.update(me.id_of("staging"), text=NEW)
    assert me.library.publish(tmp_path / "other").added == []
    me.publish()
    me.library.purge(correction.id)
    assert me.recalls("staging") == []
    assert len(me.publish().revoked) == 1


@pytest.mark.parametrize(("change", "after"), [("update", [NEW]), ("forget", [])])
def test_an_agents_change_waits_for_the_person(me, original, change, after):
    fields = {"text": NEW} if change == "update" else {}
    # Not even the person's own words let it through.
    outcome = getattr(as_agent(me.library, said=NEW), change)(me.id_of("staging"), **fields)
    assert outcome.status == "pending"
    (hit,) = me.library.recall("staging")
    assert hit.text == OLD and "correction proposed" in hit.marks
    assert me.publish().changed == me.publish().revoked == []
    assert OLD in run("review", "list").out
    me.library.approve(outcome.id)
    result = me.publish()
    assert me.recalls("staging") == after and len(result.changed + result.revoked) == 1


def test_a_rejected_proposal_revokes_nothing(me, original):
    me.library.reject(as_agent(me.library).forget(me.id_of("staging")).id)
    assert me.recalls("staging") == [OLD] and me.publish().revoked == []


def test_competing_corrections_are_shown_and_settled_by_one_command(ann, me, teammate, original):
    (cy := teammate("cy")).pull(ann)
    cy.bind()
    for person, text in ((me, NEW), (cy, OTHER)):
        person.library.update(person.id_of("staging"), text=text)
        person.share()
    me.pull(cy)
    assert me.publish().changed == [] and me.recalls("staging") == [NEW]
    assert all("portable settle" in run("status").out for _ in "12")
    assert NEW in (shown := run("portable", "settle").out) and OTHER in shown
    (dispute,) = run_json("portable", "settle")["disputes"]
    (theirs,) = (x["id"] for x in dispute["versions"] if not x["is_own"])
    assert "Name one version" in run("portable", "settle", dispute["id"], "--keep", "zzzz").err
    assert "Commit" in run("portable", "settle", dispute["id"][:8], "--keep", theirs[:8]).out
    assert "No published memory" in run("portable", "settle").out
    me.share(ann, cy)
    ann.bind()
    for person in (me, ann, cy):
        assert person.recalls("staging") == [OTHER]
        assert (result := person.publish()).changed == result.withheld == []


def test_two_equal_changes_are_no_fork(ann, me, original):
    ann.library.update(original.id, text=NEW)
    me.library.update(me.id_of("staging"), text=NEW)
    ann.share()
    me.share()
    me.pull(ann)
    assert me.recalls("staging") == [NEW] and me.publish().withheld == []


@pytest.mark.parametrize("kept", [NEW, OTHER])
def test_an_unpublished_edit_does_not_overwrite_a_pulled_one(ann, me, original, kept):
    me.library.update(me.id_of("staging"), text=NEW)
    ann.library.update(original.id, text=OTHER)
    ann.share(me)
    assert sorted(me.recalls("staging")) == [OTHER, NEW] and "both changed" in me.told()
    assert "settle" in run("portable", "publish", "team").err
    (dispute,) = (team := me.library.portable).disputes()
    team.settle(dispute, next(x.id for x in dispute.versions if x.text == kept))
    result = me.publish()
    assert me.recalls("staging") == [kept] and result.changed == result.revoked == []
    with pytest.raises(NotFound):
        team.dispute(dispute.id)
    if kept == NEW:
        with pytest.raises(InvalidInput, match="changed meanwhile"):
            team.settle(dispute, "mine")


def test_a_watched_folder_is_never_read(ann, me, original):
    me.library.remember("Jobs wait in Redis.")
    me.share(ann)
    assert ann.recalls("Redis") == ann.library.sources.folders() == []
    (ann.folder / portable.MARKER).unlink()
    assert ann.recalls("published memories Redis") == []


def test_the_page_edits_and_forgets_it(me, original):
    entry, published = PageCredentials(8400), me.id_of("staging")
    proposal = as_agent(me.library).update(published, text=OTHER)
    with Site(me.library, entry) as site, asyncio.Runner() as runner:
        client = httpx2.AsyncClient(
            transport=httpx2.ASGITransport(site.app),
            base_url=f"{entry.origin}{entry.root}here/",
            headers={"Origin": entry.origin},
        )

        def get(view, **params):
            return runner.run(client.get(view, params=params)).text

        def post(action, **params):
            response = runner.run(client.post(f"act/{action}", json=params))
            assert response.status_code == 200, response.text
            return response.json()

        runner.run(client.get(entry.link))
        assert OLD in (review := get("review")) and "7443" in review
        me.library.reject(proposal.id)
        assert "edit=1" in (shown := get("memory", id=published)) and "forget" in shown
        assert "connection refused" in get("memory", id=published, edit=1)
        done = post("update", id=published, text=NEW)
        assert "portable publish" in done["note"] and NEW in get("memory", id=published)
        post("undo", **done["undo"][0])
        assert texts(me.library.recall("staging")) == [OLD]
        post("forget", id=published)
        runner.run(client.aclose())
    assert me.recalls("staging") == [] and len(me.publish().revoked) == 1


def test_a_correction_survives_an_export(ann, me, teammate, original, tmp_path):
    me.library.update(me.id_of("staging"), text=NEW)
    me.library.export_file(tmp_path / "export.jsonl")
    (moved := teammate("moved")).pull(ann)
    moved.bind()
    moved.library.import_file(tmp_path / "export.jsonl")
    result = moved.publish()
    assert (moved.recalls("staging"), len(result.changed), result.added) == ([NEW], 1, [])


def test_an_export_says_that_it_leaves_out_a_revocation(ann, me, teammate, original, tmp_path):
    me.library.forget(me.id_of("staging"))
    (gap,) = (x for x in me.library.export_file(tmp_path / "some").left_out if "forgot" in x.what)
    assert gap.what == "1 forgotten record, with your removal of 1 memory of the team"
    assert "--forgotten" in gap.command
    me.library.export_file(tmp_path / "all.jsonl", forgotten=True)
    (moved := teammate("moved")).pull(ann)
    moved.bind()
    moved.library.import_file(tmp_path / "all.jsonl")
    assert (moved.recalls("staging"), len(moved.publish().revoked)) == ([], 1)


def test_a_second_clone_is_watched_once_it_is_noticed(ann, me, original, tmp_path):
    me.library.update(me.id_of("staging"), text=NEW)
    me.share()
    for clone in (ann.clone, me.clone):
        git(clone, "remote", "add", "origin", "https://git.example/team/app.git")
    assert ann.recalls("staging") == [OLD]
    git(tmp_path, "clone", str(me.clone), "second")
    git(tmp_path / "second", "remote", "set-url", "origin", "https://git.example/team/app.git")
    with afterword.open(tmp_path / "second", home=tmp_path / "ann" / "home") as second:
        assert "corrected" in second.portable.take_notices()[0]
        assert second.recall("staging") == []


def test_a_revocation_outlasts_the_deletion_of_its_folder(ann, me, original):
    me.library.forget(me.id_of("staging"))
    (page,) = me.share(ann).revoked
    assert ann.recalls("staging") == []
    shutil.rmtree((ann.folder / page).parent)
    assert ann.recalls("staging") == ann.publish().added == []
    ann.library.update(original.id, text=NEW)
    assert len(ann.publish().added) == 1
    assert [(x.text, x.marks) for x in ann.library.recall("staging")] == [(NEW, ("pinned",))]


def test_approving_an_earlier_proposal_keeps_the_persons_correction(me, original):
    proposal = as_agent(me.library).update(me.id_of("staging"), tags=["ops"])
    me.library.update(me.id_of("staging"), text=NEW)
    assert me.library.approve(proposal.id).tags == ("ops",) and me.recalls("staging") == [NEW]


def test_a_proposal_about_a_text_that_the_team_has_replaced_is_refused(ann, me, original):
    proposal = as_agent(me.library).forget(me.id_of("staging"))
    ann.library.update(original.id, text=NEW)
    ann.share(me)
    assert me.recalls("staging") == [NEW]
    with pytest.raises(Refused, match="after this was proposed"):
        me.library.approve(proposal.id)


def test_a_published_correction_that_is_made_personal_is_revoked(me, original):
    correction = me.library.update(me.id_of("staging"), text=NEW)
    me.publish()
    me.library.update(correction.id, personal=True)
    assert [len(me.publish().revoked) for _ in "12"] == [1, 0]


def test_corrections_on_two_devices_are_one_memory_in_conflict(
    ann, me, teammate, original, tmp_path
):
    (desk := teammate("desk")).pull(ann)
    for device in (me, desk):
        git(device.clone, "remote", "add", "origin", "https://git.example/team/app.git")
        device.library.sync.init(str(tmp_path / "remote"), code=code_of(me.library))
    desk.bind()
    for device, text in ((me, NEW), (desk, OTHER)):
        device.library.update(device.id_of("staging"), text=text)
    assert [x.library.sync.run().conflicts for x in (me, desk, me)] == [0, 1, 1]
    (kept,) = me.recalls("staging")
    assert desk.recalls("staging") == [kept] and me.publish().changed == desk.publish().changed
    me.library.truth.settle(me.id_of("staging"))
    assert [x.library.sync.run().conflicts for x in (me, desk)] == [0, 0]
