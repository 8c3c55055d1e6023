"""Translates a hook's event into calls on the turn policy."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from afterword.agent.hook_turns import HookedTurns, limit_of, logged_folder
from afterword.agent.notices import join_notices
from afterword.agent.session_state import Session
from afterword.agent.turns import TurnStep
from afterword.errors import HostError, InvalidInput
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.records import Author, Caller
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.text.display import replace_invalid_characters
from afterword.text.prompt_directives import PRIVATE_TURN_NOTICE, is_private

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


def _session_start(runtime: Runtime, adapter: HookAdapter, event: Event, send: Send) -> None:
    from afterword.history import upgrade_notice
    from afterword.projects import link_hints

    if adapter.is_subagent(event.log):
        return
    adapter.export_session(event.session.id)
    turns = HookedTurns(runtime, adapter.host, interactive=False, cap=limit_of(adapter.cap))
    if event.fields.get("source") == "compact":
        turns.compacted(event.session)
    elif event.fields.get("source") == "clear":
        turns.cleared(event.session)
    elif event.fields.get("source") == "fork" and event.log:
        turns.forked(event.session, event.log)
    has_rules = adapter.has_server_rules or _file_has_rules(runtime, adapter)
    step = turns.started(event.session, has_rules=has_rules)
    workspace = _workspace(runtime, adapter, event)
    has_person = not adapter.is_scripted(event.log)
    has_upgrade_notice = has_person and upgrade_notice.is_notice_due(workspace)
    hint = link_hints.link_hint(workspace) if has_person else None
    lines = [upgrade_notice.NOTICE] * has_upgrade_notice + (
        [hint.text] if hint and not hint.was_shown else []
    )
    _deliver(turns, adapter, step, event, send, "\n".join(lines))
    if has_upgrade_notice:
        upgrade_notice.record_shown(workspace)
    if hint and not hint.was_shown:
        link_hints.record_shown(workspace, hint)


def _prompt(runtime: Runtime, adapter: HookAdapter, event: Event, send: Send) -> None:
    prompt = adapter.own_words(typed := _text(event.fields, "prompt"))
    if prompt and not adapter.is_subagent(event.log):
        turns = HookedTurns(runtime, adapter.host, interactive=False, cap=limit_of(adapter.cap))
        step = turns.prompted(event.session, prompt, typed)
        is_left_out = is_private(prompt) and _workspace(runtime, adapter, event).settings().captures
        _deliver(
            turns,
            adapter,
            step,
            event,
            send,
            f"Memory: {PRIVATE_TURN_NOTICE}" if is_left_out else "",
        )


def _stop(runtime: Runtime, adapter: HookAdapter, event: Event, send: Send) -> None:
    from afterword.history.logs.fields import message_text

    turns = HookedTurns(runtime, adapter.host, interactive=adapter.is_interactive(event.log))
    reply = message_text([_text(event.fields, "last_assistant_message")], "assistant")
    is_continuation = bool(event.fields.get("stop_hook_active"))
    if due := turns.stopped(event.session, event.log, reply, is_continuation=is_continuation):
        send(adapter.continue_output(join_notices(due)))
    turns.flush_usage()


HANDLERS = {"SessionStart": _session_start, "UserPromptSubmit": _prompt, "Stop": _stop}


def _workspace(runtime: Runtime, adapter: HookAdapter, event: Event) -> Workspace:
    return Workspace(
        runtime, event.session.start or event.session.cwd, Caller(Author.AGENT, adapter.host)
    )


def _deliver(
    turns: HookedTurns,
    adapter: HookAdapter,
    step: TurnStep,
    event: Event,
    send: Send,
    system_message: str,
) -> None:
    output = adapter.context_output(event.name, join_notices(step.notices)) if step.notices else {}
    if system_message:
        output["systemMessage"] = system_message
    if not output or send(output):
        turns.delivered(step)
    turns.flush_usage()


def _file_has_rules(runtime: Runtime, adapter: HookAdapter) -> bool:
    from afterword.hosts import instructions

    with suppress(HostError):
        return instructions.state(adapter.host, runtime.layers().resolve()) == "current"
    return False


def _text(fields: Mapping[str, object], name: str) -> str:
    value = fields.get(name)
    return value if isinstance(value, str) else ""
