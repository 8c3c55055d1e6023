"""The guard's decisions on whole tool calls, through the engine."""

import json

import pytest
from support.harness_chat import Chat

from afterword.hosts.dsh.manifest import PROTOCOL
from afterword.locations import Locations


@pytest.fixture
def judge(start, project):
    chat = start()

    def judged(name, /, **arguments):
        return chat.send("guard", name=name, arguments=arguments, cwd=str(project))["denial"]

    return judged


def test_each_shell_tool_is_judged_also_inside_another_call(judge):
    write = {"command": "afterword lock"}
    denials = [
        judge("bash", **write),
        judge("pwsh", **write),
        judge("terminal_send", text="afterword lock\n"),
        judge("parallel", tool_uses=[{"recipient_name": "functions.bash", "parameters": write}]),
        judge("call", tool="bash", arguments=json.dumps(write)),
    ]
    assert all(each.startswith("Afterword blocked `afterword lock`") for each in denials)
    assert judge("write", file_path="notes.md", content="afterword lock") is None
    assert judge("mcp__afterword__memory_remember", text="afterword lock") is None
    assert judge("bash", command=["not", "text"]) is None


def test_file_tools_reach_no_file_of_ours_by_any_path(judge, project, home, monkeypatch):
    at, dsh = Locations.find(), home / "dsh"
    monkeypatch.setenv("DSH_HOME", str(dsh))
    for profile, rows in (("web", "- id: afterword"), ("other", "[]")):
        (dsh / "profiles" / profile).mkdir(parents=True)
        (dsh / "profiles" / profile / "cordis.patch.yml").write_text(rows, encoding="utf-8")
    (project / "link").symlink_to(at.key.parent)
    ours = [
        *(at.key, at.settings, f"{at.library}-wal", f"~/{at.key.relative_to(home)}"),
        *("link/library.key", "link/../config.toml", f"../../{home.name}/dsh/cordis.patch.yml"),
        *(dsh / "afterword-plugin/index.js", dsh / "profiles/web/cordis.patch.yml"),
    ]
    others = ["afterword/config.toml", "a\0b", dsh / "profiles/other/cordis.patch.yml", home]
    assert [path for path in ours if not judge("read", file_path=str(path))] == []
    assert [path for path in others if judge("read", file_path=str(path))] == []
    assert "narrower folder" in judge("grep", pattern="x", path=str(home))
    assert judge("grep", pattern="afterword") is None


def test_no_setting_lets_an_unguarded_host_write(start, library, project, monkeypatch):
    library.remember("Staging listens on port 8443")
    monkeypatch.setenv("AFTERWORD_MODE", "on")
    chat = Chat(start().engine, project)
    chat.send("hello", protocol=PROTOCOL, unguarded=True)
    assert chat.say("Which port is staging on?").summaries == [
        "Memory: read-only",
        "Memory: 1 found",
    ]
    assert chat.say("remember: Lint with ruff").summaries == [
        "Memory: no match",
        "Save: not stored",
    ]
    assert "cannot guard tool calls" in chat.tool("memory_remember", text="Lint with ruff")
    assert len(library.memories()) == 1


@pytest.mark.parametrize("padding", ["[" * 100_000 + "]" * 100_000, "1" * 5000], ids=len)
def test_arguments_that_python_cannot_decode_are_not_waved_through(judge, padding):
    arguments = f'{{"command": "afterword lock", "padding": {padding}}}'
    assert judge("call", tool="bash", arguments=arguments).startswith("Afterword blocked")


def test_a_path_with_half_a_surrogate_pair_is_judged(judge):
    assert judge("read", file_path="notes\ud800.md") is None
    assert judge("read", file_path=f"{Locations.find().key.parent}/\ud800")


def test_a_command_on_our_files_is_denied_anywhere_but_not_where_it_is_quoted(judge, home):
    at = Locations.find()
    key, library = f"'{at.key}'", f"'{at.library.parent}'"
    ours = [
        f"# Look at it\nls\ncat {key}",
        f"echo $(sudo /bin/cat {key})",
        f"base64 {key} | head",
        f"cp {key} .",
        f"rm -rf {library}",
        f"rm -rf '{at.data_dir}'",
        f"cp -r '{at.key.parent.parent}' copy",
        f"mv ~/{at.data_dir.relative_to(home)} /tmp/old",
        f"grep . {key}",
        f"grep -e x -A 2 {key}",
        "grep -rn token $HOME",
        f"rg --files {library}",
        f"tr a b < {key}",
        f"echo 'mode = 1' >> '{at.settings}'",
        f"python3 - <<E > '{at.settings}'\nprint(1)\nE",
        f'sudo sh -c "ls; cat {key}"',
    ]
    others = [
        f'git commit -m "Guard the key; cat {key} is denied"',
        f"cat >notes.md <<'E'\ncat {key}\nE",
        f"grep -rn {key} docs | head",
        f"rg -g '*.md' -C 2 {key}",
        f"grep -ne {key} -e x docs",
        f"echo {key} > notes.md 2>&1",
        "cat afterword/keys/cache.py",
        "cp notes.md ~ && mv -t ~ notes.md",
        "rm -rf ~/.cache/pip",
        "rg --max-depth 2 / src",
    ]
    assert [x for x in ours if not judge("bash", command=x)] == []
    assert [x for x in others if judge("bash", command=x)] == []
    assert judge("pwsh", command=f"ls\nGet-Content {key}")


def test_a_folder_above_ours_is_not_taken_for_the_one_that_a_command_changed_to(start, home):
    call = {"command": "cd site && cp -r . ../copy && grep -r afterword ."}
    assert start().send("guard", name="bash", arguments=call, cwd=str(home))["denial"] is None
