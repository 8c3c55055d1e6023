"""What is synced between devices, and how conflicting changes are handled."""

import re
from dataclasses import replace

import pytest
from support.devices import code_of, device, state_of, sync_until_quiet
from support.history import faults, git, is_anywhere, messages, sql
from support.library import as_agent, import_rows, message, texts

from afterword.errors import InvalidInput, NotFound, Refused, SyncError
from afterword.memory.tree import outline
from afterword.recall.hits import IN_CONFLICT
from afterword.sync import git_transport, targets
from afterword.sync.targets import remote_names

FACT = "The warehouse service listens on port 8471."


@pytest.fixture
def remote(tmp_path):
    return tmp_path / "remote"


@pytest.fixture
def apart(tmp_path):
    with device(tmp_path, "laptop") as laptop, device(tmp_path, "desk") as desk:
        yield laptop, desk


@pytest.fixture
def pair(apart, remote):
    join(apart, remote)
    return apart


def join(libraries, target, **options):
    for each in libraries:
        each.sync.init(str(target), code=lambda: code_of(libraries[0]), **options)
    sync_until_quiet(*libraries)


def shared(pair, text=FACT):
    memory_id = pair[0].remember(text).id
    sync_until_quiet(*pair)
    return memory_id


def test_a_memory_follows_its_repository_and_the_remote_cannot_read_it(pair, remote):
    shared(pair)
    assert texts(pair[1].recall("warehouse port")) == [FACT]
    assert not any(b"warehouse" in x.read_bytes() for x in remote.rglob("*") if x.is_file())
    assert remote_names(pair[1].workspace) == [str(remote)]


def test_a_device_joins_with_its_own_library_and_keeps_all_of_it(apart, remote):
    laptop, desk = apart
    for name, each in zip(("laptop", "desk"), apart, strict=True):
        each.remember(f"Known on the {name}.")
        each.vault.set("db", f"password of the {name}")
        each.purge(each.remember(f"Purged on the {name}.").id)
    laptop.sync.init(str(remote))
    with pytest.raises(InvalidInput, match="does not open the remote"):
        desk.sync.init(str(remote), code=code_of(desk))
    join(apart, remote)

    assert state_of(laptop) == state_of(desk)
    for each in apart:
        assert set(texts(each.memories())) == {"Known on the laptop.", "Known on the desk."}
        assert len(each.projects.listing().projects) == 1
        assert len({each.vault.get(ref) for ref in each.vault.refs()}) == 2
        with each.workspace.read_unchecked() as txn:
            for text in ("Purged on the laptop.", "Purged on the desk."):
                assert txn.tables.tombstones.blocks(text, txn.view.project)
        assert not faults(each)
    desk.vault.remove(desk.vault.refs()[1])
    sync_until_quiet(*apart)
    assert laptop.vault.refs() == ["db"]


def test_concurrent_edits_stay_a_conflict_until_the_person_settles_it(pair):
    laptop, desk = pair
    memory_id = shared(pair)
    laptop.update(memory_id, text="The warehouse port is 1.")
    desk.update(memory_id, text="The warehouse port is 2.")
    sync_until_quiet(*pair)
    laptop.update(memory_id, tags=["ports"])
    sync_until_quiet(*pair)

    assert IN_CONFLICT in desk.recall("warehouse port")[0].marks
    (conflict,) = desk.truth.conflicts()
    (other,) = conflict.others
    with pytest.raises(Refused):
        as_agent(desk).truth.settle(memory_id)
    desk.truth.settle(memory_id, keep=other.revision[:8])
    sync_until_quiet(*pair)
    assert texts(laptop.memories()) == [other.text]
    assert not laptop.truth.conflicts()


def test_the_same_edit_on_two_devices_is_no_conflict(pair):
    memory_id = shared(pair)
    for each in pair:
        each.update(memory_id, text="The warehouse port is 9.")
    sync_until_quiet(*pair)
    assert not pair[0].truth.conflicts()


def test_cycles_and_orphans_go_to_review(pair):
    laptop, desk = pair
    one, two, parent, child = (shared(pair, f"About {x}.") for x in ("one", "two", "up", "down"))
    laptop.update(one, parent=two)
    desk.update(two, parent=one)
    laptop.forget(parent)
    desk.update(child, parent=parent)
    sync_until_quiet(*pair)

    found = {x.memory.id: x.reason for x in laptop.truth.conflicts()}
    assert found == {one: "cycle", two: "cycle", child: "orphan"}
    assert len(outline(laptop.memories())) == 3
    laptop.truth.settle(one)
    laptop.truth.settle(child)
    sync_until_quiet(*pair)
    assert not desk.truth.conflicts()


