"""The installed command of a host whose hooks can only be commands."""

import json
import os
import subprocess
import sys

import pytest
from support.cli import run_json
from support.harness import wait_until
from support.mcp_client import wire

from afterword.host_specs.registry import HOST_SPECS
from afterword.hosts.hooks.entry import DOCTOR_EVENT
from afterword.hosts.installers import hook_commands

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs Unix sockets")

CLIENT_MODULES = {
    *("_socket", "importlib", "warnings", "afterword", "afterword.host_specs"),
    *("afterword.unix_sockets", "afterword.hosts", "afterword.hosts.hooks"),
    *("afterword.hosts.hooks.__main__", "afterword.hosts.hooks.client"),
}
EVENT = json.dumps({"hook_event_name": DOCTOR_EVENT})


def start(command, event=EVENT, **options):
    return subprocess.run(
        command, input=event, capture_output=True, encoding="utf-8", timeout=90, **options
    )


def imported_by(command, event=""):
    report = start(command, event, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


@pytest.fixture
def command(home):
    return hook_commands.words_for(HOST_SPECS["cursor"].hooks, "stop")


def test_it_imports_next_to_nothing_if_a_server_answers(command, library, project):
    library.remember("Staging listens on port 8443")
    event = json.dumps({"hook_event_name": "stop"})
    needed = CLIENT_MODULES | imported_by([sys.executable, "-c", ""])
    with wire(project, client="cursor"):
        wait_until(lambda: imported_by(command, event) <= needed, "an answer without other imports")


def test_a_projects_own_package_is_not_imported(command, tmp_path):
    (tmp_path / "afterword").mkdir(exist_ok=True)
    (tmp_path / "afterword/__init__.py").write_text("raise SystemExit(9)", "utf-8")
    assert "events" in json.loads(start(command, cwd=tmp_path).stdout)["result"]


def test_without_the_package_it_does_not_exit_with_the_status_that_denies(command):
    done = start([command[0], "-I", "-S", *command[1:]])
    assert (done.returncode, done.stdout) == (1, "")


def test_a_command_that_runs_the_module_is_replaced_in_place(home):
    run_json("install", "cursor")
    path = home / ".cursor/hooks.json"
    current, older = (json.loads(path.read_bytes()) for _ in range(2))
    older["hooks"]["stop"][0]["command"] = "python -P -m afterword.hosts.hooks cursor"
    path.write_text(json.dumps(older), "utf-8")
    run_json("install", "cursor")
    assert json.loads(path.read_bytes()) == current
