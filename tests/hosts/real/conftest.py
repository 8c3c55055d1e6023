import subprocess
import tempfile

import pytest
from support.cli import run_json
from support.harness_model import MockModel
from support.programs import missing, require_program
from support.real_hosts import ROOT, ClaudeCode, Codex


@pytest.fixture(params=[ClaudeCode, Codex], ids=lambda kind: kind.id)
def host(request, home, project, tmp_path, monkeypatch):
    # The hosts never see this variable, so the library is found only if `install` recorded it.
    monkeypatch.setenv("AFTERWORD_HOME", str(tmp_path / "the person's 记忆"))
    monkeypatch.chdir(project)
    subprocess.run([require_program("git"), "init", "-q"], check=True)
    # A busy machine must not turn recall into a notice.
    run_json("config", "set", "recall_timeout", "12")
    with MockModel() as model:
        host = request.param(home, project, model)
        run_json("install", host.id)
        host.follow_the_next_steps()
        yield host
    assert model.turned_away == []


@pytest.fixture
def codex_home(monkeypatch):
    """Codex cannot start its sandbox from a home in the folder for temporary files."""
    if ROOT.is_relative_to(tempfile.gettempdir()):
        missing("the checkout is in the folder for temporary files")
    with tempfile.TemporaryDirectory(prefix=".codex-home-", dir=ROOT) as folder:
        monkeypatch.setenv("CODEX_HOME", folder)
        yield
