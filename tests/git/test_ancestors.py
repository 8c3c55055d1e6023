"""Whether HEAD has a commit, with and without the list that an engine makes in advance."""

import pytest
from support.history import git, repository

from afterword.git import ancestors
from afterword.git.repository import head


def commit(folder):
    git(folder, "commit", "--allow-empty", "-m", f"After {head(folder)}")
    return head(folder)


@pytest.mark.parametrize("layout", ["branch", "packed", "detached", "worktree"])
def test_a_listed_commit_needs_no_git_until_head_moves(project, tmp_path, monkeypatch, layout):
    root = repository(project)
    first, second = commit(root), commit(root)
    if layout == "worktree":
        git(project, "worktree", "add", str(root := tmp_path / "other"))
    elif layout == "detached":
        git(root, "checkout", "--detach")
    elif layout == "packed":
        git(root, "pack-refs", "--all")
    ancestors.list_in_advance(root)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        ancestors.list_in_advance(root)
        assert ancestors.has_commit(root, first) and ancestors.has_commit(root, second)

    git(root, "reset", "--hard", first)
    if layout == "packed":
        git(root, "pack-refs", "--all")
    assert ancestors.has_commit(root, first) and not ancestors.has_commit(root, second)


def test_a_folder_without_commits_has_none(project):
    for root in (project, repository(project / "empty")):
        ancestors.list_in_advance(root)
        assert not ancestors.has_commit(root, "0" * 40)
