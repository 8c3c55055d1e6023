"""Which directories share a project."""

import os
import shutil
import time
from contextlib import chdir

import pytest
from support.cli import run_json
from support.history import ago, faults, git, host_log, is_anywhere, repository
from support.library import as_agent, texts

import afterword
from afterword.errors import NotFound, Refused
from afterword.store.projects.folder_identity import birth_time
from afterword.store.projects.locate import normalize_remote

FACT = "Staging uses port 8443"
REMOTE = "https://git.example/team/api.git"


def remember(folder, text=FACT, **fields):
    with afterword.open(folder) as library:
        return library.remember(text, **fields)


def seen_from(folder):
    with afterword.open(folder) as library:
        return texts(library.memories())


def test_subfolders_and_worktrees_share_and_namesakes_do_not(tmp_path):
    api = repository(tmp_path / "a/api")
    git(api, "commit", "--allow-empty", "-m", "Start")
    git(api, "worktree", "add", "../fix")
    (api / "src").mkdir()
    (tmp_path / "link").symlink_to(api)
    remember(tmp_path / "a/fix")
    assert seen_from(api) == seen_from(api / "src") == seen_from(tmp_path / "link") == [FACT]
    assert seen_from(repository(tmp_path / "b/api")) == seen_from(tmp_path / "a") == []


@pytest.mark.parametrize(
    "spelling",
    [
        "git@git.example:team/api.git",
        "ssh://git@git.example:2222/team/api",
        "https://me:token@GIT.example/Team/API.git/",
    ],
)
def test_clones_share_under_any_spelling_of_the_remote(tmp_path, spelling):
    assert normalize_remote(spelling) == "git.example/team/api"
    remember(repository(tmp_path / "one", REMOTE))
    assert seen_from(repository(tmp_path / "two", spelling)) == [FACT]


def test_a_repository_keeps_its_memory_through_init_a_move_and_a_new_remote(project, tmp_path):
    remember(project)
    remember(repository(project), "Second")
    moved = project.rename(tmp_path / "moved")
    assert seen_from(moved) == [FACT, "Second"]
    git(moved, "remote", "add", "origin", REMOTE)
    remember(moved, "Third")
    assert len(seen_from(repository(tmp_path / "clone", REMOTE))) == 3


def test_another_repository_at_the_same_path_starts_empty(project):
    remember(repository(project, REMOTE))
    shutil.rmtree(project)
    assert seen_from(repository(project, "https://git.example/other/api.git")) == []


def test_only_personal_memories_cross_projects(project, tmp_path):
    private = remember(project)
    remember(project, "I like tabs", personal=True)
    with afterword.open(tmp_path) as elsewhere:
        assert texts(elsewhere.recall("staging tabs")) == ["I like tabs"]
        assert elsewhere.recall("tabs", scope="project") == []
        with pytest.raises(NotFound):
            elsewhere.show(private.id)


