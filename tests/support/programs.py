"""Programs that some tests need. A developer may lack one; CI may not."""

import os
import shutil
from typing import NoReturn

import pytest


def require_program(name: str) -> str:
    """The program's path. Without it the test is skipped, or fails when CI is set."""
    return shutil.which(name) or missing(f"{name} is not installed")


def missing(reason: str) -> NoReturn:
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI skips nothing")
    pytest.skip(reason)
