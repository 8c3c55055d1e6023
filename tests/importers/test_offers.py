"""What `setup` offers, and what it says about the plugins that are still on."""

import json
import sys

import pytest
from support.cli import run, run_json
from support.harness import Harness
from support.predecessors import agentmem_chain, dsh_memory, missher_database, snapshot

from afterword.hosts.dsh import predecessors

ROWS = {
    "Respire": ("respire-memory", "@rsrsai/dsh"),
    "dsh-memory": ("dsh-memory", "dsh-memory"),
    "Missher": ("missher-memory", "dsh-missher-memory"),
    "agentmem": ("agent-memory", "@rrrrrredy/dsh-agent-memory"),
}


@pytest.fixture(autouse=True)
def no_download(monkeypatch, project):
    monkeypatch.chdir(project)
    monkeypatch.setenv("AFTERWORD_MODEL", "none")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def add_stand_in(profile, title):
    """A bundle of the plugin's name, which leaves a file when it is loaded."""
    row_id, name = ROWS[title]
    folder, manifest = profile / "node_modules" / name, profile / "package.json"
    bundle = {"name": name, "version": "0.0.1", "type": "module", "exports": {".": "./index.js"}}
    write(folder / "package.json", bundle | {"dsh": {"bundle": {"patch": "./cordis.patch.yml"}}})
    write(folder / "cordis.patch.yml", [{"insert": [{"id": row_id, "name": name}]}])
    mark = json.dumps(str(profile / f"loaded-{title}"))
    code = f"import fs from 'node:fs'\nexport function apply() {{ fs.writeFileSync({mark}, '') }}\n"
    write(folder / "index.js", code)
    known = json.loads(manifest.read_bytes()) if manifest.exists() else {}
    known.setdefault("dsh", {}).setdefault("profile", {}).setdefault("bundles", []).append(name)
    write(manifest, known)


def follow(advice, path):
    """Do what the instruction says, to the letter."""
    what, line = advice.instruction.split("\n", 1)
    assert str(path) in what
    text = "" if what.startswith("create") else path.read_text(encoding="utf-8")
    if what.startswith("replace the `[]`"):
        write(path, text.replace("[]", line))
    elif what.startswith("put this before the last `]`"):
        write(path, f"{line}]".join(text.rsplit("]", 1)))
    else:
        write(path, f"{text}{line}\n")


def enabled(dsh_home):
    return predecessors.disable_instructions(predecessors.find(dsh_home))


def test_a_script_imports_only_if_it_says_so(home, tmp_path):
    dsh_memory(home / ".dsh", memory=["Deploy on Tuesdays."])
    agentmem_chain(tmp_path / "repo", ["Use pnpm."])
    config = {"portableRepo": str(tmp_path / "repo"), "captureDir": ""}
    row = {"id": "mine", "name": ROWS["agentmem"][1], "config": config, "disabled": True}
    write(home / ".dsh/profiles/web/cordis.patch.yml", [{"insert": [row]}])
    assert f"afterword import {home}/.dsh/memories" in run("setup", "--yes").out
    assert run_json("list")["memories"] == []
    result = run_json("setup", "--yes", "--import")
    assert [x["report"]["imported"] for x in result["imports"]] == [1, 1]
    assert {x["text"] for x in run_json("list")["memories"]} == {"Deploy on Tuesdays.", "Use pnpm."}
    assert result["predecessors"] == []


def test_the_cautious_set_up_imports_nothing(home):
    dsh_memory(home / ".dsh", memory=["Deploy on Tuesdays."])
    (offer,) = run_json("setup", "--yes", "--cautious", "--import")["imports"]
    assert offer["report"] is None and run_json("list")["memories"] == []