def test_the_project_setting_overrides_the_directory(project, tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERWORD_PROJECT", "shared")
    remember(project)
    assert seen_from(tmp_path) == [FACT]
    monkeypatch.delenv("AFTERWORD_PROJECT")
    assert seen_from(project) == []


def test_no_remote_is_stored_and_no_path_is_in_what_syncs_or_outlasts_a_deletion(library, project):
    repository(project, REMOTE)
    library.remember(FACT)
    connection = library.workspace.runtime.database._connect()
    pages = connection.serialize("main")
    assert FACT.encode() in pages and b"git.example" not in pages
    assert project.parent.name not in str(connection.execute("SELECT body FROM bodies").fetchall())
    library.projects.delete()
    library.memories()
    assert not is_anywhere(library, project.parent.name)


def point(folder, remote):
    git(folder, "remote", "set-url", "origin", f"https://git.example/{remote}.git")
    return folder


@pytest.mark.parametrize("is_used_between", [True, False])
def test_clones_of_a_starter_part_with_their_remotes(tmp_path, is_used_between):
    shop = repository(tmp_path / "shop", REMOTE)
    remember(shop, "Shop at first")
    point(shop, "shop")
    if is_used_between:
        remember(shop, "Shop later")
    blog = repository(tmp_path / "blog", REMOTE)
    assert seen_from(blog) == []
    remember(blog, "Blog at first")
    remember(point(blog, "blog"), "Blog later")
    assert seen_from(blog) == ["Blog at first", "Blog later"]
    assert seen_from(shop) == ["Shop at first", *["Shop later"] * is_used_between]


def test_clones_that_shared_take_their_own_records_along(tmp_path, home):
    folders = [repository(tmp_path / name, REMOTE) for name in ("shop", "blog")]
    for folder in folders:
        (folder / "docs").mkdir()
        (folder / "docs/page.md").write_text(f"# Page\n\nThe {folder.name} wombat", "utf-8")
        turns = [
            (f"Why does the {folder.name} wombat stall?", "It stalls because the lock is held.")
        ]
        host_log(home, folder, turns, session=folder.name)
        with afterword.open(folder) as library:
            library.remember(f"The {folder.name} wombat runs on port 1")
            library.connect(folder.name, "feeds", "wombat")
            library.sources.add_folder(folder / "docs")
    run_json("harvest")
    assert len(seen_from(folders[0])) == 2
    for folder in folders:
        point(folder, folder.name)
    for folder, other in (folders, folders[::-1]):
        with afterword.open(folder) as library:
            found = library.recall("wombat", 20)
            assert len([x for x in found if folder.name in x.text]) >= 3
            assert other.name not in str(
                [found, library.graph("wombat"), library.history.sessions()]
            )
            assert faults(library) == []
    with afterword.open(folders[1]) as library:
        library.undo()
    assert seen_from(folders[0]) == ["The shop wombat runs on port 1"]


def test_clones_share_again_once_both_follow_a_renamed_remote(tmp_path):
    first, second = (repository(tmp_path / name, REMOTE) for name in "ab")
    remember(first, "First")
    remember(second, "Second")
    assert seen_from(point(first, "renamed")) == ["First"]
    assert seen_from(point(second, "renamed")) == seen_from(first) == ["First", "Second"]


def test_a_link_outlasts_a_change_of_remote(tmp_path):
    api, web = (repository(tmp_path / x, f"https://git.example/{x}.git") for x in ("api", "web"))
    remember(api)
    with afterword.open(web) as library:
        library.projects.link("api")
    assert seen_from(point(web, "site")) == seen_from(point(api, "backend")) == [FACT]


@pytest.mark.parametrize("remote", [None, REMOTE])
def test_a_mount_point_does_not_hand_one_repositorys_memory_to_the_next(tmp_path, home, remote):
    mount = repository(tmp_path / "workspace")
    remember(mount)
    log = host_log(home, mount, session="first")
    os.utime(log, (time.time() - 60,) * 2)
    first = mount.rename(tmp_path / "away")
    assert seen_from(repository(mount, remote)) == []
    remember(mount, "Second")
    run_json("harvest")
    assert (seen_from(first), seen_from(mount)) == ([FACT], ["Second"])
    assert (sessions_in(first), sessions_in(mount)) == (["first"], [])


def sessions_in(folder):
    with afterword.open(folder) as library:
        return sorted(each.id for each in library.history.sessions())


def test_neither_a_clone_nor_a_plain_folder_inherits_from_what_was_at_its_path(project, tmp_path):
    upstream = repository(tmp_path / "upstream")
    git(upstream, "commit", "--allow-empty", "-m", "Start")
    remember(project)
    git(tmp_path, "clone", str(upstream), str(project))
    assert seen_from(project) == []
    remember(upstream, "Upstream's")
    shutil.rmtree(upstream / ".git")
    assert seen_from(upstream) == []


def test_a_repository_keeps_its_memory_when_it_is_restored_or_moved_to_another_disk(tmp_path):
    old = repository(tmp_path / "disk/api")
    remember(old)
    new = shutil.copytree(old, tmp_path / "other/api")
    assert seen_from(new) == []
    shutil.rmtree(old)
    assert seen_from(new) == [FACT]
    copy = shutil.copytree(new, tmp_path / "backup")
    shutil.rmtree(new)
    assert seen_from(shutil.copytree(copy, new)) == [FACT]


def test_a_repository_without_a_template_keeps_its_memory_with_its_first_remote(project):
    git(project, "init", "--template=")
    remember(project)
    git(project, "remote", "add", "origin", REMOTE)
    assert seen_from(project) == [FACT]


def test_a_submodule_sees_its_superproject_until_it_is_unlinked(tmp_path):
    lib = repository(tmp_path / "lib")
    git(lib, "commit", "--allow-empty", "-m", "Start")
    app = repository(tmp_path / "app")
    git(app, "-c", "protocol.file.allow=always", "submodule", "add", str(lib), "vendor/lib")
    remember(app)
    assert seen_from(app / "vendor/lib") == [FACT]
    assert seen_from(repository(app / "nested")) == seen_from(lib) == []
    with afterword.open(app / "vendor/lib") as library:
        library.projects.unlink()
    remember(app / "vendor/lib", "The library's")
    assert (seen_from(app), seen_from(app / "vendor/lib")) == ([FACT], ["The library's"])


def folders(top, *names):
    for name in names:
        (top / name).mkdir(parents=True)
    return [top / name for name in names]


def test_a_subfolder_outside_git_sees_its_project_and_a_neighbour_does_not(tmp_path):
    notes, scripts, beside = folders(tmp_path, "notes", "notes/scripts", "notes-old")
    remember(notes)
    remember(scripts, "Second")
    assert seen_from(scripts) == seen_from(notes) == [FACT, "Second"]
    assert seen_from(beside) == []
    assert (seen_from(repository(scripts)), seen_from(notes)) == (["Second"], [FACT])


@pytest.mark.parametrize(
    ("parent", "sign"),
    [
        ("", None),
        ("Documents", None),
        ("a/clients", None),
        ("freelance", None),
        ("freelance", "invoices.ods"),
        ("jobs", "acme/package.json"),
        ("jobs", "beta/.git/HEAD"),
    ],
)
def test_a_folder_of_projects_is_not_their_project(home, parent, sign):
    (acme,) = folders(home / parent, "acme")
    remember(home / parent)
    if sign:
        (home / parent / sign).parent.mkdir(parents=True, exist_ok=True)
        (home / parent / sign).touch()
    assert seen_from(acme) == []


def test_any_subfolder_belongs_to_a_folder_that_looks_like_a_project(tmp_path):
    thesis, chapter, site, theme = folders(
        tmp_path, "thesis", "thesis/kapitel", "site", "site/dusk"
    )
    for name in ("thesis/a.tex", "thesis/b.tex", "thesis/c.bib", "site/package.json"):
        (tmp_path / name).touch()
    remember(thesis)
    remember(site, "Second")
    assert (seen_from(chapter), seen_from(theme)) == ([FACT], ["Second"])


@pytest.mark.parametrize("order", [1, -1])
def test_a_renamed_folder_keeps_its_memory_and_a_new_one_in_its_place_has_none(project, order):
    if not birth_time(project):
        pytest.skip("this file system does not say when a folder was made")
    remember(project)
    archive = project.rename(project.with_name("archive"))
    project.mkdir()
    assert [seen_from(x) for x in (project, archive)[::order]] == [[], [FACT]][::order]
    remember(project, "Second")
    shutil.rmtree(project)
    time.sleep(0.02)  # The file system's clock is coarse.
    assert seen_from(repository(project, REMOTE)) == []


def test_without_an_origin_every_remote_counts_and_on_loopback_its_port(tmp_path):
    for name, port in (("shop", 2201), ("blog", 2202)):
        folder = repository(tmp_path / name)
        git(folder, "remote", "add", "upstream", REMOTE)
        git(folder, "remote", "add", "client", f"ssh://git@localhost:{port}/app.git")
        assert seen_from(folder) == []
        remember(folder)


def test_a_verdict_goes_along_with_its_memory(tmp_path):
    shop, blog = (repository(tmp_path / name, REMOTE) for name in ("shop", "blog"))
    with afterword.open(shop) as library:
        library.forget(library.remember(FACT).id)
        remember(blog, "Second")
        point(shop, "shop")
        with pytest.raises(Refused):
            as_agent(library).remember(FACT.lower())


def test_a_repository_in_the_home_folder_does_not_include_its_folders(home):
    acme, beta = folders(repository(home, REMOTE), "acme", "beta")
    remember(home, "Dotfiles")
    remember(acme)
    assert (seen_from(home), seen_from(acme), seen_from(beta)) == (["Dotfiles"], [FACT], [])


@pytest.mark.parametrize("was_seen", [True, False])
def test_a_removed_worktrees_log_keeps_to_its_repositorys_setting(tmp_path, home, was_seen):
    api, fix = repository(tmp_path / "api"), tmp_path / "fix"
    git(api, "commit", "--allow-empty", "-m", "Start")
    with chdir(api):
        run_json("config", "set", "capture", "off", "--project")
    git(api, "worktree", "add", str(fix))
    host_log(home, fix, start=ago(minutes=-1))
    if was_seen:
        seen_from(fix)
    git(api, "worktree", "remove", str(fix))
    report = run_json("harvest")
    assert (report["messages"], report["skipped"]) == (0, 1)


def test_a_removed_worktrees_log_is_filed_under_its_repository(tmp_path, home):
    api, fix = repository(tmp_path / "api"), tmp_path / "fix"
    git(api, "commit", "--allow-empty", "-m", "Start")
    git(api, "worktree", "add", str(fix))
    remember(fix)
    host_log(home, fix / "src")
    git(api, "worktree", "remove", str(fix))
    run_json("harvest")
    assert sessions_in(api) == ["s1"]
