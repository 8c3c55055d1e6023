from contextlib import ExitStack

import pytest
from support import postgres as own
from support.programs import missing
from support.relay import Relay

from afterword.relay import passwords


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    monkeypatch.setattr(passwords, "_MEMORY_KIB", 64)


@pytest.fixture(scope="session")
def postgres():
    with own.running(own.find_programs() or missing("PostgreSQL is not installed")) as server:
        yield server


@pytest.fixture
def place(request, tmp_path):
    """An empty SQLite database, or a PostgreSQL one where the test asks for it by parameter."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return str(tmp_path / "relay.db")
    return request.getfixturevalue("postgres").new_schema()


@pytest.fixture
def relay(place):
    with ExitStack() as stack:
        yield Relay(place, stack)
