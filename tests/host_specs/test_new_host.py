"""A host with hooks is one module and one registration."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import afterword

FACT = "Staging listens on port 8443"
MODULE = """
from afterword.host_specs.hook_adapter import HookAdapter
from afterword.host_specs.spec import Folder, HookSpec, HostSpec, McpSpec, ShellSpec


class Adapter(HookAdapter):
    host = "acme"

    def is_interactive(self, log):
        return True

    def is_scripted(self, log):
        return False

    def context_output(self, event, text):
        return {"acme": text}


SPEC = HostSpec(
    "acme",
    "Acme Coder",
    Folder(".acme"),
    mcp=McpSpec(lambda folder: folder / "servers.json"),
    hooks=HookSpec(Adapter(), "hooks.json"),
    shell=ShellSpec(("ACME_SESSION",)),
)
"""
# One process for all the steps, since starting the command line is most of their time.
STEPS = """
import contextlib, json, os, pathlib, subprocess, sys
import afterword
from afterword.cli import main
from afterword.hosts.installers.hook_commands import command_of

with contextlib.suppress(SystemExit):
    main(["install", "acme"])
hooks = json.loads((pathlib.Path.home() / ".acme" / "hooks.json").read_bytes())["hooks"]
hook = command_of(hooks["UserPromptSubmit"][0]["hooks"][0])
output = subprocess.run(hook, input=sys.argv[1].encode(), capture_output=True, timeout=60).stdout

from afterword.hosts.installers.lookup import INSTALLERS
probed = INSTALLERS["acme"].probe()

os.environ["ACME_SESSION"] = "s2"
with afterword.open() as library:
    saved = library.remember("Releases are cut on Tuesdays").record.provenance
del os.environ["ACME_SESSION"]

with contextlib.suppress(SystemExit):
    main(["uninstall", "acme"])
print(json.dumps([json.loads(output), probed.detail, saved.author, saved.host, saved.session]))
"""


def copy_with_host(folder):
    """Copy the package, since the installed commands are new processes that must know the host."""
    specs = shutil.copytree(Path(afterword.__file__).parent, folder / "afterword") / "host_specs"
    (specs / "acme.py").write_text(MODULE, "utf-8")
    registry = (specs / "registry.py").read_text("utf-8")
    registry = registry.replace("import (\n", "import (\n    acme,\n", 1)
    (specs / "registry.py").write_text(registry.replace("*instr", "acme.SPEC, *instr"), "utf-8")
    return folder


def test_a_new_host_is_installed_probed_answered_recognized_and_uninstalled(
    library, project, home, tmp_path
):
    library.remember(FACT)
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s1", "cwd": str(project)}
    event["prompt"] = "Which port does staging listen on?"
    done = subprocess.run(
        [sys.executable, "-c", STEPS, json.dumps(event)],
        cwd=project,
        env=os.environ | {"PYTHONPATH": str(copy_with_host(tmp_path / "copy"))},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    *printed, result = done.stdout.splitlines()
    output, probed, *saved_by = json.loads(result)

    assert printed[0] == "Acme Coder is now connected, through:"
    assert FACT in output["acme"]
    assert probed == "The MCP server and the hooks answer."
    assert saved_by == ["agent", "acme", "s2"]
    assert printed[-1].startswith("Disconnected Acme Coder")
    assert not (home / ".acme").exists()
