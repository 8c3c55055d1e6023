"""Translates a hook's event into calls on the turn policy, in a server or in the hook's process."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from afterword.agent import scheduled_prompts
from afterword.agent.activity import join_lines
from afterword.agent.backend import Backend
from afterword.agent.host_profile import HostProfile
from afterword.agent.injection import Injection
from afterword.agent.inputs import AgentAction, HumanMessage, Input, Session, SubagentTask
from afterword.agent.log_capture import logged_folder
from afterword.agent.notices import Notice, join_notices
from afterword.agent.turns import Turns
from afterword.errors import AfterwordError, HostError, InvalidInput, cause_of
from afterword.host_specs.fields import Fields, flag, text
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.hosts.hooks import failures, tool_calls
from afterword.hosts.hooks.client import append_to
from afterword.locations import Locations
from afterword.text.escaping import replace_invalid_characters
from afterword.text.prompt_directives import PRIVATE_TURN_NOTICE

Send = Callable[[Output], bool]
"""Answers the host, once, and returns whether it got the answer. An empty output adds nothing."""

_NEEDED_FIELDS = {
    "UserPromptSubmit": "prompt",
    "Reply": "text",
    **dict.fromkeys(("PreToolUse", "PostToolUse", "PostToolUseFailure"), "tool_name"),
}
_MAX_WAITING_TASKS = 32
# A subagent starts as soon as its call is allowed, and a model takes longer than this to try again.
_TASK_START_SECONDS = 2.0


class Event(NamedTuple):
    """A hook event, parsed from the host's JSON."""

    name: str
    session: Session
    log: Path | None
    fields: Fields
    adapter: HookAdapter

    @classmethod
    def of(cls, name: str, fields: Fields, adapter: HookAdapter) -> "Event":
        id, cwd, log = (text(fields, x) for x in ("session_id", "cwd", "transcript_path"))
        # Guessing the directory could file a memory under another project.
        if not id or "\0" in cwd + log or not Path(cwd).is_absolute():
            raise InvalidInput("The event lacks a session_id or an absolute cwd.")
        # A host that has renamed it must not look like one in which nothing is ever found.
        if (needed := _NEEDED_FIELDS.get(name)) and not isinstance(fields.get(needed), str):
            raise InvalidInput(f"The event lacks its {needed}.")
        path = Path(log) if log else None
        start_folder = Path((adapter.start_folder(path, logged_folder) or "").partition("\0")[0])
        start = start_folder if start_folder.is_absolute() and start_folder != Path(cwd) else None
        session = Session(replace_invalid_characters(id), Path(cwd), start=start)
        if agent := replace_invalid_characters(text(fields, "agent_id")):
            session = _subagent_of(session, agent)
        return cls(name, session, path, fields, adapter)


def _subagent_of(session: Session, agent: str) -> Session:
    return replace(session, id=f"{session.id}/{agent}", subagent=True, parent=session.id)


def translate(
    adapter: HookAdapter, name: str, fields: Fields, locations: Locations
) -> tuple[str, Fields]:
    """Return our name for a host's event, and its fields. The name is "" if it is not handled."""
    ours, fields = adapter.translate(name, fields)
    if ours and ours not in HANDLERS:
        failures.record_unknown_event(locations, adapter.host, name)
    return ours if ours in HANDLERS else "", fields


class _Task(NamedTuple):
    """The task of a subagent that was asked for and has not started yet."""

    session: str
    agent_type: str
    text: str
    asked_at: float


