"""Installing into a Harness home, and the health checks of that installation."""

import itertools
import json
import shutil
import sys
from pathlib import Path

import pytest
from support.harness_stand_in import MANIFEST

from afterword.errors import HostError
from afterword.hosts import child_process
from afterword.hosts.dsh import rows
from afterword.hosts.dsh.install import find_home, install, probe, state, uninstall
from afterword.hosts.dsh.layout import patch_path
from afterword.hosts.dsh.patch_file import PatchFile
from afterword.hosts.dsh.yaml_text import Script

OTHERS = """\
# 我的插件
-   id: 'llm'   # keep these spaces
    config: {key: !!js process.env.KEY, "retries": 0x3}
- insert:
    - id: other
      name: "./other.js"
      disabled: !!js >-
        process.platform ===
        'win32'

# the end
"""

PATCH_FILES = {
    "new profile": "# Your patch layer\n# (`!!js` allowed).\n[]\n",
    "other plugins": OTHERS,
    "windows": "\ufeff" + OTHERS.replace("\n", "\r\n"),
    "no last line break": "- id: llm\n  disabled: true",
    "windows, no last line break": "- id: llm\r\n  disabled: true",
    "empty list only": "[]",
    "empty list, comment": "[ ] # nothing yet\n",
    "indented": "  - id: llm\n    disabled: true\n",
    "document marks": "---\n- id: llm\n  disabled: true\n...\n",
    "list on the marker's line": "--- []\n",
    "json": json.dumps([{"id": "llm", "disabled": True}], indent=2),
    "json with tabs": json.dumps([{"id": "llm", "disabled": True}], indent="\t"),
    "trailing comma": "[\n  {id: llm}, # one\n]\n",
    "anchors": "- id: a\n  config: &same {x: 1}\n- id: b\n  config: *same\n",
    "literal text": "- id: a\n  config:\n    text: |\n      - id: afterword\n\n",
}


@pytest.fixture
def dsh(home, monkeypatch):
    monkeypatch.setenv("DSH_HOME", str(home / "harness 主页"))
    return home / "harness 主页"


def write(dsh, profile, text):
    path = patch_path(dsh, profile)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def loaded(dsh, profile):
    return rows.compose(*(PatchFile.read(patch_path(dsh, layer)) for layer in (profile, None)))


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def configure(dsh, profile=None, **config):
    file = PatchFile.read(patch_path(dsh, profile))
    (row,) = file.inserted
    file.path.write_bytes(file.with_only(row | {"config": row["config"] | config}))


def test_the_home_is_the_variable_or_an_existing_default(home, monkeypatch):
    monkeypatch.setenv("DSH_HOME", " ")
    assert find_home() is None
    assert (uninstall().changed, state().state) == (False, "not connected")
    with pytest.raises(HostError, match="DSH_HOME"):
        install(MANIFEST)
    (home / ".dsh").mkdir()
    assert find_home() == home / ".dsh"
    monkeypatch.setenv("DSH_HOME", "~/elsewhere")
    assert find_home() == home / "elsewhere"


