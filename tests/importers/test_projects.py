"""An import keeps the records of two clients apart."""

import json
from contextlib import ExitStack

import pytest
from support.history import repository
from support.library import texts
from support.predecessors import agentmem_chain

import afterword
from afterword.upkeep import projects


@pytest.fixture
def checkout(tmp_path):
    """Opens a library in a repository, whose remote is named after its folder."""
    with ExitStack() as stack:

        def open_(name, machine="old", *, has_remote=True):
            if not (folder := tmp_path / machine / name).exists():
                folder.mkdir(parents=True)
                repository(folder, f"git@example.invalid:{name}.git" if has_remote else None)
            return stack.enter_context(afterword.open(folder, home=tmp_path / machine / "home"))

        yield open_


def mem0_export(path, **memories):
    rows = [{"id": f"{path.stem}-{x}", "memory": y, "app_id": x} for x, y in memories.items()]
    path.write_text(json.dumps({"results": rows}), encoding="utf-8")
    return path


def test_a_name_does_not_lead_to_another_folder(checkout, tmp_path):
    api, shop = checkout("acme/api"), checkout("birch/shop")
    api.remember("Acme signs with slot 1")
    path = mem0_export(tmp_path / "birch.json", api="Birch signs with slot 4", shop="Carts expire")
    report = shop.import_file(path)
    assert texts(api.memories()) == ["Acme signs with slot 1"]
    assert texts(shop.memories()) == ["Carts expire"]
    ((apart, name),) = report.unlinked.items()
    assert name == "api"
    projects.link((theirs := checkout("birch/api")).workspace, apart[:8])
    assert texts(theirs.memories()) == ["Birch signs with slot 4"]
    assert [x.import_file(path).imported for x in (api, shop, theirs)] == [0, 0, 0]

    third = mem0_export(tmp_path / "cedar.json", api="Cedar signs with slot 9", web="It is static")
    assert sorted(shop.import_file(third).unlinked.values()) == ["api (2)", "web"]
    assert texts(theirs.memories()) == ["Birch signs with slot 4"]
    assert shop.import_file(third).imported == 0


@pytest.mark.parametrize("has_namesake", [False, True])
def test_a_name_means_this_project_unless_another_has_it_too(checkout, tmp_path, has_namesake):
    api = checkout("birch/api")
    if has_namesake:
        checkout("acme/api").remember("Acme signs with slot 1")
    path = mem0_export(tmp_path / "mem0.json", api="Signing uses slot 4", shop="Carts expire")
    assert ("api" in api.import_file(path).unlinked.values()) is has_namesake
    assert len(api.memories()) == (0 if has_namesake else 1)


def test_a_purged_record_does_not_return_in_a_project_of_its_name(checkout, tmp_path):
    api = checkout("birch/api")
    path = mem0_export(tmp_path / "mem0.json", api="Signing uses slot 4", shop="Carts expire")
    api.import_file(path)
    api.purge(api.memories()[0].id)
    assert checkout("birch/web").import_file(path).imported == 0


def test_a_repository_without_its_owner_is_only_ever_this_one(checkout, tmp_path):
    agentmem_chain(root := tmp_path / "agentmem", ["Sign with 4."], scope=("repository", "api"))
    outer, inner = checkout("acme/api"), checkout("acme/api/vendor/tool")
    assert [*inner.import_file(root).unlinked.values()] == ["api"]
    assert outer.memories() == []


def test_notes_about_a_user_stay_in_their_project(checkout):
    api, shop = checkout("acme/api"), checkout("birch/shop")
    (docs := api.workspace.cwd / "docs").mkdir()
    (docs / "USER.md").write_text("# User model\n\nPassports are in kyc_docs.", encoding="utf-8")
    api.import_file(docs)
    assert [x.scope for x in api.memories()] == ["project"]
    assert shop.memories() == []
