"""Formats are discovered, so an importer is one file."""

import sys

import pytest
from support.cli import run, run_json

from afterword.importers import formats, registry

MADE_UP = """
from pathlib import Path

from afterword.importers.items import Format, ManualExport, ParsedRow


def _read(path, workspace):
    yield ParsedRow("line 1", {"text": path.read_text(encoding="utf-8")})


FORMAT = Format(
    "Jotter", lambda path: path.name == "jotter.md", _read, lambda: [Path.home() / "jotter.md"]
)
MANUAL_EXPORT = ManualExport("Jotter Cloud", "press Export", "jotter.md", lambda: True)
"""


@pytest.fixture
def made_up_format(tmp_path, monkeypatch):
    folder = tmp_path / "formats"
    folder.mkdir()
    (folder / "jotter.py").write_text(MADE_UP, encoding="utf-8")
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(folder)])
    yield
    sys.modules.pop(f"{formats.__name__}.jotter", None)
    vars(formats).pop("jotter", None)


def test_a_new_module_is_detected_named_and_offered(made_up_format, home, monkeypatch):
    monkeypatch.setenv("AFTERWORD_MODEL", "none")
    home.mkdir(exist_ok=True)
    own, other = home / "jotter.md", home / "other.md"
    own.write_text("Deploy on Tuesdays.", encoding="utf-8")
    other.write_text("Use pnpm.", encoding="utf-8")
    assert [each.title for each in registry.detect_formats(own)] == ["Jotter"]
    assert "jotter" in run("import", str(other), "--format", "unknown").err
    assert run_json("import", str(other), "--format", "jotter")["format"] == "Jotter"
    result = run_json("setup", "--yes", "--import")
    assert [(x["format"], x["report"]["imported"]) for x in result["imports"]] == [("Jotter", 1)]
    assert result["exports"][-1]["tool"] == "Jotter Cloud"


def test_no_two_formats_have_one_name():
    assert len(registry._by_name()) == len(
        [registry.NATIVE, registry.LOGS, *registry.all_formats()]
    )
