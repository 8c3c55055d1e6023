"""A temporary runtime folder for the key cache, so that tests never touch a real one."""

import tempfile
from pathlib import Path

import pytest

from afterword.store.keys import passphrase

PASSPHRASE = "made-up café words"


@pytest.fixture
def runtime_folder(monkeypatch):
    if not Path("/dev/shm").is_dir():
        pytest.skip("needs a tmpfs")
    # The least that Argon2 takes. Each key file names its own costs.
    monkeypatch.setattr(passphrase, "ARGON2_COSTS", {"iterations": 1, "lanes": 1, "memory_cost": 8})
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        yield Path(folder)
