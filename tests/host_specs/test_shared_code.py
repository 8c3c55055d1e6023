"""Shared code asks a host's spec, and does not name the host."""

import ast
import re
from pathlib import Path

import pytest

import afterword
from afterword.host_specs.registry import HOST_SPECS, LOG_SPECS

PACKAGE = Path(afterword.__file__).parent
# Code that is about one host or one other tool, by how its path begins.
HOSTS_OWN = (
    *(f"host_specs/{host.replace('-', '_')}.py" for host in HOST_SPECS),
    "host_specs/instructions_only.py",
    "host_specs/registry.py",
    *(
        logs.parser.partition(":")[0].split(".", 1)[1].replace(".", "/")
        for logs in LOG_SPECS.values()
    ),
    *(
        spec.model_provider.partition(":")[0].split(".", 1)[1].replace(".", "/")
        for spec in HOST_SPECS.values()
        if spec.model_provider
    ),
    "hosts/dsh/",
    "hosts/packages/claude_code.py",
    "importers/formats/",
    "importers/project_folders.py",
    "cli/package.py",
    "cli/migrate.py",
)
# Texts that have a host's name in them, but do not select a host.
OTHER_MEANINGS = (
    "DSH_HONCHO_MCP_",  # The variables of other memory plugins.
    "DSH_WIKI_ROOT",
    "perché più",  # Italian stop words.
    "CLAUDE.md",  # One of the files that mark a project's folder.
    "package dsh",  # Commands.
    "package claude-code",
    "dsh/bundle/environment.json",  # A data file that the engine shares with the shim.
    "afterword.importers.formats.",  # The importers' own registry.
)
# The first word of each id, which also begins the host's folder and variables.
NAMES = {host.partition("-")[0] for host in HOST_SPECS} - {"generic"}
NAME = re.compile(rf"(?<![a-z0-9])(?:{'|'.join(NAMES)})(?:code)?(?![a-z0-9])", re.IGNORECASE)


def named_hosts(source):
    """Return the string literals and imports that name a host. Docstrings and comments may."""
    if not NAME.search(source):
        return set()
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = {x.value for x in nodes if isinstance(x, ast.Constant) and x not in docstrings}
    texts |= {
        f"{x.module}.{y.name}" for x in nodes if isinstance(x, ast.ImportFrom) for y in x.names
    }
    named = {text for text in texts if isinstance(text, str) and NAME.search(text)}
    return {text for text in named if not any(other in text for other in OTHER_MEANINGS)}


def test_shared_code_names_no_host():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        if not name.startswith(HOSTS_OWN) and (texts := named_hosts(path.read_text("utf-8"))):
            found[name] = texts
    assert found == {}


@pytest.mark.parametrize(
    "source",
    [
        'is_codex = host == "codex"',
        'folder = f"{home}/.claude"',
        'os.environ.get("GEMINI_CLI")',
        'os.environ.get("CLAUDECODE")',
        "from afterword.host_specs import cursor",
    ],
)
def test_a_hosts_name_is_found(source):
    assert named_hosts(source)
