"""Translates the shim's requests into calls on the turn policy."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from afterword.agent.background import Embedder
from afterword.agent.sessions import Session
from afterword.agent.turns import GoalRound, HumanMessage, Step, Turns
from afterword.errors import AfterwordError, HostError
from afterword.hosts.dsh.manifest import PROTOCOL, manifest
from afterword.library import Library
from afterword.records import Author, Caller
from afterword.runtime import Runtime, Workspace
from afterword.settings import Settings

HOST = "dsh"
_MAX_UNDELIVERED = 64

Params = Mapping[str, Any]
Result = dict[str, Any]


class Engine:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._turns = Turns(runtime, HOST, interactive=False)
        self._embedder = Embedder(runtime.locations)
        self._undelivered: dict[object, Step] = {}
        self._in_turn: dict[str, Session] = {}

    def handle(self, request_id: object, method: str, params: Params) -> Result:
        """Raises AfterwordError, or KeyError, TypeError or ValueError for a malformed request."""
        match method:
            case "hello":
                return self._hello(params)
            case "check":
                return self._check()
            case "step":
                return self._step(request_id, params)
            case "delivered":
                if step := self._undelivered.pop(params["request"], None):
                    self._turns.delivered(step)
            case "stopping":
                due = self._turns.stopping(
                    _session(params), params["turn"], used_tools=params["used_tools"]
                )
                return {"notices": [asdict(notice) for notice in due]}
            case "turn_end":
                # The holds belong to the directory that the turn worked in.
                session = _session(params)
                self._turns.turn_ended(self._in_turn.pop(session.id, session))
            case "compacted":
                self._turns.compacted(_session(params))
            case "tool":
                session, arguments = self._enter(params), params.get("arguments")
                return _answer(lambda: self._turns.call_tool(session, params["name"], arguments))
            case "command":
                session, words = _session(params), params["input"]
                return _answer(lambda: self._turns.run_command(session, params["name"], words))
            case _:
                raise _out_of_step()
        return {}

    def after_reply(self, method: str) -> None:
        """Work that no turn should wait for. Its faults show up in the next request."""
        with suppress(AfterwordError):
            if method in ("hello", "step"):
                self._workspace().note_overall_mode()
            if method in ("hello", "step", "tool", "command") and self._is_in_use():
                meaning = self._runtime.meaning()
                if meaning and self._runtime.database.exists():
                    meaning.warm_up()
                    self._embedder.wake(meaning)

    def close(self) -> None:
        for session in self._in_turn.values():
            with suppress(AfterwordError):
                self._turns.turn_ended(session)
        self._embedder.stop()

    def _hello(self, params: Params) -> Result:
        if params.get("protocol") != PROTOCOL:
            raise _out_of_step()
        self._runtime.host_settings = params.get("settings") or {}
        self._turns = Turns(self._runtime, HOST, interactive=bool(params.get("interactive")))
        try:
            return manifest(self._runtime.layers().resolve(), is_in_use=self._is_in_use())
        except AfterwordError:
            # The first message reports the fault, and the tools work once it is mended.
            return manifest(Settings())

    def _check(self) -> Result:
        status = Library(self._workspace()).status()
        return {"ok": status.fault is None, "detail": status.fault or status.library}

    def _step(self, request_id: object, params: Params) -> Result:
        inputs = [_input(message) for message in params["messages"]]
        step = self._turns.step(self._enter(params), params["turn"], inputs)
        self._undelivered[request_id] = step
        if len(self._undelivered) > _MAX_UNDELIVERED:
            del self._undelivered[next(iter(self._undelivered))]
        return {"notices": [asdict(notice) for notice in step.notices]}

    def _enter(self, params: Params) -> Session:
        session = _session(params)
        self._in_turn[session.id] = session
        return session

    def _is_in_use(self) -> bool:
        layers = self._runtime.layers()
        if layers.resolve().mode != "off":
            return True
        with self._runtime.database.reading() as tables:
            return "mode" not in layers.environment and tables.projects.any_is_on()

    def _workspace(self) -> Workspace:
        return Workspace(self._runtime, Path.home(), Caller(Author.AGENT, HOST))


def _session(params: Params) -> Session:
    session = params["session"]
    return Session(str(session["id"]), Path(session["cwd"]), bool(session.get("subagent")))


def _input(message: Params) -> HumanMessage | GoalRound:
    if message["kind"] == "user":
        return HumanMessage(message["id"], message["text"])
    goal = message["goal"]
    name = f"{goal['id']}/{goal['revision']}"
    return GoalRound(message["id"], name, goal["round"], goal.get("objective") or "")


def _answer(run: Callable[[], str]) -> Result:
    try:
        return {"text": run(), "failed": False}
    except AfterwordError as error:
        return {"text": str(error), "failed": True}


def _out_of_step() -> HostError:
    return HostError("The plugin is from another release. Run `afterword install dsh` again.")
