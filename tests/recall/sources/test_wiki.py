"""Folders of Markdown pages."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from support.cli import run, run_json
from support.library import texts

import afterword
from afterword.errors import InvalidInput, NotFound, Refused
from afterword.recall.sources import wiki as wiki_module
from afterword.records import Source
from afterword.runtime.resources import Runtime

PORT = "Staging listens on port 8443."
SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())


def bind(library, folder, *, personal=False):
    return library.sources.add_folder(folder, personal=personal)


def leftovers(library):
    with library.workspace.read_unchecked() as txn:
        tables = txn.tables
        return tables.graph.mentions_of(None), tables.passages.index.document_frequencies(["8443"])


@pytest.fixture
def page(tmp_path, library):
    path = tmp_path / "wiki" / "ops.md"
    write(path, f"# Ops\n## Staging\n{PORT}\n## Queue\nJobs wait in Redis.\n")
    bind(library, path.parent)
    return path


@pytest.fixture
def host(library, monkeypatch):
    """Throttle rescans for a long time, as a host does for a very large folder."""
    monkeypatch.setattr(wiki_module, "_UNTHROTTLED_SCAN_SECONDS", 0)
    monkeypatch.setattr(wiki_module, "_THROTTLE_FACTOR", 1e9)
    with closing(Runtime(library.workspace.runtime.locations, mode="engine")) as runtime:
        yield afterword.Library(replace(library.workspace, runtime=runtime))


def test_a_page_is_cut_at_headings_and_cited_by_path(lanes, library, page):
    hit = library.recall("staging port")[0]
    assert (hit.title, hit.text, hit.trust) == ("Ops > Staging", PORT, "external")
    assert hit.ref == str(page)
    assert f'external page "{page}"' in library.context("which port does staging listen on").text
    with pytest.raises(Refused, match="Edit the file"):
        library.forget(hit.id)


@pytest.mark.parametrize("reader", ["library", "host"])
@pytest.mark.parametrize("way", ["recall", "context", "show"])
@pytest.mark.parametrize("change", ["edit", "delete", "vanish"])
def test_a_stale_passage_is_never_served(request, page, reader, way, change):
    reader = request.getfixturevalue(reader)
    (old,) = reader.recall("staging port")
    if change == "edit":
        write(page, page.read_text(encoding="utf-8").replace("8443", "9443"))
    elif change == "delete":
        page.unlink()
    else:
        shutil.rmtree(page.parent)
    if way == "show":
        with pytest.raises(NotFound):
            reader.show(old.id)
    else:
        hits = (
            reader.recall("staging port")
            if way == "recall"
            else reader.context("staging port").hits
        )
        assert texts(hits) == [PORT.replace("8443", "9443")] * (change == "edit")


def test_a_renamed_page_is_cited_by_its_new_path(host, page):
    assert host.recall("Redis")
    moved = page.rename(page.with_name("run book.markdown"))
    assert [hit.ref for hit in host.recall("Redis")] == [str(moved)]


def test_a_folder_that_comes_back_is_searched_again(library, page, tmp_path):
    away = page.parent.rename(tmp_path / "away")
    page.parent.symlink_to(away)
    assert library.recall("Redis") == []
    assert library.sources.folders()[0].state == "missing"
    page.parent.unlink()
    away.rename(page.parent)
    assert library.recall("Redis")


def test_encodings_links_and_secrets(library, tmp_path):
    folder = tmp_path / "wiki"
    write(folder / "bom.md", f"\ufeff# Quokka\r\nThe token\r\nis {SECRET}\r\n")
    (folder / "latin.md").write_bytes("quokka café".encode("latin-1"))
    (folder / "wide.md").write_bytes("quokka".encode("utf-16-le"))
    write(folder / ".git" / "hidden.md", "quokka")
    write(tmp_path / "private" / "diary.md", "quokka")
    (folder / "link.md").symlink_to(tmp_path / "private" / "diary.md")
    (folder / "linked").symlink_to(tmp_path / "private")
    problems = sorted(bind(library, folder).problems)
    assert problems == ["latin.md: it is not UTF-8", "wide.md: it is not UTF-8"]
    (hit,) = library.recall("quokka")
    assert hit.title == "Quokka"
    assert library.show(hit.id).record.text == "The token\nis [redacted]"


def test_pages_beyond_the_limit_are_reported(library, page, monkeypatch):
    monkeypatch.setattr(wiki_module, "MAX_PAGES", 2)
    for name in "abc":
        write(page.with_name(f"{name}.md"), "more")
    binding = bind(library, page.parent)
    assert (binding.pages, binding.problems) == (2, ("any page beyond the first 2",))


def test_overlapping_folders_give_each_passage_once(library, page):
    bind(library, page.parent, personal=True)
    bind(library, page.parent.parent)
    assert texts(library.recall("staging port")) == [PORT]


def test_a_folder_keeps_to_its_project_and_scope(library, page, tmp_path):
    (tmp_path / "other").mkdir()
    (hit,) = library.recall("Redis")
    assert library.recall("Redis", scope="personal") == []
    with afterword.open(tmp_path / "other") as other:
        other.remember("Fonts are bundled")
        assert other.recall("Redis", deep=True) == []
        assert texts(other.recall(date="today")) == ["Fonts are bundled"]
        assert other.graph("Redis").entities == ()
        with pytest.raises(NotFound):
            other.show(hit.id)


@pytest.mark.parametrize("how", ["remove", "delete the project"])
def test_nothing_is_left_of_a_folder_that_is_gone(library, page, how):
    (binding,) = library.sources.folders()
    if how == "remove":
        library.sources.remove_folder(binding.id)
    else:
        library.connect("Redis", "backs", "jobs")
        library.projects.delete()
    # As a host would that was reading the folder just then.
    library.workspace.runtime.wiki.refresh(Source(binding.id, None, binding.path))
    assert leftovers(library) == ([], {})
    assert (library.recall("Redis"), library.graph().edges) == ([], ())


def test_setup_offers_the_wiki_and_only_a_person_manages_it(project, tmp_path, monkeypatch):
    write(tmp_path / "wiki" / "ops.md", PORT)
    monkeypatch.chdir(project)
    monkeypatch.setenv("AFTERWORD_MODEL", "none")
    monkeypatch.setenv("DSH_WIKI_ROOT", str(tmp_path / "wiki"))
    assert run_json("setup", "--yes")["wiki"]["scope"] == "personal"
    assert str(tmp_path / "wiki" / "ops.md") in run("recall", "staging").out
    assert [x["pages"] for x in run_json("source", "list")["sources"]] == [1]
    monkeypatch.setenv("CLAUDECODE", "1")
    for arguments in (["add", project], ["list"], ["remove", tmp_path / "wiki"]):
        assert run_json("source", *arguments, code=1)["type"] == "Refused"


def test_automatic_recall_says_when_the_wiki_was_left_out(library, page, monkeypatch):
    monkeypatch.setattr("afterword.runtime.resources.LOCK_WAIT_SECONDS", 0.01)
    write(page, "# Ops\nStaging listens on port 9443.\n")
    with afterword.open(library.workspace.cwd) as other, library.workspace.write():
        context = other.context("Which port does staging listen on?")
    assert context.hits == ()
    assert context.faults[0].startswith("The wiki was left out")


def test_one_file_is_bound_without_its_neighbours_and_followed(library, host, tmp_path):
    path = tmp_path / "notes" / "CHANGELOG.md"
    write(path, PORT)
    write(path.with_name("other.md"), "Staging had port 1111.")
    binding = bind(library, path)
    assert (binding.path, binding.pages, binding.state) == (str(path), 1, "ok")
    assert [(x.text, x.ref) for x in host.recall("staging port")] == [(PORT, str(path))]
    write(path, "Staging listens on port 9000 now.")
    assert texts(host.recall("staging port")) == ["Staging listens on port 9000 now."]
    path.unlink()
    path.symlink_to(path.with_name("other.md"))
    assert not library.recall("staging port")
    assert [x.state for x in library.sources.folders()] == ["missing"]
    library.sources.remove_folder(binding.id)
    assert not library.sources.folders()


def test_a_file_that_is_also_in_a_bound_folder_counts_once(library, page):
    bind(library, page)
    assert texts(library.recall("staging port")).count(PORT) == 1


def test_a_file_that_is_not_markdown_is_refused(library, tmp_path):
    write(tmp_path / "notes.txt", PORT)
    with pytest.raises(InvalidInput, match="not a folder or a Markdown file"):
        bind(library, tmp_path / "notes.txt")
