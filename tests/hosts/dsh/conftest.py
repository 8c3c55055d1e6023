"""Fixtures that run the real Harness. A start costs seconds, so prefer `harness`."""

from contextlib import ExitStack

import pytest
from support.harness import Harness
from support.harness_stand_in import StandIn


@pytest.fixture(scope="session")
def shared_harness(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harness")
    with Harness(folder, env={"HOME": str(folder), "USERPROFILE": str(folder)}) as shared:
        yield shared


@pytest.fixture
def harness(shared_harness, project):
    """A running Harness, shared with other tests, whose sessions start in a new project folder.

    It has no plugin until the test calls `harness.mount(...)`.
    """
    shared_harness.cwd = project.resolve()
    yield shared_harness
    shared_harness.reset()
    shared_harness.model.requests.clear()


@pytest.fixture
def at_home(harness, monkeypatch):
    """`harness`, with sessions that stay where they began: recall then sees their history."""
    harness.start()
    harness.cwd = harness.began_in
    monkeypatch.setenv("DSH_HOME", str(harness.dsh_home))
    monkeypatch.chdir(harness.cwd)
    return harness


@pytest.fixture
def new_harness(tmp_path_factory, monkeypatch):
    """Makes a Harness of the test's own, not yet started, and points DSH_HOME at it.

    For the installer, restarts, headless runs and `version=`.
    """
    with ExitStack() as cleanup:

        def make(**options):
            made = cleanup.enter_context(Harness(tmp_path_factory.mktemp("harness"), **options))
            monkeypatch.setenv("DSH_HOME", str(made.dsh_home))
            return made

        yield make


@pytest.fixture
def stand_in(tmp_path):
    return StandIn(tmp_path)
