"""Front ends use the API alone. import-linter checks their imports, and this their attributes."""

import ast
from pathlib import Path

import pytest

import afterword

SOURCE = Path(afterword.__file__).parent
# The ways from a `Library` to the runtime, and so to a transaction.
INTERNALS = {"workspace", "_workspace", "runtime", "_runtime"}


def internals_used(code):
    nodes = ast.walk(ast.parse(code))
    return [x.attr for x in nodes if isinstance(x, ast.Attribute) and x.attr in INTERNALS]


@pytest.mark.parametrize("package", ["cli", "hosts", "web"])
def test_a_front_end_reaches_neither_workspace_nor_runtime(package):
    files = sorted((SOURCE / package).rglob("*.py"))
    used = {str(x.relative_to(SOURCE)): internals_used(x.read_bytes()) for x in files}

    assert files
    assert {name: found for name, found in used.items() if found} == {}


def test_the_check_sees_a_transaction():
    assert internals_used("with library.workspace.read() as txn: pass") == ["workspace"]
