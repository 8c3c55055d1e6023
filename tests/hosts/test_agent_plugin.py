import json
import os
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML
from support.cli import run, run_json
from support.library import configure

from afterword.errors import InvalidInput

SCHEMAS = os.environ.get("AGENT_PLUGINS_SCHEMAS")


@pytest.fixture
def package(tmp_path):
    return Path(run_json("package", "agent-plugin", tmp_path / "plugin")["folder"])


@pytest.mark.parametrize("name", ["plugin", "mcp"])
def test_it_validates_against_the_published_schemas(package, name):
    if not SCHEMAS:
        pytest.skip("the schemas are third-party; set AGENT_PLUGINS_SCHEMAS to a folder with them")
    schema = Path(SCHEMAS, f"agent-plugins-1.0.0-{name}.schema.json")
    validator = jsonschema.Draft202012Validator(json.loads(schema.read_bytes()))
    assert list(validator.iter_errors(json.loads((package / f"{name}.json").read_bytes()))) == []


def test_the_skill_is_the_rules(package):
    skill = (package / "skills" / "afterword" / "SKILL.md").read_text(encoding="utf-8")
    _, front_matter, body = skill.split("---\n", 2)
    assert YAML(typ="safe").load(front_matter)["name"] == "afterword"
    assert body.strip() == run_json("rules")["rules"]


def test_it_is_rebuilt_in_place_but_never_over_other_files(package, project):
    (package / "afterword.toml").write_bytes(b"strict = true\n")
    assert run_json("package", "agent-plugin", package)["files"] == []
    (project / "mcp.json").write_bytes(b"{}")
    assert run("package", "agent-plugin", project).code == 1
    assert [path.read_bytes() for path in project.iterdir()] == [b"{}"]


def test_the_settings_chain(package, tmp_path, library, monkeypatch):
    configure(library, recall_limit=1, brief_bytes=7)
    seen = [library.workspace.settings().recall_limit]
    for limit, variable in enumerate(["PLUGIN_ROOT", "PLUGIN_DATA", "AFTERWORD_CONFIG"], 2):
        path = tmp_path / variable / "afterword.toml"
        path.parent.mkdir()
        path.write_text(f"recall_limit = {limit}", encoding="utf-8")
        monkeypatch.setenv(variable, str(path if variable == "AFTERWORD_CONFIG" else path.parent))
        seen.append(library.workspace.settings().recall_limit)
    assert seen == [1, 2, 3, 4]
    assert library.workspace.settings().brief_bytes == 7
    path.unlink()
    with pytest.raises(InvalidInput, match="AFTERWORD_CONFIG"):
        library.workspace.settings()


def test_a_packaged_default_does_not_hide_the_persons_own_settings(package, library, monkeypatch):
    monkeypatch.setenv("PLUGIN_ROOT", str(package))
    assert library.workspace.settings().auto_inject
    defaults = b'strict = false\nmode = "on"\ncapture = "raw"\nauto_inject = true\n'
    (package / "afterword.toml").write_bytes(defaults)
    own = {"strict": True, "mode": "read-only", "capture": "off", "auto_inject": False}
    configure(library, **own)
    assert {name: getattr(library.workspace.settings(), name) for name in own} == own
