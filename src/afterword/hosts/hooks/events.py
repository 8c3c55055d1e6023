"""Translates a hook's event into calls on the turn policy."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from afterword.agent.backend import Backend
from afterword.agent.host_profile import HostProfile
from afterword.agent.injection import Injection
from afterword.agent.inputs import HumanMessage, Session
from afterword.agent.log_capture import logged_folder
from afterword.agent.notices import join_notices
from afterword.agent.turns import Turns
from afterword.errors import HostError, InvalidInput
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.text.escaping import replace_invalid_characters
from afterword.text.prompt_directives import PRIVATE_TURN_NOTICE

Send = Callable[[Output], bool]


class Event(NamedTuple):
    """A hook event, parsed from the host's JSON."""

    name: str
    session: Session
    log: Path | None
    fields: Mapping[str, object]

    @classmethod
    def of(cls, name: str, fields: Mapping[str, object], adapter: HookAdapter) -> "Event":
        session, cwd, log = (_text(fields, x) for x in ("session_id", "cwd", "transcript_path"))
        # Guessing the directory could file a memory under another project.
        if not session or "\0" in cwd + log or not Path(cwd).is_absolute():
            raise InvalidInput("The event lacks a session_id or an absolute cwd.")
        path = Path(log) if log else None
        start_folder = Path((adapter.start_folder(path, logged_folder) or "").partition("\0")[0])
        start = start_folder if start_folder.is_absolute() and start_folder != Path(cwd) else None
        return cls(
            name, Session(replace_invalid_characters(session), Path(cwd), start=start), path, fields
        )


def _session_start(backend: Backend, adapter: HookAdapter, event: Event, send: Send) -> None:
    from afterword.agent.start_hints import StartHints

    if adapter.is_subagent(event.log):
        return
    adapter.export_session(event.session.id)
    turns = backend.turns(HostProfile.with_hooks(adapter))
    if event.fields.get("source") == "compact":
        turns.compacted(event.session)
    elif event.fields.get("source") == "clear":
        turns.cleared(event.session)
    elif event.fields.get("source") == "fork" and event.log:
        turns.forked(event.session, event.log)
    has_rules = adapter.has_server_rules or _file_has_rules(backend, adapter)
    injection = turns.started(event.session, has_rules=has_rules)
    hints = None if adapter.is_scripted(event.log) else StartHints(turns.sessions, event.session)
    _deliver(turns, adapter, injection, event, send, hints.text if hints else "")
    backend.finish_event(turns)
    if hints:
        hints.record_shown()


def _prompt(backend: Backend, adapter: HookAdapter, event: Event, send: Send) -> None:
    prompt = adapter.own_words(typed := _text(event.fields, "prompt"))
    if not prompt or adapter.is_subagent(event.log):
        return
    turns = backend.turns(HostProfile.with_hooks(adapter))
    inputs = [HumanMessage("", prompt, typed=typed)]
    injection = turns.step(event.session, None, inputs)
    is_left_out = turns.announces_privacy(event.session, inputs)
    system_message = f"Memory: {PRIVATE_TURN_NOTICE}" if is_left_out else ""
    _deliver(turns, adapter, injection, event, send, system_message)
    backend.finish_event(turns)


def _stop(backend: Backend, adapter: HookAdapter, event: Event, send: Send) -> None:
    is_interactive = adapter.is_interactive(event.log)
    turns = backend.turns(HostProfile.with_hooks(adapter, is_interactive=is_interactive))
    reply = _text(event.fields, "last_assistant_message")
    is_continuation = bool(event.fields.get("stop_hook_active"))
    if due := turns.stopped(event.session, event.log, reply, is_continuation=is_continuation):
        send(adapter.continue_output(join_notices(due)))
    backend.finish_event(turns)


HANDLERS = {"SessionStart": _session_start, "UserPromptSubmit": _prompt, "Stop": _stop}


def _deliver(
    turns: Turns,
    adapter: HookAdapter,
    injection: Injection,
    event: Event,
    send: Send,
    system_message: str,
) -> None:
    output = adapter.context_output(event.name, injection.text) if injection.notices else {}
    if system_message:
        output["systemMessage"] = system_message
    if not output or send(output):
        turns.delivered(injection)


def _file_has_rules(backend: Backend, adapter: HookAdapter) -> bool:
    from afterword.hosts import instructions

    with suppress(HostError):
        return instructions.state(adapter.host, backend.settings()) == "current"
    return False


def _text(fields: Mapping[str, object], name: str) -> str:
    value = fields.get(name)
    return value if isinstance(value, str) else ""