def test_a_damaged_source_does_not_stop_the_set_up(home):
    write(home / ".dsh/missher-memory/state.db", "not a database" * 100)
    write(home / ".dsh/missher-memory/key.bin", "k" * 32)
    dsh_memory(home / ".dsh", memory=["Deploy on Tuesdays."])
    broken, sound = run_json("setup", "--yes", "--import")["imports"]
    assert "state.db" in broken["fault"] and sound["report"]["imported"] == 1


@pytest.mark.parametrize("answer", [True, False])
def test_a_person_sees_the_counts_before_the_question(home, library, answer):
    dsh_memory(home / ".dsh", memory=["One.", "Two."], vault={"db": "plum-orchard"})
    asked = run("setup", stdin=f"n\n{'y' if answer else 'n'}\nn\n".encode(), tty=True).err
    assert "2 records (0 skipped, 0 failed); vault entries: 1" in " ".join(asked.split())
    assert library.vault.refs() == ["db"] * answer


@pytest.fixture
def no_tools(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("MEM0_DIR", raising=False)


def test_a_script_is_told_how_to_export_from_the_tools_that_are_here(home, no_tools):
    def tools():
        return [each["tool"] for each in run_json("setup", "--yes", "--import")["exports"]]

    assert tools() == []
    (home / ".mem0").mkdir()
    assert tools() == ["mem0"]
    for title in ("Respire", "Missher"):
        add_stand_in(home / ".dsh/profiles/web", title)
    assert tools() == ["Respire", "mem0", "Missher"]
    out = run("setup", "--yes").out
    assert "`rsrs export respire.json`. Then: afterword import respire.json" in out
    folder = home / ".dsh/missher-memory"
    database = missher_database(folder, [])
    assert tools() == ["Respire", "mem0"]
    write(database, "not a database" * 100)
    assert tools() == ["Respire", "mem0", "Missher"]


@pytest.mark.parametrize(
    "patch",
    [
        None,
        "# Yours.\n[]\n",
        '[{"id": "x", "config": {}}]',
        "\ufeff  - id: x\r\n    config: []\r\n",
    ],
)
def test_the_instruction_fits_the_patch_file(tmp_path, patch):
    profile = tmp_path / "profiles" / "web"
    add_stand_in(profile, "Missher")
    add_stand_in(profile, "Respire")
    if patch:
        write(profile / "cordis.patch.yml", patch)
    (advice,) = enabled(tmp_path)
    follow(advice, profile / "cordis.patch.yml")
    assert [x.row["disabled"] for x in predecessors.find(tmp_path)] == [True, True]
    assert enabled(tmp_path) == []


def test_set_up_names_a_plugin_and_leaves_its_files(home):
    profile = home / ".dsh" / "profiles" / "web"
    rows = [{"id": "m", "name": "/opt/plugins/dsh-memory/index.js"}]
    rows += [{"id": "near", "name": "dsh-memory-probe"}]
    write(profile / "cordis.patch.yml", [{"insert": rows}])
    before = snapshot(profile)
    out = run("setup", "--yes").out
    assert out.count("Still on") == 1 and "Still on in the Harness: dsh-memory." in out
    assert '{"id": "m", "disabled": true}' in out
    assert snapshot(profile) == before


@pytest.mark.skipif(sys.platform != "linux", reason="the Harness has been run only there")
def test_the_instructions_turn_the_plugins_off_in_the_real_harness(tmp_path):
    with Harness(tmp_path) as harness:
        harness.cli("--profile", "headless", "--dump-config")
        profile = harness.dsh_home / "profiles" / "headless"
        for title in ROWS:
            add_stand_in(profile, title)
        harness.run_headless("Hello", ["Hi."])
        marks = sorted(profile.glob("loaded-*"))
        assert len(marks) == 4
        (advice,) = enabled(harness.dsh_home)
        assert advice.plugins == tuple(ROWS)
        for mark in marks:
            mark.unlink()
        follow(advice, profile / "cordis.patch.yml")
        harness.run_headless("Hello", ["Hi."])
        assert list(profile.glob("loaded-*")) == enabled(harness.dsh_home) == []
