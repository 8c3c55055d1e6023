"""Which directories share a project."""

import shutil

import pytest
from support.history import git, repository
from support.library import texts

import afterword
from afterword.errors import NotFound
from afterword.store.places import normalize_remote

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


def test_neither_path_nor_remote_is_stored(library, project):
    repository(project, REMOTE)
    library.remember(FACT)
    connection = library.workspace.runtime.database._connect()
    pages = connection.serialize("main")
    assert FACT.encode() in pages
    assert b"git.example" not in pages and project.parent.name.encode() not in pages
