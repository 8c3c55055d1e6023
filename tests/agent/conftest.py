from contextlib import ExitStack, closing
from functools import partial

import pytest
from support.harness_chat import Chat, RecordedChat

from afterword.agent.backend import Backend
from afterword.hosts.dsh.engine import Engine
from afterword.locations import Locations
from afterword.runtime.resources import Runtime


@pytest.fixture
def start(project):
    """Starts a new engine with the given settings, and returns a session of it."""
    with ExitStack() as cleanup:

        def started(*, cwd=project, session_id=None, ui=False, kind=Chat, **settings):
            runtime = cleanup.enter_context(closing(Runtime(Locations.find(), mode="engine")))
            chat = kind(cleanup.enter_context(closing(Engine(Backend(runtime)))), cwd, session_id)
            chat.manifest = chat.hello(ui, settings)
            return chat

        yield started


@pytest.fixture
def record(start, project, monkeypatch):
    """Like `start`, for a session whose turns are captured. Commands run in its project."""
    monkeypatch.chdir(project)
    # A busy machine must not cut short the wait for a turn to be stored.
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")
    return partial(start, kind=RecordedChat)
