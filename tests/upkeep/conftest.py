from contextlib import closing

import pytest
from support.harness_chat import Chat

from afterword.hosts.dsh.engine import Engine
from afterword.locations import Locations
from afterword.runtime import Runtime


@pytest.fixture
def chat(project):
    """A session of a host's engine, with all tools."""
    with (
        closing(Runtime(Locations.find(), patient=False)) as runtime,
        closing(Engine(runtime)) as engine,
    ):
        session = Chat(engine, project, None)
        session.hello(False, {"tools": "all"})
        yield session