def test_the_row_records_the_interpreter_and_the_library(dsh, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AFTERWORD_HOME", "library")
    change = install(MANIFEST)
    shim = dsh / "afterword-plugin"
    command = [sys.executable, "-P", "-m", "afterword.hosts.dsh"]
    config = {"command": command, "home": str(Path.cwd() / "library")}
    name = (shim / "index.js").as_uri()
    assert loaded(dsh, "web") == [{"id": "afterword", "name": name, "config": config}]
    assert json.loads((shim / "manifest.json").read_bytes()) == MANIFEST
    assert set(change.files) == {str(path) for path in dsh.rglob("*") if path.is_file()}
    assert not install(MANIFEST).changed


@pytest.mark.parametrize("profile", [None, "web"])
@pytest.mark.parametrize("text", PATCH_FILES.values(), ids=PATCH_FILES)
def test_uninstall_gives_back_the_original_bytes(dsh, profile, text):
    path = write(dsh, profile, text)
    before, patches = snapshot(dsh), PatchFile.read(path).patches
    install(MANIFEST, profile=profile)
    assert PatchFile.read(path).patches[:-1] == patches
    assert len(loaded(dsh, "web")) == 1
    assert not install(MANIFEST, profile=profile).changed
    assert uninstall(profile=profile).changed
    assert snapshot(dsh) == before
    assert not uninstall(profile=profile).changed


@pytest.mark.parametrize("order", list(itertools.product([None, "web", "sdk"], repeat=3)), ids=str)
def test_any_mix_of_installs_leaves_one_row(dsh, order):
    for profile in order:
        install(MANIFEST, profile=profile)
    for profile in ("web", "sdk", "headless"):
        assert len(loaded(dsh, profile)) == (None in order or profile in order)
    assert state().state == "ok"
    uninstall()
    assert snapshot(dsh) == {}


def test_disabled_and_duplicate_rows_become_one_that_keeps_its_settings(dsh):
    path = write(
        dsh,
        "web",
        """\
- insert:
  - id: before
  - id: afterword
    disabled: true
    config:
      settings: {strict: true, mode: !!js process.env.MODE}
      home:
  # about the next plugin
  - id: group
    group: true
    config:
    - {id: renamed, name: /old/afterword-plugin/index.js}
- insert: [{id: afterword}, {id: after}, {id: afterword}]
- id: afterword
  config: {enabled: false, settings: {labels: "off"}}
""",
    )
    assert state().state == "corrupt"
    install(MANIFEST, profile="web")
    (row,) = loaded(dsh, "web")
    assert rows.is_enabled(row)
    settings = {"strict": True, "mode": Script("process.env.MODE"), "labels": "off"}
    assert row["config"]["settings"] == settings
    assert "# about the next plugin" in path.read_text(encoding="utf-8")
    assert PatchFile.read(path).patches[:-1] == [
        {"insert": [{"id": "before"}, {"id": "group", "group": True, "config": []}]},
        {"insert": [{"id": "after"}]},
    ]


def test_an_override_for_all_profiles_does_not_keep_a_profile_disabled(dsh):
    install(MANIFEST, profile="web")
    write(dsh, None, "- {id: afterword, disabled: true, config: {settings: {strict: true}}}\n")
    assert state().state == "not connected"
    install(MANIFEST, profile="sdk")
    for (row,) in (loaded(dsh, "web"), loaded(dsh, "sdk")):
        assert (rows.is_enabled(row), rows.settings_of(row)) == (True, {"strict": True})


def test_settings_move_to_the_common_row_unless_they_conflict(dsh):
    for profile, mode in (("web", "on"), ("sdk", "off")):
        install(MANIFEST, profile=profile)
        configure(dsh, profile, settings={"mode": mode})
    before = snapshot(dsh)
    with pytest.raises(HostError, match="conflicting"):
        install(MANIFEST)
    assert snapshot(dsh) == before
    configure(dsh, "web", settings={"strict": True})
    install(MANIFEST)
    assert rows.settings_of(*loaded(dsh, "web")) == {"mode": "off", "strict": True}


def test_the_shim_stays_while_a_row_needs_it(dsh):
    install(MANIFEST, profile="web")
    install(MANIFEST, profile="sdk")
    uninstall(profile="web")
    assert (loaded(dsh, "web"), state().detail) == ([], "Installed for profile sdk.")
    removed = uninstall(profile="sdk").files
    assert removed[0] == str(patch_path(dsh, "sdk"))
    assert snapshot(dsh) == {}


def test_one_profile_cannot_leave_an_installation_for_all(dsh):
    install(MANIFEST)
    with pytest.raises(HostError, match="all profiles"):
        uninstall(profile="web")
    assert len(loaded(dsh, "web")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "- id: a\n key: made-up-key: [\n",
        "id: a\n",
        "- text\n",
        "[]\n---\n[]\n",
        "- {id: a, id: made-up-key}\n",
        "- id: !!python/name:os.system\n",
        "[]".encode("utf-16"),
        "- insert:\n  - id: afterword\n    config: &c {a: 1}\n- {id: b, config: *c}\n",
    ],
)
def test_a_file_that_cannot_be_edited_is_refused_untouched(dsh, text):
    path = write(dsh, None, text)
    before = snapshot(dsh)
    for change in (lambda: install(MANIFEST), uninstall):
        with pytest.raises(HostError) as refusal:
            change()
        assert str(path) in str(refusal.value)
        assert "made-up-key" not in str(refusal.value)
    assert snapshot(dsh) == before


def test_a_broken_profile_without_our_row_is_no_obstacle(dsh):
    write(dsh, "old", "][")
    install(MANIFEST)
    assert state().state == "ok"


def test_a_link_and_its_targets_mode_are_kept(dsh, tmp_path):
    target = write(tmp_path, None, OTHERS)
    target.chmod(0o600)
    dsh.mkdir()
    patch_path(dsh, None).symlink_to(target)
    install(MANIFEST)
    assert patch_path(dsh, None).is_symlink()
    assert (len(PatchFile.read(target).inserted), target.stat().st_mode & 0o777) == (1, 0o600)


def test_a_failed_write_undoes_the_earlier_ones(dsh, monkeypatch):
    install(MANIFEST, profile="web")
    before, replace = snapshot(dsh), Path.replace

    def fail_for_the_common_file(draft, target):
        if target.parent == dsh.resolve():
            raise OSError(28, "No space left on device")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", fail_for_the_common_file)
    with pytest.raises(HostError, match="No space"):
        install(MANIFEST)
    assert snapshot(dsh) == before


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "a\\b", "C:x", "-x", "a\n", "node_modules"])
def test_profile_names_are_checked(dsh, name):
    with pytest.raises(HostError, match="not a profile name"):
        install(MANIFEST, profile=name)
    assert not dsh.exists()


