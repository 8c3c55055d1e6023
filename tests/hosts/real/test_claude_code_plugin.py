"""The marketplace, through the real `claude plugin` commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import recallable as known
from support.cli import run_json
from support.history import messages
from support.real_hosts import TURN_SECONDS, ClaudeCode


@pytest.mark.parametrize("host", [ClaudeCode], indirect=True)
def test_the_plugin_works_alone_adds_nothing_beside_an_install_and_is_removed(
    host, past, tmp_path, monkeypatch
):
    def plugin(*arguments):
        command = [host.program, "plugin", *map(str, arguments)]
        subprocess.run(command, env=host.environment, check=True, timeout=TURN_SECONDS)

    def counts():
        """How often the model got each thing, in a turn that reads a file."""
        *_, last = host.turn(known.ASKS_PORT, host.reading("pay.py"), "Done.")
        texts = (known.RULE, known.PORT, known.CHARGED_TWICE, "Used: ")
        tools = [name for name in last.tool_names if name.endswith("memory_recall")]
        return [*(json.dumps(last.body).count(text) for text in texts), len(tools)]

    def state():
        return next(x for x in run_json("doctor")["checks"] if x["name"] == host.id)["detail"]

    known.plant(past)
    earlier = len(messages(past.library))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    host.environment |= {name: os.environ[name] for name in ("PATH", "AFTERWORD_HOME")}
    run_json("package", "claude-code", folder := tmp_path / "market place")
    plugin("validate", "--strict", folder)
    plugin("marketplace", "add", folder)
    plugin("install", "afterword@afterword")

    assert counts() == [1] * 5
    run_json("uninstall", host.id)
    assert counts() == [1] * 5
    assert len(messages(past.library)) == earlier + 4
    assert state().startswith("The plugin's")

    plugin("uninstall", "afterword@afterword")
    assert counts() == [0] * 5
