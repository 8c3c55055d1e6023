import json

import pytest


@pytest.fixture(params=["keyword", "meaning"])
def lanes(request):
    """Runs a test without the model and with it."""
    if request.param == "meaning":
        request.getfixturevalue("with_model")
    return request.param


@pytest.fixture
def load(library, tmp_path):
    """Imports records, given as texts or in the native shape."""

    def load_records(*records):
        path = tmp_path / "records.jsonl"
        rows = ({"text": each} if isinstance(each, str) else each for each in records)
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
        assert library.import_file(path).imported == len(records)

    return load_records
