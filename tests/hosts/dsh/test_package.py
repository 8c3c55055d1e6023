"""The .tgz, and what the real Harness and the real pnpm do with it."""

import json
import os
import shutil
import subprocess
import sysconfig
import tarfile
import tomllib
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest
from support import harness_runtimes as runtimes
from support.cli import run, run_json
from support.harness import wait_until
from support.harness_inside import call_inside
from support.programs import missing, require_program

from afterword.hosts.dsh import layout, npm_pack
from afterword.hosts.dsh.install import install, probe, state, uninstall
from afterword.hosts.dsh.manifest import manifest
from afterword.settings import Settings

ROOT = Path(__file__).resolve().parents[3]
SCRIPTS = sysconfig.get_path("scripts")
FACT, QUESTION = "Staging listens on port 8443", "Which port does staging listen on?"


@pytest.fixture
def tgz(tmp_path):
    return npm_pack.write(tmp_path)


@pytest.fixture
def with_pnpm(monkeypatch):
    """pnpm and `afterword` on PATH, and no registry to reach."""
    tools = ROOT / "node_modules" / ".bin"
    require_program("node")
    if not shutil.which("pnpm", path=tools):
        missing("pnpm is not set up: run `make test`")
    monkeypatch.setenv("PATH", os.pathsep.join([str(tools), SCRIPTS, os.environ["PATH"]]))
    for name in [name for name in os.environ if name.lower().startswith("npm_config_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("npm_config_offline", "true")
    monkeypatch.setenv("npm_config_update_notifier", "false")
    monkeypatch.setenv("npm_config_registry", "http://127.0.0.1:9/")
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")


def plugin(harness, *arguments):
    done = harness.cli("plugin", "--profile", "sdk", *map(str, arguments))
    assert done.returncode == 0, done.stdout + done.stderr


def configure(home, **config):
    patch = [{"id": layout.PACKAGE, "config": config}]
    layout.patch_path(home, "sdk").write_text(json.dumps(patch), encoding="utf-8")


def engines(harness):
    """The last word of each engine's command."""
    words = []
    for child in psutil.Process(harness.process.pid).children():
        with suppress(psutil.Error):
            words += child.cmdline()[-1:]
    return [word for word in words if word.endswith("dsh")]


def contents(tgz):
    with tarfile.open(tgz) as archive:
        return {x.name.removeprefix("package/"): archive.extractfile(x).read() for x in archive}


def test_the_package_depends_on_no_clock_owner_or_setting(tgz, tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERWORD_TOOLS", "all")
    monkeypatch.setattr("time.time", lambda: 2_000_000_000)
    again = run_json("package", "dsh", tmp_path / "other" / "name.tgz")["path"]
    assert Path(again).read_bytes() == tgz.read_bytes()
    with tarfile.open(tgz) as archive:
        assert {(x.uid, x.uname, x.mode) for x in archive} == {(0, "", 0o644)}
    assert len(json.loads(contents(tgz)["manifest.json"])["tools"]) == 6


def test_the_package_is_of_this_release(tgz):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert tgz.name == f"dsh-afterword-{project['version']}.tgz"
    assert contents(tgz)["LICENSE"] == (ROOT / "LICENSE").read_bytes()


def test_the_repository_can_be_named(tmp_path):
    url = "https://git.example/someone/afterword"
    path = run_json("package", "dsh", tmp_path, "--repository", url)["path"]
    assert json.loads(contents(path)["package.json"])["repository"]["url"] == url


def test_a_target_that_cannot_be_written_is_reported(tgz):
    result = run("package", "dsh", tgz / "below")
    assert result.code == 1
    assert "Cannot" in result.err


@pytest.mark.usefixtures("with_pnpm")
def test_add_configure_and_remove(new_harness, tgz, monkeypatch):
    harness = new_harness()
    plugin(harness, "add", tgz)
    assert probe().detail.startswith("The engine answers for profile sdk (as a package).")

    profile = (harness.dsh_home / "profiles" / "sdk" / "package.json").as_uri()
    meta = ("@deepseek-ai/dsh-app-boot", "readPluginMeta", [layout.PACKAGE, profile])
    (shown,) = call_inside(harness, *meta)
    assert shown["title"] == {"en": "Afterword memory", "zh": "Afterword 记忆"}
    assert shown["icon"].startswith("data:image/svg+xml")
    harness.run(f"remember: {FACT}")
    assert FACT in harness.run(QUESTION).requests[0].user_text
    harness.stop()

    with monkeypatch.context() as patch:
        patch.setenv("PATH", os.defpath)
        executable = shutil.which("afterword", path=SCRIPTS)
        configure(harness.dsh_home, executable=executable, settings={"labels": "off"})
        request = harness.run(QUESTION).requests[0]
        assert FACT in request.user_text
        assert "Used:" not in request.system_text
        assert state().state == "ok"
        harness.stop()

    plugin(harness, "remove", layout.PACKAGE)
    assert state().state == "not connected"
    assert not (harness.dsh_home / "profiles" / "sdk" / "node_modules" / layout.PACKAGE).exists()


@pytest.mark.usefixtures("with_pnpm")
@pytest.mark.parametrize("version", [runtimes.CURRENT, "0.1.5rc1"])
def test_beside_the_installers_row_memory_runs_once_or_not_at_all(new_harness, tgz, version):
    harness = new_harness(version=version)
    plugin(harness, "add", tgz)
    install(manifest(Settings()))
    assert harness.run(QUESTION).summaries == ["Memory: no match"]
    assert engines(harness) == ["afterword.hosts.dsh"]
    if version == runtimes.CURRENT:
        follows_the_card(harness)
    harness.stop()

    configure(harness.dsh_home, enabled=False)
    turn = harness.run(QUESTION)
    assert (turn.summaries, engines(harness)) == ([], [])
    assert "memory_recall" not in turn.requests[0].tool_names


def follows_the_card(harness):
    def tools():
        return harness.run(QUESTION).requests[0].tool_names

    harness.manage("setBundleEnabled", layout.PACKAGE, False)
    wait_until(lambda: not engines(harness), "the engine to end")
    assert "memory_recall" not in tools()
    assert state().detail == "Installed for all profiles but sdk."
    harness.stop()
    assert ("memory_recall" in tools(), engines(harness)) == (False, [])
    harness.manage("setBundleEnabled", layout.PACKAGE, True)
    wait_until(lambda: "memory_recall" in tools(), "the tools")
    assert engines(harness) == ["afterword.hosts.dsh"]


@pytest.mark.usefixtures("with_pnpm")
def test_the_bundle_folder_is_a_git_source(new_harness, tgz, tmp_path):
    folder, repository = layout.BUNDLE.relative_to(ROOT).as_posix(), tmp_path / "source.git"
    shutil.copytree(layout.BUNDLE, repository / folder)
    git = [require_program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Release"], ["rev-parse", "HEAD"]):
        said = subprocess.check_output([*git, *arguments], cwd=repository, timeout=60)

    harness = new_harness()
    plugin(harness, "add", f"git+{repository.as_uri()}#{said.decode().strip()}&path:/{folder}")
    added = harness.dsh_home / "profiles" / "sdk" / "node_modules" / layout.PACKAGE
    names = {path.relative_to(added).as_posix() for path in added.rglob("*") if path.is_file()}
    assert names == contents(tgz).keys() - {layout.MANIFEST_FILE}
    assert harness.run(QUESTION).summaries == ["Memory: no match"]


def test_status_follows_the_package_and_its_row(tmp_path, monkeypatch):
    monkeypatch.setenv("DSH_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", SCRIPTS)
    profile = tmp_path / "profiles" / "sdk"
    added = shutil.copytree(layout.BUNDLE, profile / "node_modules" / layout.PACKAGE)
    bundles = {"dsh": {"profile": {"bundles": [layout.PACKAGE]}}}
    (profile / "package.json").write_text(json.dumps(bundles), encoding="utf-8")
    assert state().detail == "Installed for profile sdk (as a package)."

    configure(tmp_path, executable=str(tmp_path / "nowhere"))
    assert (state().state, "`executable`" in state().remedy) == ("corrupt", True)
    install(manifest(Settings()))
    assert state().detail == "Installed for all profiles."
    layout.patch_path(tmp_path, "sdk").write_text("- {id: dsh-afterword, disabled: true}", "utf-8")
    assert state().detail == "Installed for all profiles but sdk."
    uninstall()
    configure(tmp_path, enabled=False)
    assert state().detail == "The plugin is installed but disabled."

    configure(tmp_path)
    (added / "package.json").write_text('{"version": "0.0.1"}', encoding="utf-8")
    assert state().state == "incompatible"
    (added / "package.json").write_text('{"version": "0.1.0"}', encoding="utf-8")
    with mock.patch("afterword.hosts.dsh.npm_pack.version", return_value="9.0.0"):
        assert (state().state, "afterword package dsh" in state().remedy) == ("ok", True)
    shutil.rmtree(added)
    assert state().state == "corrupt"
