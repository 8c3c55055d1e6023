"""Parses the parameters of the shim's requests."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from afterword.agent.event_capture import message_identity
from afterword.agent.inputs import GoalRound, HumanMessage, Input, Session, SubagentTask, ToolCall
from afterword.errors import InvalidInput
from afterword.host_specs.dsh import HOST
from afterword.hosts.dsh.tool_calls import inputs_of_call
from afterword.settings import UNGUARDED
from afterword.text.escaping import replace_invalid_characters

Params = Mapping[str, Any]

# The Harness appends a paragraph of its own to a subagent's task, on how to report back.
_AFTER_A_TASK = '\nYour parent agent id is "'


def session_of(params: Params) -> Session:
    session = params["session"]
    start = Path(session["home"]) if session.get("home") else None
    id = replace_invalid_characters(str(session["id"]))
    root = replace_invalid_characters(str(session["root"])) if session.get("root") else None
    return Session(
        id, Path(session["cwd"]), bool(session.get("subagent")), start=start, parent=root
    )


def inputs_of(message: Params, session: Session) -> Iterator[Input]:
    match message["kind"]:
        case "call":
            yield from inputs_of_call(message)
        case "file":
            # From the first release's shim, which stays installed until the next `install`.
            yield ToolCall("file", (replace_invalid_characters(message["path"]),))
        case "user" if session.subagent:
            yield SubagentTask(message["id"], message["text"].partition(_AFTER_A_TASK)[0])
        case "user":
            yield HumanMessage(message["id"], message["text"], _identity(message))
        case _:
            goal = message["goal"]
            version = replace_invalid_characters(f"{goal['id']}/{goal['revision']}")
            yield GoalRound(message["id"], version, goal["round"], goal.get("objective") or "")


def settings_of(params: Params) -> Params:
    settings = params.get("settings") or {}
    if not isinstance(settings, dict):
        raise InvalidInput("The plugin's config is not a mapping. Write it as `name: value` lines.")
    return {**settings, UNGUARDED: True} if params.get("unguarded") else settings


def _identity(message: Params) -> tuple[str, ...]:
    """Return the message's key in history, from the event that capture will be sent."""
    blocks = [{"type": "text", "text": text} for text in message.get("blocks", [message["text"]])]
    data = {"id": message["id"], "source": {"kind": "user"}, "content": blocks}
    return message_identity(HOST, {"type": "user/message", "data": data})