class Hooks:
    """Handles one host's events, for as long as the process lives."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._policies: dict[HostProfile, Turns] = {}
        self._tasks: deque[_Task] = deque(maxlen=_MAX_WAITING_TASKS)

    @property
    def policies(self) -> list[Turns]:
        """The turn policies that have handled an event, and may have usage to write."""
        return list(self._policies.values())

    def handle(self, event: Event, send: Send) -> None:
        """Handle an event, within a request. Raises AfterwordError."""
        session, adapter = event.session, event.adapter
        # First, so that it holds while the library is locked or damaged.
        if event.name == "PreToolUse" and self._denies(event, send):
            return
        # A session that the host runs for itself, such as a review.
        if not session.subagent and adapter.is_subagent(event.log):
            return
        is_interactive = adapter.is_interactive(event.log)
        is_scripted = not is_interactive and adapter.is_scripted(event.log)
        profile = HostProfile.with_hooks(
            adapter, is_interactive=is_interactive, is_scripted=is_scripted
        )
        if profile not in self._policies:
            self._policies[profile] = self._backend.turns(profile)
        turns = self._policies[profile]
        try:
            turns.sessions.reload(session)
            HANDLERS[event.name](self, turns, event, send)
        except Exception as error:
            if event.name in ("SessionStart", "UserPromptSubmit"):
                notice = failures.notice_of(cause_of(error))
                turns.usage.failed(session, notice, text(event.fields, "prompt"))
                with suppress(AfterwordError):
                    self._backend.finish_event(turns)
            raise
        failures.clear(self._backend.locations, adapter.host, event.name)

    def _denies(self, event: Event, send: Send) -> bool:
        adapter, locations = event.adapter, self._backend.locations
        if denial := tool_calls.denial_of(adapter, event.fields, event.session.cwd, locations):
            send(adapter.deciding_output({}, "deny", denial))
        return bool(denial)

    def _session_start(self, turns: Turns, event: Event, send: Send) -> None:
        session, adapter = event.session, event.adapter
        if session.subagent:
            return
        append_to(adapter.variables, *adapter.session_export(session.id))
        if event.fields.get("source") == "compact":
            turns.compacted(session)
        elif event.fields.get("source") == "clear":
            turns.cleared(session)
        elif event.fields.get("source") == "fork" and event.log:
            turns.forked(session, event.log)
        has_rules = adapter.shows_server_rules() or self._file_has_rules(adapter)
        injection = turns.started(session, has_rules=has_rules)
        if flag(event.fields, "drops_context"):
            # The first prompt brings the context instead.
            injection = turns.without_context(injection)
        _deliver_with_hints(turns, injection, event, send)

    def _prompt(self, turns: Turns, event: Event, send: Send) -> None:
        session = event.session
        if not (prompt := event.adapter.own_words(typed := text(event.fields, "prompt"))):
            return
        if session.subagent:
            _deliver(turns, turns.step(session, None, [SubagentTask("", prompt)]), event, send)
            return
        # A call that was refused has started no subagent.
        self._tasks.clear()
        if scheduled_prompts.is_scheduled(turns.sessions, typed):
            _deliver(turns, turns.step(session, None, [AgentAction("task", prompt)]), event, send)
            return
        inputs = [HumanMessage("", prompt, typed=typed)]
        try:
            injection = turns.step(session, None, inputs)
            message = f"Memory: {PRIVATE_TURN_NOTICE}" * turns.announces_privacy(session, inputs)
            # A pull may have brought the team's rule since the session began.
            deliver = _deliver_with_hints if injection.has_team_rule else _deliver
            deliver(turns, injection, event, send, message)
        finally:
            if event.adapter.reports_replies:
                turns.reported.prompt(session, typed)

    def _before_call(self, turns: Turns, event: Event, send: Send) -> None:
        session, adapter, fields = event.session, event.adapter, event.fields
        if prompt := tool_calls.scheduled_prompt(adapter, fields):
            scheduled_prompts.record(turns.sessions, session, prompt)
        if task := tool_calls.task_of(adapter, fields):
            self._tasks.append(_Task(session.parent or session.id, *task, time.monotonic()))
        calls = tool_calls.calls_of(adapter, fields)
        question = ""
        if calls[0].kind == "command" and text(fields, "permission_mode") in adapter.asking_modes:
            question = turns.question(session, calls[0].subjects[0])
        if not adapter.command_events:
            inputs = turns.with_logged_words(session, event.log, calls)
            _deliver(turns, turns.step(session, None, inputs), event, send, question=question)
        elif question and not send(adapter.deciding_output({}, "ask", question)):
            turns.withdraw_question(session)

    def _after_call(self, turns: Turns, event: Event, send: Send) -> None:
        session, adapter, fields = event.session, event.adapter, event.fields
        result = tool_calls.result_of(adapter, event.name, fields)
        inputs: list[Input] = [result] if result else []
        # Only a server knows which call is a turn's first, and which files were seen.
        if adapter.command_events and self._backend.is_engine:
            inputs[:0] = tool_calls.calls_of(adapter, fields)
        if not adapter.names_subagents:
            session = self._presumed_caller(event)
        if inputs and not flag(fields, "drops_context"):
            inputs = [*turns.with_logged_words(session, event.log, inputs)]
            if session != event.session and turns.awaits_first_call(session):
                inputs.insert(0, SubagentTask("", self._tasks[-1].text))
            _deliver(turns, turns.step(session, None, inputs), event, send)
        if adapter.reports_replies and (work := tool_calls.work_of(adapter, event.name, fields)):
            turns.reported.work(session, work)

    def _presumed_caller(self, event: Event) -> Session:
        """Return the subagent whose task is running, if any, or else the event's session."""
        session, ended = event.session, tool_calls.task_of(event.adapter, event.fields)
        if ended:
            for task in [x for x in self._tasks if x.text == ended[1]][:1]:
                self._tasks.remove(task)
        if ended or not self._tasks or self._tasks[-1].session != session.id:
            return session
        return _subagent_of(session, str(self._tasks[-1].asked_at))

    def _compaction(self, turns: Turns, event: Event, send: Send) -> None:
        if not event.session.subagent:
            turns.compacted(event.session)

    def _reply(self, turns: Turns, event: Event, send: Send) -> None:
        turns.reported.reply(event.session, reply := text(event.fields, "text"))
        turns.usage.replied(event.session, reply)

    def _subagent_start(self, turns: Turns, event: Event, send: Send) -> None:
        session, agent_type = event.session, text(event.fields, "agent_type")
        if not session.subagent:
            raise InvalidInput("The event lacks an agent_id.")
        # The event does not name its call, and subagents start in the order of their calls.
        ours = (x for x in self._tasks if x.session == session.parent)
        waiting = [x for x in ours if x.agent_type in ("", agent_type)]
        # One that has waited much longer than the latest was refused.
        recent = (x for x in waiting if x.asked_at >= waiting[-1].asked_at - _TASK_START_SECONDS)
        if task := next(recent, None):
            self._tasks.remove(task)
        inputs = [SubagentTask("", task.text if task else "")]
        _deliver(turns, turns.step(session, None, inputs), event, send)

    def _stop(self, turns: Turns, event: Event, send: Send) -> None:
        def answer(due: list[Notice]) -> None:
            if due:
                send(event.adapter.continue_output(join_notices(due)))
            # Without a person, the host kills its server as soon as it has the answer.
            elif turns.sessions.host.is_interactive:
                send({})

        if not event.session.subagent:
            reply = text(event.fields, "last_assistant_message")
            is_continuation = flag(event.fields, "stop_hook_active")
            if event.adapter.reports_replies:
                turns.reported.stop(event.session)
            turns.stopped(event.session, event.log, reply, answer, is_continuation=is_continuation)

    def _session_end(self, turns: Turns, event: Event, send: Send) -> None:
        turns.distill.session_ended(event.session)

    def _file_has_rules(self, adapter: HookAdapter) -> bool:
        from afterword.hosts import instructions

        with suppress(HostError):
            return instructions.state(adapter.host, self._backend.settings()) == "current"
        return False