@pytest.mark.parametrize(
    "environment",
    [".cache/uv/archive-v0/x1", ".local/pipx/.cache/x1", "Library/Caches/pipx/x1", "tagged/x1"],
)
def test_a_temporary_interpreter_is_refused(dsh, tmp_path, monkeypatch, environment):
    (tmp_path / "tagged").mkdir()
    (tmp_path / "tagged" / "CACHEDIR.TAG").touch()
    monkeypatch.setattr(sys, "executable", str(tmp_path / environment / "bin" / "python"))
    with pytest.raises(HostError, match="temporary"):
        install(MANIFEST)
    assert not dsh.exists()


@pytest.mark.parametrize("environment", ["venv", "pipx/venvs/afterword", "uv/tools/afterword"])
def test_a_lasting_environment_is_recorded_as_it_is(dsh, tmp_path, monkeypatch, environment):
    python = tmp_path / environment / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    (tmp_path / environment / "CACHEDIR.TAG").touch()
    monkeypatch.setattr(sys, "executable", str(python))
    install(MANIFEST)
    assert loaded(dsh, "web")[0]["config"]["command"][0] == str(python)
    python.unlink()
    assert state().state == "corrupt"


def test_the_first_releases_shim_is_said_to_work_and_to_be_out_of_date(dsh):
    install(MANIFEST)
    shim = dsh / "afterword-plugin"
    for script in shim.glob("*.js"):
        script.unlink()
    shutil.copytree(Path(__file__).parents[2] / "fixtures/first-shim", shim, dirs_exist_ok=True)
    found = state()
    assert (found.state, "out of date" in found.detail) == ("ok", True)
    assert "afterword install dsh" in found.remedy
    install(MANIFEST)
    assert state().remedy is None


def test_install_repairs_a_missing_or_outdated_shim(dsh):
    install(MANIFEST)
    shim = dsh / "afterword-plugin"
    (shim / "turns.js").rename(shim / "retired.js")
    assert (state().state, probe().state) == ("incompatible", "incompatible")
    install(MANIFEST)
    assert (state().state, (shim / "retired.js").exists()) == ("ok", False)
    shutil.rmtree(shim)
    assert (state().state, probe().state) == ("corrupt", "corrupt")


def test_a_moved_home_is_noticed(dsh, tmp_path, monkeypatch):
    install(MANIFEST)
    monkeypatch.setenv("DSH_HOME", str(dsh.rename(tmp_path / "moved")))
    assert state().state == "corrupt"
    install(MANIFEST)
    assert state().state == "ok"


def test_the_probe_starts_the_engine_as_the_shim_does(dsh, home, stand_in, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "made-up-key")
    install(MANIFEST)
    settings = {"strict": True, "mode": Script("process.env.MODE")}
    configure(dsh, command=stand_in.command(hello="noise"), home="/srv/a", settings=settings)
    found = probe()
    assert (found.state, found.detail) == ("ok", "The engine answers for all profiles. Checked.")
    hello, check = stand_in.received()
    assert (hello["params"]["settings"], check["method"]) == ({"strict": True}, "check")
    assert (hello["cwd"], hello["env"]["AFTERWORD_HOME"]) == (str(home.resolve()), "/srv/a")
    assert "DEEPSEEK_API_KEY" not in hello["env"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"hello": "hang"}, "timeout"),
        ({"hello": "crash"}, "corrupt"),
        ({"hello": "endless line"}, "corrupt"),
        ({"hello": "no result"}, "incompatible"),
        ({"protocol": 2}, "incompatible"),
        ({"check": "error"}, "corrupt"),
        ({"ok": False}, "corrupt"),
    ],
)
def test_the_probe_names_a_failure_and_a_remedy(dsh, stand_in, monkeypatch, options, expected):
    if expected == "timeout":
        monkeypatch.setattr(child_process, "TIMEOUT_SECONDS", 0.3)
    install(MANIFEST)
    configure(dsh, command=stand_in.command(**options))
    found = probe()
    assert (found.state, bool(found.remedy)) == (expected, True)


def test_the_harness_reads_the_row_of_a_profile_that_did_not_exist(new_harness):
    harness = new_harness()
    write(harness.dsh_home, "web", PATCH_FILES["windows"])
    install(MANIFEST, profile="web")
    install(MANIFEST, profile="sdk")
    for profile, count in (("web", 1), ("sdk", 1), ("headless", 0)):
        dump = harness.cli("--profile", profile, "--dump-config")
        assert (dump.returncode, dump.stdout.count("- id: afterword")) == (0, count)
