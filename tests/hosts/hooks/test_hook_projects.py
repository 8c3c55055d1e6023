"""A session keeps the project that it began in."""

import pytest
from support.cli import run_json
from support.history import git, history, repository
from support.hooks import HookedHost
from support.library import configure, texts

import afterword
from afterword.host_specs.claude_code import SESSION_VARIABLE

FACT = "Staging listens on port 8443"
REMOTE = "https://git.example/team/starter.git"


@pytest.mark.parametrize("has_variable", [True, False])
def test_recall_saving_and_capture_stay_with_it_after_a_cd(
    host, library, project, monkeypatch, has_variable
):
    if has_variable:
        monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    library.remember(FACT)
    host.start()
    host.turn("Look at the vendored copy", "Done.")
    host.cwd = repository(project / "vendor")
    assert FACT in host.ask("Which port does staging listen on?")
    host.finish()
    host.turn("remember: Builds run on the big runner", "Noted.")
    assert texts(library.memories()) == [FACT, "Builds run on the big runner"]
    assert [x["name"] for x in run_json("project", "list")["projects"]] == ["project"]


def test_a_cd_does_not_get_past_the_projects_settings(host, library, project):
    library.remember(FACT)
    configure(library, for_project=True, capture="off")
    host.start()
    host.turn("Look at the vendored copy", "Done.")
    host.cwd = repository(project / "vendor")
    host.turn("The quokka contract ends in May", "Noted.")
    run_json("harvest", "--yes")
    assert history(library) == []
    assert [x["messages"] for x in run_json("project", "list")["projects"]] == [0]


def test_a_session_outlasts_its_worktree(home, library, project, tmp_path):
    git(repository(project), "commit", "--allow-empty", "-m", "Start")
    library.remember(FACT)
    git(project, "worktree", "add", str(tmp_path / "fix"))
    host = HookedHost("claude-code", home, tmp_path / "fix")
    host.start()
    host.turn("Merge it and remove the worktree", "Done.")
    git(project, "worktree", "remove", str(host.cwd))
    host.cwd = project
    host.turn("remember: Builds run on the big runner", "Noted.")
    assert (len(library.memories()), len(history(library))) == (2, 4)


def test_the_agents_shell_stays_with_it_too(host, library, tmp_path, monkeypatch):
    other = repository(tmp_path / "other")
    with afterword.open(other) as theirs:
        theirs.remember("The other client pays late")
    library.remember(FACT)
    monkeypatch.setenv("CLAUDE_ENV_FILE", str(variables := tmp_path / "variables.sh"))
    host.start()
    host.ask("Have a look at the folder next door")
    if host.name == "claude-code":
        assert variables.read_text("utf-8") == f"export {SESSION_VARIABLE}={host.session}\n"
    monkeypatch.setenv(
        "CODEX_THREAD_ID" if host.name == "codex" else SESSION_VARIABLE, host.session
    )
    monkeypatch.chdir(other)
    run_json("remember", "Their build uses Bazel")
    listed = [x["text"] for x in run_json("list")["memories"]]
    assert sorted(listed) == [FACT, "Their build uses Bazel"]


def test_the_person_is_told_once_how_to_link_and_the_model_never(home, tmp_path):
    shop = repository(tmp_path / "quokka", REMOTE)
    with afterword.open(shop) as library:
        library.remember(FACT)
    git(shop, "remote", "set-url", "origin", "https://git.example/team/shop.git")
    blog = repository(tmp_path / "blog", REMOTE)
    first, second = (HookedHost("claude-code", home, blog).send("SessionStart") for _ in "12")
    assert "quokka" in (told := first.pop("systemMessage")) and "project link" in told
    assert "quokka" not in str([first, second])
