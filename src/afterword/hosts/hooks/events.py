"""Translates a hook's event into calls on the turn policy, in a server or in the hook's process."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from afterword.agent import scheduled_prompts
from afterword.agent.backend import Backend
from afterword.agent.host_profile import HostProfile
from afterword.agent.injection import Injection
from afterword.agent.inputs import AgentAction, HumanMessage, Session, SubagentTask
from afterword.agent.log_capture import logged_folder
from afterword.agent.notices import Notice, join_notices
from afterword.agent.turns import Turns
from afterword.errors import HostError, InvalidInput
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.hosts.hooks import failures, tool_calls
from afterword.hosts.hooks.fields import Fields, flag, text
from afterword.hosts.hooks.start_client import append_to
from afterword.text.escaping import replace_invalid_characters
from afterword.text.prompt_directives import PRIVATE_TURN_NOTICE

Send = Callable[[Output], bool]
"""Answers the host, once, and returns whether it got the answer. An empty output adds nothing."""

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
        path = Path(log) if log else None
        start_folder = Path((adapter.start_folder(path, logged_folder) or "").partition("\0")[0])
        start = start_folder if start_folder.is_absolute() and start_folder != Path(cwd) else None
        session = Session(replace_invalid_characters(id), Path(cwd), start=start)
        if agent := replace_invalid_characters(text(fields, "agent_id")):
            session = replace(session, id=f"{session.id}/{agent}", subagent=True, parent=session.id)
        return cls(name, session, path, fields, adapter)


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
        self._policies: dict[bool, Turns] = {}
        self._tasks: deque[_Task] = deque(maxlen=_MAX_WAITING_TASKS)

    @property
    def policies(self) -> list[Turns]:
        """The turn policies that have handled an event, and may have usage to write."""
        return list(self._policies.values())

    def handle(self, event: Event, send: Send) -> None:
        """Handle an event, within a request. Raises AfterwordError."""
        session, adapter = event.session, event.adapter
        # A session that the host runs for itself, such as a review.
        if not session.subagent and adapter.is_subagent(event.log):
            return
        is_interactive = adapter.is_interactive(event.log)
        if is_interactive not in self._policies:
            profile = HostProfile.with_hooks(adapter, is_interactive=is_interactive)
            self._policies[is_interactive] = self._backend.turns(profile)
        turns = self._policies[is_interactive]
        turns.sessions.reload(session)
        HANDLERS[event.name](self, turns, event, send)
        failures.clear(self._backend.locations, adapter.host, event.name)

    def _session_start(self, turns: Turns, event: Event, send: Send) -> None:
        from afterword.agent.start_hints import StartHints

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
        has_rules = adapter.has_server_rules or self._file_has_rules(adapter)
        injection = turns.started(session, has_rules=has_rules)
        hints = None if adapter.is_scripted(event.log) else StartHints(turns.sessions, session)
        _deliver(turns, injection, event, send, hints.text if hints else "")
        if hints:
            hints.record_shown()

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
        injection = turns.step(session, None, inputs)
        is_left_out = turns.announces_privacy(session, inputs)
        _deliver(turns, injection, event, send, f"Memory: {PRIVATE_TURN_NOTICE}" * is_left_out)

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
        inputs = turns.with_logged_words(session, event.log, calls)
        _deliver(turns, turns.step(session, None, inputs), event, send, question=question)

    def _after_call(self, turns: Turns, event: Event, send: Send) -> None:
        if result := tool_calls.result_of(event.adapter, event.name, event.fields):
            inputs = turns.with_logged_words(event.session, event.log, [result])
            _deliver(turns, turns.step(event.session, None, inputs), event, send)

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
            turns.stopped(event.session, event.log, reply, answer, is_continuation=is_continuation)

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
    "Stop": Hooks._stop,
}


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
        output = event.adapter.asking_output(output, question)
    if system_message:
        output["systemMessage"] = system_message
    if send(output) or not output:
        turns.delivered(injection)
    elif question:
        turns.withdraw_question(event.session)
