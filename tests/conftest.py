"""Keeps every test away from the real home folder, the hosts' settings and telemetry."""

import os
import sys
from contextlib import closing
from itertools import count

import pytest
from support.harness_chat import Chat
from support.library import as_agent
from support.past import Past

import afterword
from afterword.agent.backend import Backend
from afterword.hosts.dsh.engine import Engine
from afterword.locations import Locations
from afterword.runtime.resources import Runtime

pytest_plugins = ["support.locking", "support.models", "support.page"]

INHERITED_PREFIXES = (
    "AFTERWORD_",
    "DSH_",
    "CLAUDE",
    "CODEX_",
    "GEMINI_",
    "COPILOT_",
    "OPENCODE",
    "XDG_",
    "GIT_",
)
INHERITED_PREFIXES += ("PLUGIN_", "LARK_", "PI_CODING_", "MISSHER_", "CURSOR_", "OPENCODE")
# Under `make test`, a test's own `make` would announce its folder.
INHERITED_PREFIXES += ("MAKEFLAGS", "MAKELEVEL")

_homes = count()


def pytest_configure():
    """Cache bytecode. Many images turn that off, and each process would compile all it imports."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A new home folder, no agent markers, and keyword search unless a test asks for the model."""
    # To number it, pytest would list the folders of all earlier tests.
    folder = tmp_path_factory.mktemp(f"home-{next(_homes)}", numbered=False)
    for name in list(os.environ):
        if name.startswith(INHERITED_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("DSH_TELEMETRY_DISABLED", "1")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder / "no-runtime-folder"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    return folder


@pytest.fixture
def project(tmp_path):
    """A new folder, which is a project of its own."""
    folder = tmp_path / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def library(project):
    """The library as the person uses it in `project`."""
    with afterword.open(project) as opened:
        yield opened


@pytest.fixture
def agent(library):
    """The same library as an agent uses it."""
    return as_agent(library)


@pytest.fixture
def past(library, home, project):
    """Gives `project` a repository and past sessions."""
    return Past(library, home, project)


@pytest.fixture
def chat(project):
    """A session of a host's engine, with all tools."""
    with (
        closing(Runtime(Locations.find(), mode="engine")) as runtime,
        closing(Engine(Backend(runtime))) as engine,
    ):
        session = Chat(engine, project, None)
        session.hello(False, {"tools": "all"})
        yield session
