"""The subprocess that reads session logs and commits."""

import os

import pytest

from afterword.agent.jobs.harvest import start_history_process


@pytest.mark.skipif(os.name != "posix", reason="Windows has no niceness")
def test_it_has_a_low_priority_before_it_imports_anything(project):
    with start_history_process({}, str(project)) as process:
        assert os.getpriority(os.PRIO_PROCESS, process.pid) == min(os.nice(0) + 10, 19)
