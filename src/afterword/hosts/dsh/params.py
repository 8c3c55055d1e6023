"""Parses the parameters of the shim's requests."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from afterword.agent.event_capture import message_identity
from afterword.agent.inputs import AgentAction, GoalRound, HumanMessage, Input, Session
from afterword.errors import InvalidInput
from afterword.host_specs.dsh import HOST
from afterword.settings import UNGUARDED
from afterword.text.escaping import replace_invalid_characters

Params = Mapping[str, Any]


def session_of(params: Params) -> Session:
    session = params["session"]
    start = Path(session["home"]) if session.get("home") else None
    id = replace_invalid_characters(str(session["id"]))
    return Session(id, Path(session["cwd"]), bool(session.get("subagent")), start=start)


def input_of(message: Params) -> Input:
    if message["kind"] == "file":
        return AgentAction("files", replace_invalid_characters(message["path"]))
    if message["kind"] == "user":
        return HumanMessage(message["id"], message["text"], _identity(message))
    goal = message["goal"]
    version = replace_invalid_characters(f"{goal['id']}/{goal['revision']}")
    return GoalRound(message["id"], version, goal["round"], goal.get("objective") or "")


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
