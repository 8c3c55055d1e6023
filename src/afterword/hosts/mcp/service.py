"""The MCP server's logic, independent of the SDK."""

import logging
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from afterword.agent.activity import join_lines
from afterword.agent.backend import Backend
from afterword.agent.host_profile import HostProfile
from afterword.agent.inputs import Session
from afterword.agent.system_prompt import rules_text
from afterword.agent.tools.base import Question, Tool, ToolResult
from afterword.agent.tools.default import find_tool, offered_tools
from afterword.agent.tools.optional import CONFIRM
from afterword.agent.tools.render import with_no_project_note
from afterword.errors import AfterwordError, HostError, cause_of
from afterword.host_specs.fields import Fields
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.host_specs.registry import HOOK_ADAPTERS, HOST_SPECS
from afterword.hosts.hooks import failures
from afterword.hosts.hooks.events import Event, Hooks, Send
from afterword.hosts.instructions import find_target
from afterword.hosts.instructions.auto_inject import inject_once
from afterword.hosts.mcp.project import find_project, in_plugin_folder
from afterword.locations import HOME_VARIABLE
from afterword.settings import Settings

UNKNOWN_HOST = "mcp"


@dataclass(frozen=True)
class Manifest:
    """The instructions and tools that the server advertises."""

    instructions: str | None
    tools: tuple[Tool, ...]


@dataclass(frozen=True)
class Confirmation:
    """A question for the person, and the call to make if they agree."""

    question: Question
    session: Session
    tool: Tool
    arguments: object


@dataclass(frozen=True)
class Reply:
    """A tool call's result. With a `confirmation`, `answer` applies unless the person agrees."""

    answer: ToolResult
    project: str | None
    confirmation: Confirmation | None = None


