"""`install`, `uninstall`, `status`, `doctor` and `setup`, for every host."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from support.cli import run, run_json

from afterword.host_specs.registry import HOST_SPECS
from afterword.hosts.installers import hook_commands, hook_entries, powershell
from afterword.hosts.installers.host_files import HostFiles

THEIR_HOOKS = json.dumps(
    {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo afterword hook"}]}]}},
    indent=4,
)
THEIR_FLAT_HOOKS = '{"version": 1, "hooks": {"stop": [{"command": "echo afterword hook"}]}}'
THEIR_SERVERS = '{\r\n\t// mine\r\n\t"mcpServers": {},\r\n\t"theme": "dark",\r\n}'
THEIR_RULES = "# Mine\n\nUse tabs."
FILES = {
    "dsh": {".dsh/cordis.patch.yml": "# mine\n[]\n"},
    "claude-code": {".claude.json": THEIR_SERVERS, ".claude/settings.json": THEIR_HOOKS},
    "codex": {".codex/config.toml": 'model = "x" # mine\n', ".codex/hooks.json": THEIR_HOOKS},
    "gemini": {".gemini/settings.json": THEIR_SERVERS, ".gemini/GEMINI.md": THEIR_RULES},
    "cursor": {".cursor/mcp.json": THEIR_SERVERS, ".cursor/hooks.json": THEIR_FLAT_HOOKS},
    "opencode": {
        ".config/opencode/opencode.jsonc": THEIR_SERVERS,
        ".config/opencode/AGENTS.md": THEIR_RULES,
        ".config/opencode/plugins/mine.js": "export const Mine = async () => ({});\n",
    },
    "copilot": {".copilot/mcp-config.json": THEIR_SERVERS},
}
BY_SETTINGS = [host for host in FILES if host != "dsh"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and sh")


@pytest.fixture(autouse=True)
def in_project(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("AFTERWORD_HOME", str(tmp_path / "it's $(my) 记忆"))
    monkeypatch.setenv("AFTERWORD_MODEL", "none")
    (project / "AGENTS.md").write_bytes(THEIR_RULES.encode())


def lay_out(home, host):
    for name, text in FILES[host].items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode())


def snapshot(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def state_of(host):
    [found] = (each for each in run_json("status")["hosts"] if each["host"] == host)
    return "untrusted" if "not trusted yet" in found["detail"] else found["state"]


def installed(host):
    return "untrusted" if host == "codex" else "ok"


def read(path):
    return json.loads(path.read_bytes())


@pytest.mark.parametrize("host", FILES)
def test_installing_twice_and_uninstalling_leaves_the_original_bytes(host, home, project):
    lay_out(home, host)
    before, repository = snapshot(home), snapshot(project)
    assert [run_json("install", host, *x)["changed"] for x in (["--allow-tools"], [])] == [
        True,
        False,
    ]
    assert (state_of(host), snapshot(project)) == (installed(host), repository)
    assert [run_json("uninstall", host)["changed"] for _ in range(2)] == [True, False]
    assert (state_of(host), snapshot(home), snapshot(project)) == (
        "not connected",
        before,
        repository,
    )


@pytest.mark.parametrize("host", BY_SETTINGS)
def test_a_host_that_was_never_started_is_left_without_a_trace(host, home):
    assert not run_json("uninstall", host)["changed"]
    run_json("install", host)
    assert state_of(host) == installed(host)
    run_json("uninstall", host)
    assert snapshot(home) == {}


@pytest.mark.parametrize("host", FILES)
def test_a_dry_run_names_the_files_and_changes_none(host, home):
    lay_out(home, host)
    for command in ("install", "uninstall"):
        before = snapshot(home)
        planned = run_json(command, host, "--dry-run")["files"]
        assert planned[0] in run(command, host, "--dry-run").out
        assert snapshot(home) == before
        assert run_json(command, host)["files"] == planned


@pytest.mark.parametrize(
    ("host", "name", "damage"),
    [
        ("claude-code", ".claude/settings.json", '{"hooks": '),
        ("claude-code", ".claude/settings.json", '{"hooks": {"Stop": {}}}'),
        ("codex", ".codex/config.toml", "model = "),
        ("cursor", ".cursor/mcp.json", '{"mcpServers": {"afterword": {"url": "x"}}}'),
        ("gemini", ".gemini/settings.json", "{'a': 1}"),
        ("cursor", ".cursor/hooks.json", '{"hooks": {"stop": {}}}'),
        ("opencode", ".config/opencode/plugins/afterword.js", "// Somebody else's."),
    ],
)
def test_one_refused_file_leaves_all_of_them_unchanged(host, name, damage, home):
    lay_out(home, host)
    (home / name).write_text(damage, "utf-8")
    before = snapshot(home)
    assert str(home / name) in run_json("install", host, code=1)["error"]
    assert (snapshot(home), state_of(host)) == (before, "not connected")


def test_outdated_entries_are_replaced_in_place_and_the_persons_additions_kept(home, monkeypatch):
    old = {"type": "command", "command": "/old/python -m afterword.hosts.hooks claude-code"}
    theirs = {"type": "command", "command": "say 'done"}
    by_hand = {"type": "command", "command": "afterword hook claude-code"}
    hooks = {"Stop": [{"hooks": [old | {"timeout": 99}, theirs]}, {"hooks": [by_hand]}]}
    server = {"command": "afterword", "args": ["mcp"], "env": {"AFTERWORD_HOME": "/old", "A": "1"}}
    settings, servers = home / ".claude/settings.json", home / ".claude.json"
    settings.parent.mkdir()
    settings.write_text(json.dumps({"hooks": hooks | {"PreCompact": [{"hooks": [old]}]}}), "utf-8")
    servers.write_text(json.dumps({"mcpServers": {"afterword": server}}), "utf-8")
    monkeypatch.delenv("AFTERWORD_HOME")

    run_json("install", "claude-code")

    hooks = read(settings)["hooks"]
    group, added = hooks["Stop"]
    assert ("PreCompact" in hooks, added["hooks"][0]["type"]) == (False, "mcp_tool")
    assert group["hooks"] == [hooks["UserPromptSubmit"][1]["hooks"][0] | {"timeout": 99}, theirs]
    server = read(servers)["mcpServers"]["afterword"]
    assert (server["command"], server["env"]) == (sys.executable, {"A": "1"})
    run_json("uninstall", "claude-code")
    assert read(settings) == {"hooks": {"Stop": [{"hooks": [theirs]}]}}


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_the_hooks_of_the_first_release_work_are_noticed_and_are_brought_up_to_date(host, home):
    run_json("install", host)
    path = home / list(FILES[host])[1]
    current = hook_entries.find(HostFiles(HOST_SPECS[host]).hooks)
    command = shlex.join([sys.executable, "-P", "-m", "afterword.hosts.hooks", host])
    old = [{"hooks": [{"type": "command", "command": command, "timeout": 15}]}]
    events = dict.fromkeys(("SessionStart", "UserPromptSubmit", "Stop"), old)
    path.write_text(json.dumps({"hooks": events}), "utf-8")

    [check] = [x for x in run_json("doctor")["checks"] if x["name"] == host]
    assert "out of date" in check["detail"] and f"afterword install {host}" in check["remedy"]

    assert run_json("install", host)["changed"]
    updated = hook_entries.find(HostFiles(HOST_SPECS[host]).hooks)
    assert sorted(map(str, updated.values())) == sorted(map(str, current.values()))
    assert "out of date" not in run("status").out
    run_json("uninstall", host)
    assert not path.exists()


@posix_only
def test_links_and_modes_are_kept(home, tmp_path):
    target, link = tmp_path / "dotfile", home / ".claude.json"
    target.write_bytes(b"{}")
    target.chmod(0o600)
    link.symlink_to(target)
    run_json("install", "claude-code")
    assert "afterword" in read(target)["mcpServers"]
    run_json("uninstall", "claude-code")
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert target.read_bytes() == b"{}"


@pytest.mark.parametrize(
    ("host", "variable", "name"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
    ],
)
def test_a_moved_host_folder_is_followed(host, variable, name, home, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    assert str(tmp_path / "moved" / name) in run_json("install", host)["files"]
    assert snapshot(home) == {}


@posix_only
def test_a_missing_interpreter_is_reported_and_does_not_block(home, tmp_path, monkeypatch):
    python = str(tmp_path / "it's gone" / "python")
    monkeypatch.setattr(sys, "executable", python)
    run_json("install", "codex")
    command = read(home / ".codex/hooks.json")["hooks"]["Stop"][1]["hooks"][0]["command"]
    words = hook_commands.command_of({"command": command})
    assert (words[0], words[-1]) == (python, os.environ["AFTERWORD_HOME"])
    assert subprocess.run(["sh", "-c", command], capture_output=True).returncode == 127
    assert state_of("codex") == "corrupt"


def test_windows_gets_arguments_or_its_own_quoting(home, tmp_path, monkeypatch):
    class Windows:
        platform = "win32"

    python = str(tmp_path / "Program Files" / "python.exe")
    monkeypatch.setattr("afterword.hosts.installers.hook_commands.sys", Windows)
    monkeypatch.setattr(sys, "executable", python)
    for host in ("claude-code", "codex"):
        assert [run_json("install", host)["changed"] for _ in range(2)] == [True, False]
    claude, codex = (
        read(home / name)["hooks"]["Stop"][1]["hooks"][0]
        for name in (".claude/settings.json", ".codex/hooks.json")
    )
    assert (claude["command"], claude["args"][0]) == (python, "-P")
    assert codex["command"].startswith(f"& '{python}' -P ")
    assert codex["command"].endswith("it''s $(my) 记忆'")


def test_hooks_that_powershell_cannot_start_are_noticed_and_rewritten(home, monkeypatch):
    class Windows:
        platform = "win32"

    monkeypatch.setattr("afterword.hosts.installers.hook_commands.sys", Windows)
    run_json("install", "codex")
    path = home / ".codex/hooks.json"
    current, outdated = read(path), read(path)
    command = f'"{sys.executable}" -P -m afterword.hosts.hooks codex'
    for event in ("SessionStart", "UserPromptSubmit", "Stop"):
        outdated["hooks"][event][1]["hooks"][0]["command"] = command
    path.write_text(json.dumps(outdated), "utf-8")
    assert state_of("codex") == "incompatible"
    run_json("install", "codex")
    assert (state_of("codex"), read(path)) == ("untrusted", current)


@pytest.mark.parametrize(
    ("program", "line"),
    [
        (r"C:\tools\python.exe", r"C:\tools\python.exe -P"),
        (r"C:\Program Files\python.exe", r"& 'C:\Program Files\python.exe' -P"),
        (r"C:\$d'o’c`\python.exe", r"& 'C:\$d''o’’c`\python.exe' -P"),
    ],
)
def test_powershell_quoting(program, line):
    assert (powershell.join([program, "-P"]), powershell.split(line)) == (line, [program, "-P"])


def test_a_codex_entry_that_forwards_too_few_variables_is_noticed_and_completed(home, monkeypatch):
    run_json("install", "codex")
    path = home / ".codex/config.toml"
    theirs = 'env_vars = ["MINE", {name = "CODEX_HOME", source = "local"}]'
    path.write_text(re.sub(r"(?s)env_vars = \[.*?\]", theirs, path.read_text("utf-8")), "utf-8")
    for name in [x for x in os.environ if x.startswith(("XDG_", "AFTERWORD_"))]:
        if name != "AFTERWORD_HOME":
            monkeypatch.delenv(name)
    [host] = [x for x in run_json("status")["hosts"] if x["host"] == "codex"]
    assert (state_of("codex"), "out of date" in host["detail"]) == ("untrusted", True)
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    [check] = [x for x in run_json("doctor", code=1)["checks"] if x["name"] == "codex"]
    assert (check["state"], "XDG_DATA_HOME" in check["detail"]) == ("incompatible", True)
    assert "afterword install codex" in check["remedy"]

    assert [run_json("install", "codex")["changed"] for _ in range(2)] == [True, False]
    names = tomllib.loads(path.read_text("utf-8"))["mcp_servers"]["afterword"]["env_vars"]
    assert (state_of("codex"), names[0], "CODEX_HOME" in names) == ("untrusted", "MINE", False)
    assert {"AFTERWORD_MODE", "AFTERWORD_STRICT", "XDG_DATA_HOME", "https_proxy"} < set(names[2:])


def test_cursor_is_given_the_folders_that_the_shell_has_moved(home, monkeypatch):
    run_json("install", "cursor")
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    assert state_of("cursor") == "incompatible"
    run_json("install", "cursor")
    variables = read(home / ".cursor/mcp.json")["mcpServers"]["afterword"]["env"]
    assert (state_of("cursor"), variables["XDG_DATA_HOME"]) == ("ok", str(home / "data"))


@pytest.mark.parametrize(
    ("old", "new", "state"),
    [
        ('"Stop"', '"Other"', "corrupt"),
        ('"hooks": {', '"hooks" {', "corrupt"),
        ('"hooks": {', '"disableAllHooks": true, "hooks": {', "not connected"),
    ],
)
def test_status_notices_a_changed_installation(old, new, state, home):
    run_json("install", "claude-code")
    settings = home / ".claude/settings.json"
    settings.write_text(settings.read_text("utf-8").replace(old, new), "utf-8")
    assert state_of("claude-code") == state


def test_setup_connects_each_host_that_is_found_and_doctor_starts_their_commands(home):
    for host in ("codex", "cursor", "opencode"):
        lay_out(home, host)
    connected = {each["host"]: each for each in run_json("setup", "--yes")["hosts"]}
    assert list(connected) == ["codex", "cursor", "opencode"]
    assert "/hooks" in connected["codex"]["notes"][-1]
    assert "messages are captured" in connected["cursor"]["notes"][0]
    checks = run_json("doctor")["checks"]
    assert [each["name"] for each in checks if "MCP server" in each["detail"]] == list(connected)


@posix_only
def test_doctor_fails_when_the_interpreter_no_longer_has_afterword(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\nexit 1\n", "utf-8")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    run_json("install", "claude-code")
    assert state_of("claude-code") == "ok"
    result = run("doctor")
    assert result.code == 1 and "afterword install claude-code" in result.err


def test_doctor_fails_when_a_hook_exits_0_without_answering(home):
    run_json("install", "claude-code")
    settings = home / ".claude/settings.json"
    settings.write_text(settings.read_text("utf-8").replace(" claude-code ", " other "), "utf-8")
    checks = {each["name"]: each["state"] for each in run_json("doctor", code=1)["checks"]}
    assert checks["claude-code"] == "corrupt"


@pytest.mark.parametrize("text", ['{"version": 1}', '{"version": 1, "hooks": {}}', "{}", ""])
def test_a_hooks_file_without_hooks_gets_its_version_and_is_given_back(text, home):
    (path := home / ".cursor/hooks.json").parent.mkdir()
    path.write_text(text, "utf-8")
    run_json("install", "cursor")
    assert read(path)["version"] == 1
    run_json("uninstall", "cursor")
    assert snapshot(home / ".cursor") == {path: text.encode()}


@pytest.mark.parametrize(
    ("host", "hooks"), [("cursor", "hooks.json"), ("opencode", "plugins/afterword.js")]
)
def test_a_server_without_hooks_is_noticed_and_its_rules_are_uninstalled(host, hooks, home):
    lay_out(home, host)
    run_json("install", host)
    (HOST_SPECS[host].folder.path() / hooks).unlink()
    if host == "opencode":
        run_json("inject", "--id", host)
    [state] = (x for x in run_json("status")["hosts"] if x["host"] == host)
    assert state["detail"].startswith("Only the MCP server")
    assert f"afterword install {host}" in state["remedy"]

    run_json("uninstall", host)
    assert not any(b"afterword" in (x or b"").lower() for x in snapshot(home).values())


def test_status_notices_an_outdated_plugin_and_hooks_that_are_turned_off(home):
    run_json("install", "opencode")
    plugin = home / ".config/opencode/plugins/afterword.js"
    plugin.write_bytes(plugin.read_bytes() + b"// older")
    run_json("install", "gemini")
    settings = home / ".gemini/settings.json"
    settings.write_text(json.dumps(read(settings) | {"hooksConfig": {"enabled": False}}), "utf-8")
    details = {x["host"]: x["detail"] for x in run_json("status")["hosts"]}
    assert "out of date" in details["opencode"] and "turned off" in details["gemini"]


@pytest.mark.parametrize(
    ("choices", "is_checked", "is_trusted"),
    [
        (None, True, False),
        (None, False, True),
        ({"{project}": "TRUST_FOLDER"}, True, True),
        ({"{project}-other": "TRUST_FOLDER"}, True, False),
        ({"{project}-other": "TRUST_PARENT"}, True, True),
        ({"{parent}": "TRUST_FOLDER", "{project}": "DO_NOT_TRUST"}, True, False),
        ({"{project}": "TRUST_FOLDER", "{parent}": "DO_NOT_TRUST"}, True, True),
    ],
)
def test_status_says_when_gemini_does_not_trust_this_folder(
    home, project, monkeypatch, choices, is_checked, is_trusted
):
    monkeypatch.chdir(project)
    run_json("install", "gemini")
    settings, security = home / ".gemini/settings.json", {"folderTrust": {"enabled": False}}
    if not is_checked:
        settings.write_text(json.dumps(read(settings) | {"security": security}), "utf-8")
    if choices:
        rules = {x.format(project=project, parent=project.parent): y for x, y in choices.items()}
        (home / ".gemini/trustedFolders.json").write_text(f"// Mine\n{json.dumps(rules)}", "utf-8")
    assert ("does not trust this folder" not in " ".join(run("status").out.split())) == is_trusted


@posix_only
@pytest.mark.parametrize("host", ["gemini", "copilot"])
def test_a_hook_whose_interpreter_is_gone_denies_nothing(host, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    run_json("install", host)
    for handler in hook_entries.find(HostFiles(HOST_SPECS[host]).hooks).values():
        done = subprocess.run(["bash", "-c", handler["command"]], input=b"{}", capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert state_of(host) == "corrupt"


def test_only_the_harness_has_profiles(home):
    assert "--profile" in run_json("install", "codex", "--profile", "web", code=1)["error"]
    assert snapshot(home) == {}
