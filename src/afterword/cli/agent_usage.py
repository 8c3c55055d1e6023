"""Puts what an agent looks up from its shell on record, as its tool calls are."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from afterword.agent.session_state import Session
from afterword.agent.usage_recorder import Trail
from afterword.runtime import Workspace

UNNAMED_SESSION = "shell"


@contextmanager
def noting(workspace: Workspace) -> Iterator[tuple[Trail, Session]]:
    """For an agent's command that has printed its answer."""
    caller = workspace.caller
    trail = Trail(caller.host)
    yield trail, Session(caller.session or UNNAMED_SESSION, workspace.cwd, at=workspace.at)
    sys.stdout.flush()
    with closing(workspace.runtime):
        trail.write_now(workspace.runtime)
