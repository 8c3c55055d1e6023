"""Every file of fitted weights says what made it."""

import hashlib
import json
from pathlib import Path

import pytest

import afterword
from afterword.recall.query_adapter import ADAPTER_FILE
from afterword.settings import DEFAULT_MODEL

ROOT = Path(__file__).parents[2]
SOURCE = Path(afterword.__file__).parent
FILES = sorted([*SOURCE.glob("recall/**/*.json"), *SOURCE.glob("text/**/*.json")])


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_it_names_its_command_data_and_model(file):
    stored = json.loads(file.read_bytes())
    script = ROOT / stored["command"].removeprefix("python -m ").split()[0].replace(".", "/")
    assert script.with_suffix(".py").exists() or (script / "__main__.py").exists()
    assert stored["data"]
    assert stored["model"] == DEFAULT_MODEL


def test_the_adapters_origin_is_that_of_the_shipped_file():
    stored = json.loads(ADAPTER_FILE.with_suffix(".json").read_bytes())
    assert stored["sha256"] == hashlib.sha256(ADAPTER_FILE.read_bytes()).hexdigest()