def test_a_purge_beats_an_edit_and_reaches_the_other_devices_history(pair):
    laptop, desk = pair
    memory_id = shared(pair)
    import_rows(desk, message(f"As we know: {FACT}"))
    desk.update(memory_id, text="The warehouse moved to zanzibar.")
    desk.sync.run()
    laptop.purge(memory_id)
    sync_until_quiet(*pair)
    for each in pair:
        assert not is_anywhere(each, "zanzibar")
        assert not is_anywhere(each, "8471.")
        assert not faults(each)


def test_a_deleted_project_is_deleted_on_every_device(pair):
    laptop, desk = pair
    shared(pair)
    import_rows(desk, message("Only the desk heard of zanzibar."))
    laptop.projects.delete()
    sync_until_quiet(*pair)
    assert not is_anywhere(desk, "zanzibar")
    assert state_of(laptop) == state_of(desk)
    assert not faults(desk)


def test_a_candidate_travels_only_once_approved(pair):
    laptop, desk = pair
    with laptop.workspace.write(adds=True) as txn:
        candidate = txn.propose(replace(txn.draft(FACT), score=0.9), "it was found").id
    sync_until_quiet(*pair)
    assert not is_anywhere(desk, "warehouse")
    assert not faults(desk)
    laptop.approve(candidate)
    sync_until_quiet(*pair)
    assert texts(desk.memories()) == [FACT]


def test_history_travels_only_if_asked_and_so_do_its_purges(pair, remote):
    laptop, desk = pair
    import_rows(laptop, message("We spoke of zanzibar."), message("And of timbuktu."))
    sync_until_quiet(*pair)
    assert not messages(desk)

    laptop.sync.init(str(remote), history=True)
    desk.sync.run()
    first, second = sorted(messages(desk), key=lambda each: each.text, reverse=True)
    desk.purge(first.id)
    desk.forget(second.id)
    sync_until_quiet(*pair)
    assert not is_anywhere(laptop, "zanzibar")
    assert sql(laptop, "SELECT state FROM messages WHERE id = ?", second.id) == [("forgotten",)]
    assert not faults(laptop)


def test_history_in_many_batches_arrives_whole_and_in_its_states(pair, remote, monkeypatch):
    monkeypatch.setattr("afterword.sync.sync_run.BATCH_CHARACTERS", 1)
    laptop, desk = pair
    import_rows(laptop, *(message(f"We spoke of island {n}.") for n in range(5)))
    *_, forgotten, _ = messages(laptop)
    laptop.forget(forgotten.id)
    laptop.sync.init(str(remote), history=True)
    desk.sync.run()
    states = "SELECT id, state FROM messages ORDER BY id"
    assert sql(desk, states) == sql(laptop, states)
    assert (forgotten.id, "forgotten") in sql(desk, states)


def test_plain_undo_leaves_other_devices_changes(pair):
    shared(pair)
    with pytest.raises(NotFound):
        pair[1].undo()


def test_a_rotated_code_lets_the_next_device_in(pair, remote, tmp_path):
    laptop, desk = pair
    laptop.vault.set("db", "a long password")
    old, new = code_of(laptop), laptop.key_manager.rotate(lambda _: None)
    sync_until_quiet(*pair)
    with device(tmp_path, "third") as third:
        with pytest.raises(InvalidInput):
            third.sync.init(str(remote), code=old)
        third.sync.init(str(remote), code=new)
        assert third.vault.get("db") == desk.vault.get("db") == "a long password"


def test_what_a_device_wrote_under_its_former_id_is_still_sent(pair):
    laptop, desk = pair
    laptop.remember(FACT)
    laptop.workspace.runtime.database.import_key(code_of(laptop))
    laptop.remember("Written under the new id.")
    sync_until_quiet(*pair)
    assert len(desk.memories()) == 2


@pytest.mark.parametrize("harm", ["altered", "missing", "swapped"])
def test_a_bad_batch_is_named_and_sync_goes_on_once_it_is_back(pair, remote, harm):
    laptop, desk = pair
    for text in (FACT, "A second fact."):
        laptop.remember(text)
        laptop.sync.run()
    first, second = sorted(remote.rglob("*-*.batch"))
    sound = first.read_bytes()
    if harm == "missing":
        first.unlink()
    else:
        first.write_bytes(sound[:-1] if harm == "altered" else second.read_bytes())

    with pytest.raises(SyncError, match=f"Batch 1 of device {first.parent.name}"):
        desk.sync.run()
    assert not desk.memories()
    assert "Batch 1" in desk.status().sync.failure
    first.write_bytes(sound)
    desk.sync.run()
    assert len(desk.memories()) == 2
    assert desk.status().sync.failure is None


