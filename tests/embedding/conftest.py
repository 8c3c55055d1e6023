import os
import time
from contextlib import ExitStack

import pytest
from support.models import write_tiny_model

from afterword.embedding import Encoder, install_model, runtime_available
from afterword.embedding.dependencies import NO_TELEMETRY

# Some of these tests import the runtime while they are collected.
os.environ.update(NO_TELEMETRY)
collect_ignore_glob = [] if runtime_available() or os.environ.get("CI") else ["test_*.py"]


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """An installed tiny model, shared: do not change it."""
    folder = tmp_path_factory.mktemp("tiny")
    return install_model("tiny", folder / "models", source=write_tiny_model(folder / "source", 1))


@pytest.fixture
def open_encoder():
    """Makes encoders that are closed after the test."""
    with ExitStack() as stack:

        def make(model, **options):
            encoder = Encoder(model, **options)
            stack.callback(encoder.close)
            return encoder

        yield make


@pytest.fixture
def wait_until():
    """Polls for a state of another process, which has no event to wait on."""

    def wait(condition):
        deadline = time.monotonic() + 60
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.005)
        return result

    return wait