class Service:
    """Runs one client's calls on the turn policy. Only one thread may use it."""

    def __init__(self, backend: Backend, project: Path | None) -> None:
        self._backend = backend
        self._project = project
        self._id = f"mcp-{uuid.uuid4().hex}"
        self._host: str | None = None
        self._turns = backend.turns(HostProfile(UNKNOWN_HOST))
        self._jobs = backend.start_jobs(UNKNOWN_HOST)
        self._sessions: dict[Path | None, Session] = {}
        self._hooks = Hooks(backend)
        self.locations = backend.locations
        self.recall_timeout = Settings().recall_timeout
        """The setting as it was last read. Any thread may read this and `locations`."""

    def manifest(self) -> Manifest:
        """Build the manifest, which is empty where memory is off in every project."""
        try:
            if not self._backend.is_in_use():
                return Manifest(None, ())
            settings = self._backend.settings()
            self.recall_timeout = settings.recall_timeout
        except AfterwordError:
            # The first call reports the error, and the tools work once it is repaired.
            settings = Settings()
        return Manifest(rules_text(settings, automatic=False), offered_tools(settings))

    def identify_client(self, client: str) -> None:
        """Identify the host by its client name, and set it up. Later calls do nothing."""
        if self._host is not None:
            return
        self._host = host_of(client)
        self._turns = self._backend.turns(HostProfile(self._host))
        logger = logging.getLogger(__name__)
        try:
            if self._host != UNKNOWN_HOST and self._backend.is_in_use():
                self._require_persistent_library()
                if self._host in HOOK_ADAPTERS:
                    self._jobs.harvest_missed_by_hooks()
                settings, target = self._backend.settings(), find_target(self._host)
                if path := inject_once(target, settings, self._backend.locations):
                    undo = f"afterword inject --id {target.id} --remove"
                    logger.warning("Added the memory rules to %s. `%s` takes them out.", path, undo)
        except AfterwordError as error:
            logger.warning("%s", error)

    def call(
        self, name: str, arguments: object, roots: Sequence[str], thread: str | None = None
    ) -> Reply:
        """Run a tool. `thread` is the host's own session id. Raises AfterwordError."""
        with self._backend.request():
            self._require_persistent_library()
            tool = find_tool(name, self._backend.settings())
            session = replace(self._session(roots), acts_for=thread)
            reply = self._run(session, tool, arguments)
            if reply.answer.proposal is None:
                return reply
            # The write has happened. A failure to build the question must not hide that.
            with suppress(AfterwordError):
                pending = self._run(session, CONFIRM, {"id": reply.answer.proposal})
                return Reply(reply.answer, reply.project, pending.confirmation)
            return reply

    def run_confirmed(self, confirmation: Confirmation) -> Reply:
        """Run a call that the person has confirmed. Raises AfterwordError.

        This is the only way in which a listed tool acts as the person.
        """
        with self._backend.request():
            return self._run(
                confirmation.session,
                confirmation.tool,
                confirmation.arguments,
                confirmation.question.token,
            )

    def handle_hook(self, adapter: HookAdapter, name: str, fields: Fields, send: Send) -> None:
        """Handle a hook's event. A failure is reported through `send`, and never raised."""
        # A start may be that of another process's session.
        if not adapter.shows_tool_results and name != "SessionStart":
            send = self._reporting_writes(send)
        try:
            with self._backend.request():
                self.recall_timeout = self._backend.settings().recall_timeout
                self._hooks.handle(Event.of(name, fields, adapter), send)
                for turns in self._hooks.policies:
                    if name == "Stop":
                        # Not by a job, since the host may kill the server next.
                        self._backend.finish_event(turns)
                        self._jobs.distill.watch(adapter.host, turns.distill.folders)
                    self._jobs.capture.write_usage(turns.usage.take())
        except Exception as error:  # noqa: BLE001 - memory must not break a turn
            cause = cause_of(error)
            send(failures.output(adapter, name, cause, fields))
            failures.record(self.locations, adapter.host, name, cause)

    def after_call(self) -> None:
        """Do the work that no call should wait for. Its errors surface in the next call."""
        self._jobs.capture.write_usage(self._turns.usage.take())
        with suppress(AfterwordError), self._backend.request():
            self._require_persistent_library()
            self._backend.record_capture_settings()
            if self._backend.is_in_use():
                self._jobs.embed()
                for folder in filter(None, self._sessions or [find_project(self._project, ())]):
                    self._jobs.follow_commits(folder)
                    if self._host in HOOK_ADAPTERS:
                        self._jobs.distill.watch(self._host, [folder])
        self._jobs.release_memory()

    def close(self) -> None:
        # First, since the host may kill the server soon.
        for turns in self._hooks.policies:
            turns.distill.close()
        # MCP has no turns, so the end of the connection is what releases the holds.
        for session in self._sessions.values():
            with suppress(AfterwordError):
                self._turns.turn_ended(session)
        for turns in (self._turns, *self._hooks.policies):
            self._jobs.capture.write_usage(turns.usage.take_all())
        self._jobs.close()
        self._backend.close()

    def _reporting_writes(self, send: Send) -> Send:
        """Return a `send` that also tells the person what the tools wrote since the last event."""
        unreported = self._turns.tools.unreported

        def send_with_lines(output: Output) -> bool:
            lines = filter(None, [join_lines(unreported), str(output.get("systemMessage", ""))])
            if was_sent := send(output | {"systemMessage": "\n".join(lines)}):
                unreported.clear()
            return was_sent

        return send_with_lines if unreported else send

    def _run(
        self, session: Session, tool: Tool, arguments: object, approved: str | None = None
    ) -> Reply:
        project = self._turns.sessions.project_name(session)
        answer = self._turns.tools.run_tool(session, tool, arguments, approved)
        if isinstance(answer, Question):
            queued = ToolResult(answer.declined, {"status": "pending"})
            return Reply(queued, project, Confirmation(answer, session, tool, arguments))
        return Reply(answer if project else with_no_project_note(answer), project)

    def _session(self, roots: Sequence[str]) -> Session:
        folder = find_project(self._project, roots)
        if folder or self._backend.settings().project:
            session = Session(self._id, folder or Path.home())
        else:
            session = Session.without_project(self._id)
        self._sessions[folder] = session
        return session

    def _require_persistent_library(self) -> None:
        locations = self._backend.locations
        if in_plugin_folder(locations.library) or in_plugin_folder(locations.key):
            raise HostError(
                "The library would lie in the plugin's folder, which the host may delete. "
                f"Set {HOME_VARIABLE} to another folder."
            )


def host_of(client: str) -> str:
    """Return the id of the host whose MCP client has this name."""
    for host, spec in HOST_SPECS.items():
        if spec.client_prefix and client.lower().startswith(spec.client_prefix):
            return host
    return UNKNOWN_HOST
