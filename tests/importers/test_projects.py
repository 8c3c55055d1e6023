"""An import keeps the records of two clients apart."""

import json
from contextlib import ExitStack

import pytest
from support.history import history, repository
from support.library import as_agent, configure, import_rows, message, texts
from support.predecessors import agentmem_chain

import afterword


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
    (theirs := checkout("birch/api")).projects.link(apart[:8])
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


def two_clients(checkout, **options):
    acme, birch = (checkout(x, **options) for x in ("acme/api", "birch/api"))
    acme.remember("Acme signs with slot 1")
    birch.remember("Birch signs with slot 4")
    birch.update(birch.remember("Birch likes tabs").id, personal=True)
    import_rows(birch, message("Birch is merging"))
    return acme, birch


@pytest.mark.parametrize("is_markdown", [False, True])
@pytest.mark.parametrize("is_known", [False, True])
def test_each_project_of_a_whole_export_goes_by_its_remote(
    checkout, tmp_path, is_markdown, is_known
):
    _, birch = two_clients(checkout)
    export = birch.export_markdown if is_markdown else birch.export_file
    export(path := tmp_path / "all", everything=True)
    acme, birch = checkout("acme/api", "new"), checkout("birch/api", "new")
    if is_known:
        configure(birch, for_project=True, recall_limit=2)
    report = acme.import_file(path)
    assert (report.failed, len(report.unlinked)) == (0, 0 if is_known else 1)
    assert texts(acme.memories()) == ["Acme signs with slot 1", "Birch likes tabs"]
    assert texts(birch.memories()) == ["Birch signs with slot 4", "Birch likes tabs"]
    assert (history(acme), len(history(birch))) == ([], 0 if is_markdown else 1)
    birch.remember("Birch ships on Fridays")
    assert len(birch.projects.listing().projects) == 2
    assert [x.import_file(path).imported for x in (acme, birch)] == [0, 0]


def test_a_project_without_a_remote_is_kept_apart_until_it_is_linked(checkout, tmp_path):
    _, birch = two_clients(checkout, has_remote=False)
    birch.export_file(path := tmp_path / "all.jsonl", everything=True)
    new = checkout("birch/api", "new", has_remote=False)
    assert len(new.import_file(path).unlinked) == 2
    assert texts(new.memories()) == ["Birch likes tabs"]
    new.projects.link(birch.projects.listing().current)
    assert texts(new.memories()) == ["Birch signs with slot 4", "Birch likes tabs"]
    new.projects.delete()
    assert new.memories() == []


def test_an_export_of_one_project_goes_where_it_is_imported(checkout, tmp_path):
    two_clients(checkout)[0].export_file(path := tmp_path / "one.jsonl")
    other = checkout("cedar/web", "new")
    assert other.import_file(path).unlinked == {}
    assert texts(other.memories()) == ["Acme signs with slot 1", "Birch likes tabs"]


def test_an_agent_takes_only_its_own_project_from_a_whole_export(checkout, tmp_path):
    two_clients(checkout)[1].export_file(path := tmp_path / "all.jsonl", everything=True)
    acme = checkout("acme/api", "new")
    as_agent(acme).import_file(path)
    assert texts(acme.memories()) == ["Acme signs with slot 1"]
    assert len(acme.projects.listing().projects) == 1


def test_a_section_added_to_a_whole_export_stays_with_its_project(checkout, tmp_path):
    acme, birch = two_clients(checkout)
    birch.export_markdown(folder := tmp_path / "all", everything=True)
    page = (folder / "MEMORY.md").read_text(encoding="utf-8")
    (folder / "MEMORY.md").write_text(page.replace("\n## ", "\n## DNS\nSlow\n## "), "utf-8")
    assert acme.import_file(folder).imported == 1
    assert ["Slow" in texts(x.memories()) for x in (acme, birch)] == [False, True]