HANDLERS: Mapping[str, Callable[[Hooks, Turns, Event, Send], None]] = {
    "SessionStart": Hooks._session_start,
    "UserPromptSubmit": Hooks._prompt,
    "PreToolUse": Hooks._before_call,
    "PostToolUse": Hooks._after_call,
    "PostToolUseFailure": Hooks._after_call,
    "SubagentStart": Hooks._subagent_start,
    "PreCompact": Hooks._compaction,
    "Reply": Hooks._reply,
    "Stop": Hooks._stop,
    "SessionEnd": Hooks._session_end,
}


def _deliver_with_hints(
    turns: Turns, injection: Injection, event: Event, send: Send, message: str = ""
) -> None:
    """Deliver it with the one-time hints that are due, where the person would see them."""
    from afterword.agent.start_hints import StartHints

    if turns.sessions.host.is_scripted or not event.adapter.shows_messages:
        _deliver(turns, injection, event, send, message)
        return
    hints = StartHints(turns.sessions, event.session)
    _deliver(turns, injection, event, send, "\n".join(filter(None, [message, hints.text])))
    hints.record_shown()


def _deliver(
    turns: Turns,
    injection: Injection,
    event: Event,
    send: Send,
    system_message: str = "",
    question: str = "",
) -> None:
    output = event.adapter.context_output(event.name, injection.text) if injection.notices else {}
    if question:
        output = event.adapter.deciding_output(output, "ask", question)
    lines = join_lines(turns.activity_of(injection)) if event.adapter.shows_messages else ""
    if message := "\n".join(filter(None, [lines, system_message])):
        output["systemMessage"] = message
    if send(output) or not output:
        turns.delivered(injection)
        return
    turns.usage.failed(event.session, "Memory answered too late, so nothing was sent.")
    if question:
        turns.withdraw_question(event.session)
