"""Records the lookups that an agent runs from its shell, as its tool calls are recorded."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from afterword.agent.inputs import Session
from afterword.agent.usage_recorder import UsageRecorder
from afterword.api.reader import Reader

UNNAMED_SESSION = "shell"


@contextmanager
def recording_usage(reader: Reader) -> Iterator[tuple[UsageRecorder, Session]]:
    """Yield a usage recorder and the agent's session, and write the usage on exit.

    Enter it after the command has printed its output, which is flushed before the write.
    """
    workspace, caller = reader.workspace, reader.caller
    recorder = UsageRecorder(caller.host)
    yield recorder, Session(caller.session or UNNAMED_SESSION, workspace.cwd, at=workspace.at)
    sys.stdout.flush()
    with closing(workspace.runtime):
        recorder.flush(workspace.runtime)
