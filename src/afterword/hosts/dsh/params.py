"""Parses the parameters of the shim's requests."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

from afterword.agent.session_state import Session
from afterword.agent.turns import FileUse, GoalRound, HumanMessage
from afterword.errors import InvalidInput
from afterword.history import logs
from afterword.history.log_matching import identity_of
from afterword.history.logs.fields import name_field
from afterword.settings import UNGUARDED
from afterword.text.display import replace_invalid_characters

HOST: Final = "dsh"

Params = Mapping[str, Any]


def session_of(params: Params) -> Session:
    session = params["session"]
    start = Path(session["home"]) if session.get("home") else None
    return Session(
        _id_of(session), Path(session["cwd"]), bool(session.get("subagent")), start=start
    )


def header_of(params: Params, *, is_scripted: bool = False) -> logs.SessionHeader:
    session = params["session"]
    began_in = session.get("home") or session["cwd"]
    is_subagent = bool(session.get("subagent"))
    parent = name_field(session, "parent")
    return logs.SessionHeader(HOST, _id_of(session), began_in, is_subagent, parent, is_scripted)


def input_of(message: Params) -> HumanMessage | GoalRound | FileUse:
    if message["kind"] == "file":
        return FileUse(message["id"], replace_invalid_characters(message["path"]))
    if message["kind"] == "user":
        return HumanMessage(message["id"], message["text"], _identity(message))
    goal = message["goal"]
    version = replace_invalid_characters(f"{goal['id']}/{goal['revision']}")
    return GoalRound(message["id"], version, goal["round"], goal.get("objective") or "")


def replies_in(params: Params) -> list[str]:
    """Return the assistant's messages in an event."""
    if params["event"].get("type") != "assistant/message":
        return []
    return [
        x.text for x in logs.harness_items(params["event"]) if isinstance(x, logs.LoggedMessage)
    ]


def settings_of(params: Params) -> Params:
    settings = params.get("settings") or {}
    if not isinstance(settings, dict):
        raise InvalidInput("The plugin's config is not a mapping. Write it as `name: value` lines.")
    return {**settings, UNGUARDED: True} if params.get("unguarded") else settings


def _id_of(session: Params) -> str:
    return replace_invalid_characters(str(session["id"]))


def _identity(message: Params) -> tuple[str, ...]:
    """Return the message's key in history, by the same conversion that capture will apply."""
    blocks = [{"type": "text", "text": text} for text in message.get("blocks", [message["text"]])]
    data = {"id": message["id"], "source": {"kind": "user"}, "content": blocks}
    for item in logs.harness_items({"type": "user/message", "data": data}):
        if isinstance(item, logs.LoggedMessage):
            return identity_of(HOST, item)
    return ()
