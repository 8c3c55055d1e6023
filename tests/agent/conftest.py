from contextlib import ExitStack, closing

import pytest
from support.harness_chat import Chat

from afterword.hosts.dsh.engine import Engine
from afterword.locations import Locations
from afterword.runtime import Runtime


@pytest.fixture
def start(project):
    """Starts a new engine with the given settings, and returns a session of it."""
    with ExitStack() as cleanup:

        def started(*, cwd=project, session_id=None, ui=False, **settings):
            runtime = cleanup.enter_context(closing(Runtime(Locations.find(), patient=False)))
            chat = Chat(cleanup.enter_context(closing(Engine(runtime))), cwd, session_id)
            chat.manifest = chat.hello(ui, settings)
            return chat

        yield started
