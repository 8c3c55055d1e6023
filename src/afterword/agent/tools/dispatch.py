"""Runs a session's tool calls and slash commands, each as the author that it acts for."""

from collections import deque
from collections.abc import Mapping
from contextlib import nullcontext

from afterword.agent import activity
from afterword.agent.inputs import Session
from afterword.agent.session_state import OpenSessions
from afterword.agent.slash_commands import find_command
from afterword.agent.tools.base import Question, Tool, ToolResult
from afterword.agent.tools.default import find_tool
from afterword.agent.usage_recorder import UsageRecorder
from afterword.errors import AfterwordError
from afterword.records import Author

LOCK_WAIT_SECONDS = 12.0
"""How long a tool that writes waits for the lock, within the Harness's limit for a call.

A purge, a restore or a key rotation rewrites the file in one transaction, which takes seconds.
"""
_MAX_UNREPORTED = 8


class Dispatcher:
    """Runs the tools and slash commands of one host. Every method can raise AfterwordError."""

    def __init__(self, sessions: OpenSessions, usage: UsageRecorder) -> None:
        self._sessions = sessions
        self._usage = usage
        self.unreported: deque[activity.Activity] = deque(maxlen=_MAX_UNREPORTED)
        """The lines about the latest writes. A front end clears those that it has shown."""

    def call_tool(
        self, session: Session, name: str, arguments: object, approved: str | None = None
    ) -> ToolResult | Question:
        """Run a tool by name.

        If it returns a Question, the host asks the person. If they agree, call again with its token
        as `approved`.
        """
        tool = find_tool(name, self._sessions.runtime.layers().resolve())
        return self.run_tool(session, tool, arguments, approved)

    def run_tool(
        self, session: Session, tool: Tool, arguments: object, approved: str | None = None
    ) -> ToolResult | Question:
        """Like `call_tool`, for a tool that the host chose and need not have offered the model."""
        try:
            result = self._run_tool(session, tool, arguments, approved)
        except AfterwordError as error:
            if tool.writes:
                self.unreported.append(activity.tool_failed(error, stores=tool.stores))
            raise
        if isinstance(result, ToolResult):
            # The person has just decided on that proposal.
            if approved and self.unreported and self.unreported[-1].label in activity.WAITING:
                self.unreported.pop()
            if result.activity and result.activity not in self.unreported:
                self.unreported.append(result.activity)
        return result

    def run_command(self, session: Session, name: str, words: str) -> ToolResult:
        """Run a slash command, as the person."""
        command = find_command(name)
        library = self._sessions.library(session, Author.PERSON)
        return ToolResult(command.handler(library, words.strip()))

    def _run_tool(
        self, session: Session, tool: Tool, arguments: object, approved: str | None
    ) -> ToolResult | Question:
        library = self._sessions.library(session)
        values = tool.validate(arguments)
        shown: Mapping[str, str] = {}
        if tool.question is not None:
            library.workspace.require_mode_on()
            library = self._sessions.library(session, Author.PERSON)
            question = tool.question(library, **values)
            if approved != question.token:
                return question
            shown = question.shown
        database = self._sessions.runtime.database
        waiting = database.busy_timeout(LOCK_WAIT_SECONDS) if tool.writes else nullcontext()
        with waiting, library.as_shown(shown):
            result = tool.handler(library, **values)
        self._sessions.state(session).turn.has_saved |= tool.stores
        self._usage.answered(session, result)
        return result