def test_a_foreign_batch_is_named_and_stops_nothing_else(pair, remote):
    stranger = remote / "batches" / "stranger"
    stranger.mkdir(parents=True)
    (stranger / "0000000001.batch").write_bytes(b"AWS1" + bytes(60))
    pair[0].remember(FACT)
    for each in pair:
        with pytest.raises(SyncError, match="device stranger does not verify"):
            each.sync.run()
    assert texts(pair[1].memories()) == [FACT]


@pytest.mark.parametrize("name", ["folder", "memory.git"])
def test_the_first_release_finds_a_batch_that_tells_it_to_upgrade(apart, tmp_path, name):
    files = target = tmp_path / name
    if name.endswith(".git"):
        git(tmp_path, "init", "--bare", name)
    join(apart, target)
    if name.endswith(".git"):
        git(tmp_path, "clone", "--branch", "afterword-sync", name, "files")
        files = tmp_path / "files"
    # It lists only files with such a name, and blames a newer release for any other first bytes.
    (notice,) = files.glob(f"batches/*/{'[0-9]' * 10}.batch")
    assert re.fullmatch("upgrade-afterword[a-z-]{0,47}", notice.parent.name)
    assert (notice.stem, notice.read_bytes().startswith(b"AWS1")) == ("0000000001", False)


def test_an_emptied_remote_is_not_written_to_and_a_new_one_gets_everything(pair, remote, tmp_path):
    shared(pair)
    remote.rename(tmp_path / "unmounted")
    remote.mkdir()
    pair[1].remember("Waits.")
    with pytest.raises(SyncError, match="is missing"):
        pair[1].sync.run()
    assert not any(remote.iterdir())
    assert pair[1].status().sync.waiting
    with device(tmp_path, "third") as third:
        join([pair[1], third], tmp_path / "new")
        assert len(third.memories()) == 2


def test_git_carries_changes_survives_a_race_and_reports_a_failed_push(apart, tmp_path):
    laptop, desk = apart
    bare = tmp_path / "memory.git"
    git(tmp_path, "init", "--bare", bare.name)
    laptop.remember(FACT)
    join(apart, bare)
    assert texts(desk.memories()) == [FACT]

    late = git_transport.GitTransport(str(bare), tmp_path / "clone")
    late.slots()
    shared(apart, "Pushed first.")
    late.put_keyring("late", b"\r\n")
    assert git_transport.GitTransport(str(bare), tmp_path / "other").keyrings()["late"] == b"\r\n"

    git(bare, "config", "receive.maxInputSize", "1")
    laptop.remember("Cannot be pushed.")
    with pytest.raises(SyncError, match="git push failed"):
        laptop.sync.run()
    assert laptop.status().sync.waiting == 1
    git(bare, "config", "--unset", "receive.maxInputSize")
    sync_until_quiet(*apart)
    assert len(desk.memories()) == 3


@pytest.mark.parametrize(
    ("given", "target"),
    [
        ("git@example.invalid:me/memory", "git+git@example.invalid:me/memory"),
        ("https://example.invalid/me/memory.git", "git+https://example.invalid/me/memory.git"),
        ("git+https://example.invalid/memory", "git+https://example.invalid/memory"),
        ("https://example.invalid/", "https://example.invalid"),
    ],
)
def test_a_target_is_known_by_its_form(given, target, tmp_path):
    assert targets.parse_target(given, tmp_path) == target


@pytest.mark.parametrize(
    "given",
    ["", "--help", "git+-v", "ssh://-v/x", "ext::x", "ftp://x/y", "https://me:pw@example.invalid"],
)
def test_a_target_that_could_mislead_git_or_contains_a_password_is_refused(given, tmp_path):
    with pytest.raises(InvalidInput):
        targets.parse_target(given, tmp_path)


def test_an_agent_can_sync_but_cannot_choose_the_remote(pair, tmp_path):
    agent = as_agent(pair[0])
    with pytest.raises(Refused):
        agent.sync.init(str(tmp_path / "elsewhere"))
    agent.remember(FACT)
    assert agent.sync.run().sent


def test_a_verdict_on_an_excerpt_travels_with_history(apart, remote):
    laptop, desk = apart
    join(apart, remote, history=True)
    import_rows(laptop, message("From now on, always use pnpm in this repo, never npm."))
    laptop.rebuild()
    (hit,) = (x for x in laptop.brief().hits if x.kind == "instruction")
    sync_until_quiet(*apart)
    desk.rebuild()
    assert "pnpm" in desk.brief().text
    laptop.forget(hit.id)
    sync_until_quiet(*apart)
    assert "pnpm" not in desk.brief().text
    assert not faults(desk)
